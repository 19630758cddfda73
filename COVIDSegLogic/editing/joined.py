"""The voxels that are joined to a clicked one."""

from collections.abc import Sequence

import numpy as np

from ..imaging.boxes import Array, Box, Voxel, box_at, box_round, box_within, padded_box
from ..imaging.flat import flat_indices, spread
from ..imaging.pieces import pieces_of_runs

_FIRST_REACH_MM = 30


def connected_to(mask: Array, voxel: Voxel) -> Array:
    """Through their faces."""
    padded, starts, ends, is_joined = _runs_joined_to(mask, voxel)
    padded.ravel()[spread(starts[~is_joined], (ends - starts)[~is_joined])] = False
    return padded[:, 1:, 1:]


def _runs_joined_to(mask: Array, voxel: Voxel) -> tuple[Array, Array, Array, Array]:
    """The mask with a border, where its runs along the rows start and end, and which of them are joined to the voxel.

    There are far fewer runs than voxels.
    """
    # The empty border keeps a run from meeting the next row's or slice's across the edge.
    padded = np.zeros(np.add(mask.shape, (0, 1, 1)), bool)
    padded[:, 1:, 1:] = mask
    seed = (voxel[0], voxel[1] + 1, voxel[2] + 1)
    padded[seed] = True
    flat = padded.ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    starts, ends = edges[::2], np.append(edges[1::2], flat.size)[: len(edges[::2])]
    pieces = pieces_of_runs(starts, ends, padded.strides[:2])  # To the next slice and the next row.
    own = pieces[np.searchsorted(ends, np.ravel_multi_index(seed, padded.shape), "right")]
    return padded, starts, ends, pieces == own


def patch_of_label(layer: Array, voxel: Voxel, spacing: Array) -> Array:
    """The flat indices of all that has the voxel's label and is joined to it."""

    def seed_in(box: Box) -> Voxel:
        return tuple(side.start for side in box_within(box_at(voxel), box))

    # Most patches are small.
    box = padded_box(box_at(voxel), _FIRST_REACH_MM / spacing, layer.shape)
    if not runs_out_of(region := connected_to(layer[box] == layer[voxel], seed_in(box)), box, layer.shape):
        return flat_indices(region, box, layer.shape)
    box = box_round(layer)
    padded, starts, ends, is_joined = _runs_joined_to(layer[box] == layer[voxel], seed_in(box))
    places = zip(np.unravel_index(starts[is_joined], padded.shape), box, (0, 1, 1), strict=True)
    first = np.ravel_multi_index(tuple(place + side.start - border for place, side, border in places), layer.shape)
    return spread(np.asarray(first), (ends - starts)[is_joined])


def runs_out_of(region: Array, box: Box, shape: Sequence[int]) -> bool:
    """Whether `region`, which fills `box`, touches a side of it that is not the scan's own."""
    return any(
        (side.start > 0 and region.take(0, axis).any()) or (side.stop < size and region.take(-1, axis).any())
        for axis, (side, size) in enumerate(zip(box, shape, strict=True))
    )
