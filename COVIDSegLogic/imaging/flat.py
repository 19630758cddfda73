"""Sets of voxels as rising flat indices, which cost in proportion to the set and not to the scan."""

from collections.abc import Iterator, Sequence

import numpy as np

from .boxes import Array, Box, box_shape

NO_VOXELS = np.zeros(0, np.int64)


def flat_indices(mask: Array, box: Box, shape: Sequence[int]) -> Array:
    """Where `mask`, which fills `box`, is set."""
    local, width = np.flatnonzero(mask), mask.shape[2]
    row_starts = (_rows_of(box, shape) * shape[2] + box[2].start) - np.arange(mask.shape[0] * mask.shape[1]) * width
    return np.asarray(local + row_starts[local // max(width, 1)])


def slice_by_slice(indices: Array, shape: Sequence[int]) -> Iterator[tuple[int, slice]]:
    """Each slice that has some of these voxels, and where they stand in `indices`. So few stay in the cache."""
    edges = np.searchsorted(indices, np.arange(shape[0] + 1) * shape[1] * shape[2])
    for number in np.flatnonzero(np.diff(edges)).tolist():
        yield number, slice(edges[number], edges[number + 1])


def indices_within(indices: Array, box: Box, shape: Sequence[int]) -> tuple[Array, Array]:
    """Which of these voxels are in `box`, and the flat indices of those in an array that fills it."""
    _, height, width = box_shape(box)
    # A table is several times as quick as unravelling.
    places = np.full(shape[1:], -1, np.int32)
    places[box[1:]] = np.arange(height * width, dtype=np.int32).reshape(height, width)
    inside, local = np.zeros(len(indices), bool), np.empty(len(indices), np.int64)
    for number, part in slice_by_slice(indices, shape):
        if box[0].start <= number < box[0].stop:
            local[part] = found = places.take(indices[part] - number * places.size)
            local[part] += (number - box[0].start) * height * width
            inside[part] = found >= 0
    return inside, local if inside.all() else local[inside]


def values_at(indices: Array, array: Array, box: Box, shape: Sequence[int]) -> Array:
    """From `array`, which fills `box`. Zero beyond it."""
    inside, local = indices_within(indices, box, shape)
    if len(local) == len(indices):
        return array.take(local)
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
