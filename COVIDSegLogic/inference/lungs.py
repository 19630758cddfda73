"""From the network's lung probabilities to a left and a right lung."""

import numpy as np
from scipy import ndimage

from ..errors import NoLungsError
from ..volume import Array

BODY_ABOVE_HU = -400
_THINNEST_BODY_MM = 8
_SURELY_LUNG_MM2 = 8000
_LEAST_ENCLOSED = 0.7
_LEAST_IN_BODY = 0.5
_SMALLEST_LUNG_MM2 = 800
_SMALLEST_SHARE = 0.02
_COST_PER_MM_OFF_CENTRE = 0.004
_STEPS = np.arange(-3, 4)
_COST_PER_STEP = 0.3


def without_strays(lungs: Array, hu: Array, pixel_mm: Array) -> Array:
    """Drop small pockets of gas, the table and clothes. Raises if nothing like a lung is left."""
    pieces, _ = ndimage.label(lungs)
    numbers = pieces[lungs]
    sizes = np.bincount(numbers, minlength=1)
    wanted = sizes > _SMALLEST_SHARE * sizes.max()
    slices = np.repeat(np.arange(len(lungs)), np.count_nonzero(lungs, axis=(1, 2)))
    for number in np.flatnonzero(wanted):
        widest = np.bincount(slices[numbers == number]).argmax()
        wanted[number] = _is_in_body(pieces[widest] == number, lungs[widest] | (hu[widest] > BODY_ABOVE_HU), pixel_mm)
    kept = np.array(lungs)
    kept[lungs] = wanted[numbers]
    if np.count_nonzero(kept, axis=(1, 2)).max() * pixel_mm.prod() < _SMALLEST_LUNG_MM2:
        raise NoLungsError
    return kept


def _is_in_body(piece: Array, solid: Array, pixel_mm: Array) -> bool:
    """The body is the largest solid in a slice, lungs and all, once its thin ties to the table are cut."""
    width = np.ceil(_THINNEST_BODY_MM / pixel_mm).astype(int).tolist()
    parts, _ = ndimage.label(ndimage.grey_opening(solid.view(np.uint8), width))
    body = parts == np.bincount(parts[parts > 0], minlength=2).argmax()
    if body[piece].mean() < _LEAST_IN_BODY:
        return False
    # A large lung may be cut open by a small field of view. A small piece that lies open is clothing.
    if piece.sum() * pixel_mm.prod() > _SURELY_LUNG_MM2:
        return True
    rim = ndimage.maximum_filter(piece, width) & ~piece
    return bool(ndimage.binary_fill_holes(body)[rim].mean() > _LEAST_ENCLOSED)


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
