"""Masks that were saved from a bare array, and so have the scan's shape but not its place."""

import numpy as np

from ...imaging.boxes import Array
from ...imaging.orientation import ALL_ORIENTATIONS, NO_TURN, Orientation
from ...imaging.volume import Grid, Volume
from ...support.errors import COVIDSegError

TAKEN_VOXEL_FOR_VOXEL = "The labels have no position of their own, so they were laid on the scan voxel for voxel."
_OPACITY_HU = (-800, -100)
_CLEARLY_BETTER = 0.15
_MOST_SAMPLES = 20_000


def has_lost_geometry(own: Grid, grid: Grid) -> bool:
    """Whether it has the shape of `grid`, maybe with the axes reversed, and lies at the origin but not on `grid`."""
    if own.shape not in (grid.shape, grid.shape[::-1]) or own.affine[:3, 3].any():
        return False
    return not Orientation.of(own, like=grid).turn_grid(own).matches(grid)


def laid_on(image: Volume, grid: Grid, scan: Volume | None) -> Volume:
    """numpy and the image formats list the axes in opposite orders, and the shape shows which was saved."""
    array = image.array if image.grid.shape == grid.shape else image.array.T
    if scan:
        _check_not_turned(array, scan)
    return Volume(array, grid)


def _check_not_turned(array: Array, scan: Volume) -> None:
    """A program that drops the geometry may have flipped the array too. It is refused then, never turned to fit."""
    voxels = np.argwhere(array[::2, ::2, ::2]) * 2
    voxels = voxels[:: len(voxels) // _MOST_SAMPLES + 1]
    shares = {}
    for orientation in ALL_ORIENTATIONS if len(voxels) else ():
        if (turned := orientation.turn_array(scan.array)).shape == array.shape:
            hu = turned[tuple(voxels.T)]
            shares[orientation] = np.mean((hu > _OPACITY_HU[0]) & (hu < _OPACITY_HU[1]))
    if shares and max(shares.values()) > shares[NO_TURN] + _CLEARLY_BETTER:
        raise COVIDSegError(
            "The labels have no position of their own, and fit the scan better flipped or turned. "
            "Save them with the scan's geometry."
        )
