"""Sets of voxels as rising flat indices, which cost in proportion to the set and not to the scan."""

from collections.abc import Sequence

import numpy as np

from .boxes import Array, Box, box_shape

NO_VOXELS = np.zeros(0, np.int64)


def flat_indices(mask: Array, box: Box, shape: Sequence[int]) -> Array:
    """Where `mask`, which fills `box`, is set."""
    local, width = np.flatnonzero(mask), mask.shape[2]
    row_starts = (_rows_of(box, shape) * shape[2] + box[2].start) - np.arange(mask.shape[0] * mask.shape[1]) * width
    return np.asarray(local + row_starts[local // max(width, 1)])


def indices_within(indices: Array, box: Box, shape: Sequence[int]) -> tuple[Array, Array]:
    """Which of these voxels are in `box`, and the flat indices of those in an array that fills it."""
    rows, width = _rows_of(box, shape), box_shape(box)[2]
    # A table of rows is several times as quick as unravelling.
    row_starts = np.full(shape[0] * shape[1], -1)
    row_starts[rows] = np.arange(len(rows)) * width
    row = indices // shape[2]
    starts, column = row_starts[row], indices - row * shape[2] - box[2].start
    inside = (starts >= 0) & (column >= 0) & (column < width)
    local = starts + column
    return inside, local if inside.all() else local[inside]


def values_at(indices: Array, array: Array, box: Box, shape: Sequence[int]) -> Array:
    """From `array`, which fills `box`. Zero beyond it."""
    inside, local = indices_within(indices, box, shape)
    values = np.zeros(len(indices), array.dtype)
    values[inside] = array.ravel()[local]
    return values


def as_mask(indices: Array, box: Box, shape: Sequence[int]) -> Array:
    """An array that fills `box`."""
    first, last = np.searchsorted(indices, np.array([box[0].start, box[0].stop]) * shape[1] * shape[2])
    mask = np.zeros(box_shape(box), bool)
    mask.ravel()[indices_within(indices[first:last], box, shape)[1]] = True
    return mask


def box_of(indices: Array, shape: Sequence[int]) -> Box:
    """The smallest box round at least one voxel."""
    rows = indices // shape[2]
    slices = rows // shape[1]
    places = (slices, rows - slices * shape[1], indices - rows * shape[2])
    return tuple(slice(int(place.min()), int(place.max()) + 1) for place in places)


def spread(starts: Array, lengths: Array) -> Array:
    """Every index of these runs."""
    indices = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    indices += np.arange(len(indices))
    return indices


def union(*sets: Array) -> Array:
    filled = [indices for indices in sets if len(indices)] or [NO_VOXELS]
    # Lung that is removed takes its lesion with it, so the same set often comes twice.
    if all(np.array_equal(indices, filled[0]) for indices in filled[1:]):
        return filled[0]
    # A stable sort merges rising runs in one pass.
    merged = np.sort(np.concatenate(filled), kind="stable")
    return merged[np.diff(merged, prepend=-1) > 0]


def _rows_of(box: Box, shape: Sequence[int]) -> Array:
    slices, rows = (np.arange(side.start, side.stop) for side in box[:2])
    return np.asarray(slices[:, None] * shape[1] + rows).ravel()
