import numpy as np
from scipy import ndimage

from COVIDSegLogic.editing.growing import grown


def test_growing_takes_a_diamond_and_a_box_in_turn_and_does_not_wrap_round_the_edges():
    mask = np.zeros((6, 11, 13), bool)
    mask[0, 0, 0] = mask[2, 10, 12] = mask[5, 5, 12] = True
    diamond = ndimage.binary_dilation(mask)
    assert np.array_equal(grown(mask, np.array([1, 1, 1])), diamond)
    assert np.array_equal(grown(mask, np.array([1, 2, 2])), ndimage.binary_dilation(diamond, np.ones((1, 3, 3))))
