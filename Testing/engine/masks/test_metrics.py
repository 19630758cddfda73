import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import directed_hausdorff

from COVIDSegLogic.masks.metrics import hausdorff_mm


@pytest.mark.parametrize("seed", range(12))
def test_the_hausdorff_distance_is_that_between_all_the_voxels(seed):
    random = np.random.default_rng(seed)
    blobs = (ndimage.gaussian_filter(random.normal(size=(14, 30, 26)), 2.5) for _ in range(2))
    first, second = (blob > np.quantile(blob, random.uniform(0.5, 0.99)) for blob in blobs)
    affine = np.eye(4)
    affine[:3, :3] = np.linalg.qr(random.normal(size=(3, 3)))[0] * random.uniform(0.5, 5, 3)
    points = [np.argwhere(mask) @ affine[:3, :3].T for mask in (first, second)]
    expected = max(directed_hausdorff(*points)[0], directed_hausdorff(*points[::-1])[0])
    assert hausdorff_mm(first, second, affine) == pytest.approx(expected)


def test_the_hausdorff_distance_of_empty_and_equal_masks():
    empty, full = np.zeros((3, 4, 5), bool), np.ones((3, 4, 5), bool)
    pairs = ((empty, empty), (full, full), (empty, full))
    assert [hausdorff_mm(*pair, np.eye(4)) for pair in pairs] == [0, 0, None]
