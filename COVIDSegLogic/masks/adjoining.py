"""Decide which lung a lesion belongs to when it lies outside both."""

import numpy as np

from ..imaging.boxes import Array
from .kinds import Kind

_CELL_MM = 3
_REACH_CELLS = 2


def adjoining_lungs(indices: Array, lungs: Array, spacing: Array) -> Array:
    """For flat indices outside the lungs, the lung that their patch comes within about 6 mm of, else 0."""
    if not len(indices):
        return np.zeros(0, np.uint8)
    from scipy import ndimage

    cell = np.maximum(1, np.rint(_CELL_MM / spacing)).astype(int)
    cells = np.stack(np.unravel_index(indices, lungs.shape)) // cell[:, None]
    reach = np.maximum(1, np.rint(_REACH_CELLS * _CELL_MM / (cell * spacing))).astype(int)
    start, stop = np.maximum(cells.min(axis=1) - reach, 0), cells.max(axis=1) + reach + 1
    coarse = lungs[tuple(slice(a * size, b * size, size) for a, b, size in zip(start, stop, cell, strict=True))]
    at = tuple(cells - start[:, None])
    occupied = np.zeros(coarse.shape, bool)
    occupied[at] = True
    patches, count = ndimage.label(occupied, np.ones((3, 3, 3)))
    values = np.array([0, Kind.LEFT_LUNG.label, Kind.RIGHT_LUNG.label, Kind.LUNGS.label], np.uint8)
    # Only the occupied cells' neighbours are read, however far apart the patches are.
    places = np.argwhere(occupied)
    votes = np.zeros((len(places), len(values)), int)
    for offset in np.argwhere(np.ones(2 * reach + 1)) - reach:
        seen = coarse[tuple(np.clip(places + offset, 0, np.array(coarse.shape) - 1).T)]
        votes += seen[:, None] == values
    votes[:, 0] = 0
    patch_votes = np.zeros((count + 1, len(values)), int)
    np.add.at(patch_votes, patches[occupied], votes)
    votes = np.where(votes.any(axis=1, keepdims=True), votes, patch_votes[patches[occupied]])
    sides = np.zeros(coarse.shape, np.uint8)
    sides[occupied] = values[votes.argmax(axis=1)]
    return np.asarray(sides[at])


def with_adjoining_lesions(lesion: Array, lungs: Array, spacing: Array) -> Array:
    """The lungs with each lesion beside them taken in. Often `lungs` itself, so do not write to it."""
    planes = enumerate(zip(lesion, lungs, strict=True))
    strays = np.concatenate(
        [np.flatnonzero((found > 0) & (lung == 0)) + index * lung.size for index, (found, lung) in planes]
    )
    if not len(strays) or not lungs.any():
        return lungs
    extended = np.array(lungs, order="C")
    extended.flat[strays] = adjoining_lungs(strays, lungs, spacing)
    return extended
