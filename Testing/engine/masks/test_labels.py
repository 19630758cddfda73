import numpy as np
import pytest

from COVIDSegLogic.imaging.boxes import full_box
from COVIDSegLogic.imaging.volume import Grid
from COVIDSegLogic.masks.kinds import Kind, Layer
from COVIDSegLogic.masks.labels import Labels, Part

SHAPE = (2, 5, 5)
GRID, BOX = Grid.axial(SHAPE, (1, 1, 1)), full_box(SHAPE)


@pytest.mark.parametrize("seed", range(4))
def test_painting_all_at_once_is_painting_one_by_one(seed):
    random = np.random.default_rng(seed)
    for _ in range(300):
        arrays = [random.integers(random.integers(1, 5), size=SHAPE).astype(kind) for kind in ("u1", "u1", "i2")]
        together, singly = Labels.empty(GRID), Labels.empty(GRID)
        # The second round stands for another file of the same folder.
        for _ in range(2):
            own = [array.copy() for array in arrays]
            parts = [
                Part(kind, own[random.choice(3, p=[0.8, 0.1, 0.1])], BOX, kind.label + (random.random() < 0.1))
                for kind in Kind
                if random.random() < 0.4
            ]
            for part in parts:
                singly.paint(*part)
            together.paint_all(reversed(parts))
        assert together.kinds == singly.kinds
        for layer in Layer:
            assert together.layer(layer).dtype == np.uint8
            assert np.array_equal(together.layer(layer), singly.layer(layer))


def test_a_whole_layer_is_not_copied():
    array, labels = np.arange(50, dtype=np.uint8).reshape(SHAPE) % 3, Labels.empty(GRID)
    labels.paint_all(Part(kind, array, BOX, kind.label) for kind in (Kind.LEFT_LUNG, Kind.RIGHT_LUNG))
    assert labels.lungs is array
