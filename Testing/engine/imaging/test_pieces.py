import numpy as np
from scipy import ndimage

from COVIDSegLogic.imaging.pieces import touching_pieces


def test_pieces_are_those_that_scipy_labels(random):
    for _ in range(300):
        mask = random.random(random.integers(1, 9, 3)) < random.uniform(0.03, 0.4)
        mask.flat[random.integers(mask.size)] = True
        labelled, count = ndimage.label(mask, np.ones((3, 3, 3)))
        expected = [np.flatnonzero(labelled == number + 1).tolist() for number in range(count)]
        assert [piece.tolist() for piece in touching_pieces(np.flatnonzero(mask), mask.shape)] == expected
