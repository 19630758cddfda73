import numpy as np
import pytest

from COVIDSegLogic.inference.fissures import Field, moved_onto_fissure

SIZE_MM, CORNER = 120, np.zeros(3)


def from_middle(step_mm):
    return (np.moveaxis(np.indices([round(SIZE_MM / step_mm)] * 3), 0, -1) + 0.5) * step_mm - SIZE_MM / 2


def moved(seed, sheet_hu, lung_hu=-850):
    """Coarse voxels' heights above a true fissure, their logits before and after, and which lie deep in the lung."""
    random = np.random.default_rng(seed)
    normal = random.normal(size=3)
    normal /= np.linalg.norm(normal)
    offset_mm = random.choice([-1, 1]) * random.uniform(6, 12)
    fine, coarse = from_middle(1), from_middle(4)
    hu = lung_hu + sheet_hu * np.exp(-np.square(fine @ normal - offset_mm)) + random.normal(0, 30, fine.shape[:3])
    hu[0] = np.nan
    before, radius_mm = (coarse @ normal / 2).astype(np.float32), np.linalg.norm(coarse, axis=-1)
    after = moved_onto_fissure(Field(before, CORNER, np.full(3, 4)), radius_mm < 58, Field(hu, CORNER, np.ones(3)))
    return coarse @ normal - offset_mm, before, after, radius_mm < 45


@pytest.mark.parametrize("seed", range(4))
def test_an_estimate_moves_onto_a_visible_fissure(seed):
    height_mm, before, after, inside = moved(seed, sheet_hu=80)
    clear = inside & (np.abs(height_mm) > 1.5)
    assert np.array_equal(after[clear] > 0, height_mm[clear] > 0)
    assert not np.array_equal(before[clear] > 0, height_mm[clear] > 0)


@pytest.mark.parametrize(("seed", "lung_hu"), [(0, -850), (1, -850), (2, -700), (3, 20)])
def test_an_estimate_stays_where_noise_or_consolidation_shows_no_fissure(seed, lung_hu):
    _, before, after, inside = moved(seed, sheet_hu=0, lung_hu=lung_hu)
    assert np.mean((after > 0)[inside] == (before > 0)[inside]) > 0.99
