"""Voxels together with their place in the patient."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..support.errors import COVIDSegError
from .boxes import Array, Box, box_shape, full_box

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSE_AXES = np.eye(4)[[2, 1, 0, 3]]
SAME_PLACE_VOXELS = 0.02
MAX_VOXELS = 8 * 2**30


def check_size(shape: Sequence[int], source: str) -> None:
    """Refuse from the header, before any memory is spent."""
    if min(shape, default=0) < 1:
        raise COVIDSegError(f"{source} holds no voxels. Export it again.")
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        size = " × ".join(map(str, shape))
        raise COVIDSegError(f"{source} has {size} voxels; the limit is {MAX_VOXELS:,}. Crop it to the chest.")


@dataclass(frozen=True, eq=False)
class Grid:
    """`affine` takes an array index (slice, row, column) to LPS millimetres. It may be oblique or sheared."""

    shape: tuple[int, ...]
    affine: Array

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or not 0 < self.voxel_mm3 < np.inf:
            raise COVIDSegError("The image has no valid voxel size. Export it again with its geometry.")

    @classmethod
    def from_ijk(cls, shape: Sequence[int], ijk_to_lps: ArrayLike) -> Grid:
        """Take the matrix that image formats use, whose first index is the column."""
        return cls(tuple(map(int, shape)), np.asarray(ijk_to_lps, float) @ _REVERSE_AXES)

    @classmethod
    def axial(cls, shape: Sequence[int], spacing: Sequence[float]) -> Grid:
        """An upright grid at the origin; `spacing` is in the array's order."""
        return cls.from_ijk(shape, np.diag([*spacing[::-1], 1.0]))

    @property
    def ijk_to_lps(self) -> Array:
        return np.asarray(self.affine @ _REVERSE_AXES)

    @property
    def spacing(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_mm3(self) -> float:
        # The determinant, unlike the product of the spacings, is right under gantry tilt.
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    @property
    def is_right_handed(self) -> bool:
        return bool(np.linalg.det(self.ijk_to_lps) > 0)

    @property
    def corners(self) -> Array:
        return np.array(list(itertools.product(*((0, size - 1) for size in self.shape))), float)

    def to_lps(self, index: ArrayLike) -> Array:
        return np.asarray(np.asarray(index) @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, lps: ArrayLike) -> Array:
        return np.asarray((np.asarray(lps) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T)

    def cropped(self, box: Box) -> Grid:
        affine = self.affine.copy()
        affine[:3, 3] = self.to_lps([side.start for side in box])
        return Grid(box_shape(box), affine)

    def box_in(self, other: Grid) -> Box | None:
        """Where these voxels lie among those of `other`, or None if the lattices differ. It may overhang."""
        there = other.to_index(self.to_lps(self.corners))
        start = np.rint(there[0]).astype(int)
        if np.abs(there - self.corners - start).max() > SAME_PLACE_VOXELS:
            return None
        return tuple(slice(int(first), int(first) + size) for first, size in zip(start, self.shape, strict=True))

    def matches(self, other: Grid) -> bool:
        return self is other or self.box_in(other) == full_box(other.shape)


@dataclass(frozen=True, eq=False)
class Volume:
    array: Array
    grid: Grid

    def __post_init__(self) -> None:
        if self.array.ndim != 3 or self.array.shape != self.grid.shape:
            raise COVIDSegError(f"An array of shape {self.array.shape} does not fit a grid of {self.grid.shape}.")

    def cropped(self, box: Box) -> Volume:
        return Volume(self.array[box], self.grid.cropped(box))


def coarse_sample(volume: Volume, step_mm: float) -> Array:
    """A view of voxels about this far apart."""
    return volume.array[tuple(slice(None, None, max(1, round(step_mm / step))) for step in volume.grid.spacing)]
