"""From the network's lung probabilities to a left and a right lung."""

import numpy as np
from scipy import ndimage

from ..errors import NoLungsError
from ..volume import Array

_SMALLEST_LUNG_MM2 = 800
_SMALLEST_SHARE = 0.02
_COST_PER_MM_OFF_CENTRE = 0.004
_STEPS = np.arange(-3, 4)
_COST_PER_STEP = 0.3


def without_strays(lungs: Array, pixel_mm2: float) -> Array:
    """Drop the small pieces, which are gas in the stomach or bowel. Raises if nothing like a lung is there."""
    pieces, _ = ndimage.label(lungs)
    sizes = np.bincount(pieces[lungs], minlength=1)
    kept = np.array(lungs)
    kept[lungs] = (sizes > _SMALLEST_SHARE * sizes.max())[pieces[lungs]]
    if np.count_nonzero(kept, axis=(1, 2)).max() * pixel_mm2 < _SMALLEST_LUNG_MM2:
        raise NoLungsError
    return kept


def left_side(lungs: Array, off_centre_mm: Array) -> Array:
    """True on the patient's left of the cheapest path from front to back in each slice.

    A path pays for the lung that it crosses and for straying from the body's middle. It runs through the mediastinum
    and cuts where the lungs touch, and a single lung stays on its own side.
    """
    cost = (lungs + _COST_PER_MM_OFF_CENTRE * np.abs(off_centre_mm)).astype(np.float32).transpose(1, 0, 2)
    rows, slices, columns = cost.shape
    reach = _STEPS.max()
    totals = np.full((rows, slices, columns + 2 * reach), np.inf, np.float32)
    totals[..., reach:-reach] = cost
    step_costs = (_COST_PER_STEP * np.abs(_STEPS)).astype(np.float32)
    for row in range(1, rows):
        options = [totals[row - 1, :, index : index + columns] + extra for index, extra in enumerate(step_costs)]
        totals[row, :, reach:-reach] += np.minimum.reduce(options)
    path = np.empty((rows, slices), int)
    path[-1] = totals[-1].argmin(axis=1)
    for row in range(rows - 2, -1, -1):
        before = np.take_along_axis(totals[row], path[row + 1, :, None] + _STEPS, axis=1)
        path[row] = path[row + 1] + _STEPS[(before + step_costs).argmin(axis=1)]
    return np.asarray(np.arange(columns) > path.T[..., None] - reach)
