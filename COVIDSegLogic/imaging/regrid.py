"""Bring labels from their own grid to the scan's."""

import numpy as np

from ..support.errors import COVIDSegError
from .boxes import Array, Box, bounding_box, box_shape, copied_into_box, full_box, padded_box
from .orientation import Orientation
from .volume import Grid, Volume


def labels_on_grid(labels: Volume, grid: Grid) -> tuple[Array, Box]:
    """The labels on the lattice of `grid`, and the box that they fill there. Often a view, so do not write to it."""
    labels = Orientation.of(labels.grid, like=grid).turn(labels)
    box = labels.grid.box_in(grid)
    if box is not None and box == padded_box(box, 0, grid.shape):
        return labels.array, box
    filled = bounding_box(labels.array)
    if filled is None:
        return labels.array[:0, :0, :0], full_box((0, 0, 0))
    labels = labels.cropped(filled)
    if (box := labels.grid.box_in(grid)) is not None:
        inside = padded_box(box, 0, grid.shape)
        array = copied_into_box(labels.array, box, inside)
    else:
        array, inside = _nearest(labels, grid)
    if not array.any():
        raise COVIDSegError("The labels lie outside the scan. Check that both are of the same examination.")
    return array, inside


def _nearest(labels: Volume, grid: Grid) -> tuple[Array, Box]:
    from scipy import ndimage

    corners = grid.to_index(labels.grid.to_lps(labels.grid.corners))
    reach = tuple(slice(int(np.floor(axis.min())), int(np.ceil(axis.max())) + 1) for axis in corners.T)
    box = padded_box(reach, labels.grid.spacing.max() / grid.spacing, grid.shape)
    if 0 in box_shape(box):
        return labels.array[:0, :0, :0], box
    matrix = np.linalg.inv(labels.grid.affine) @ grid.cropped(box).affine
    return ndimage.affine_transform(
        labels.array, matrix, output_shape=box_shape(box), order=0, mode="grid-constant"
    ), box


def outside_cm3(labels: Volume, value: int, grid: Grid) -> float:
    """How much of the voxels with this value lies beyond `grid`, and would be lost in placing them on it."""
    to_grid = np.linalg.inv(grid.affine) @ labels.grid.affine
    # A voxel that overlaps the edge is not lost.
    slack = 0.499 * (1 + np.abs(to_grid[:3, :3]).sum(axis=1))

    def count_outside(indices: Array) -> int:
        there = indices @ to_grid[:3, :3].T + to_grid[:3, 3]
        return int(np.count_nonzero(((there < -slack) | (there > np.subtract(grid.shape, 1) + slack)).any(axis=1)))

    if not count_outside(labels.grid.corners):
        return 0.0
    planes = (np.insert(np.argwhere(plane == value), 0, index, axis=1) for index, plane in enumerate(labels.array))
    return sum(map(count_outside, planes)) * labels.grid.voxel_mm3 / 1000
