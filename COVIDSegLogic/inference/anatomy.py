"""The anatomy pass: where in the whole scan the lungs and the airway are, on coarse voxels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from ..imaging.boxes import Array
from ..imaging.hounsfield import AIR_HU
from ..imaging.interpolation import axis_weights
from ..imaging.orientation import NO_TURN, Orientation, lying_straight
from ..imaging.volume import Grid, Volume
from ..model.networks.anatomy import DENSEST_HU, VOXEL_MM
from ..support.errors import NoLungsError
from .resampling import resample
from .volume_networks import VolumeNetworks

_SHORTEST_SCAN_MM = 56
_FEWEST_SLICES = 4
_SAMPLE_MM = 2.0
_SMALLEST_LUNGS_CM3 = 25
_SMALLEST_SHARE = 0.2
_WHOLE_ENOUGH_CM3 = 100
_FLUID_ABOVE_HU = -25
_AIR_BELOW_HU = -120
_LEAST_AIR_SHARE = 0.003


@dataclass(frozen=True)
class Anatomy:
    """Probabilities on a grid that covers the same space as the upright scan."""

    hu: Array
    left: Array
    right: Array
    airway: Array
    spacing: Array

    @cached_property
    def lungs(self) -> Array:
        return np.minimum(self.left + self.right, 1)

    def volume_cm3(self, mask: Array) -> float:
        return float(np.count_nonzero(mask) * self.spacing.prod() / 1000)

    def straightening(self) -> Orientation:
        """No turn, unless both lungs show that the patient lies otherwise than the header says."""
        sides = [self.left > 0.5, self.right > 0.5]
        if min(map(self.volume_cm3, sides)) < _WHOLE_ENOUGH_CM3:
            return NO_TURN
        left, right = (np.argwhere(side).mean(axis=0) for side in sides)
        return lying_straight((left - right) * self.spacing)

    def turned(self, orientation: Orientation) -> Anatomy:
        arrays = (self.hu, self.left, self.right, self.airway)
        hu, left, right, airway = (np.ascontiguousarray(orientation.turn_array(array)) for array in arrays)
        return Anatomy(hu, left, right, airway, self.spacing[list(orientation.order)])


def is_long_enough(grid: Grid) -> bool:
    """Whether an upright scan shows enough in 3D for this pass."""
    return bool(grid.shape[0] >= _FEWEST_SLICES and grid.shape[0] * grid.spacing[0] >= _SHORTEST_SCAN_MM)


def find_anatomy(scan: Volume, networks: VolumeNetworks, device: torch.device) -> Anatomy:
    """Raises if the upright `scan` has no lungs."""
    grid = scan.grid
    shape = np.maximum(1, np.rint(grid.spacing * grid.shape / VOXEL_MM)).astype(int)
    # Every second or third voxel says enough, and reading them all would take longer than the network.
    steps = np.maximum(1, (_SAMPLE_MM + 0.1) // grid.spacing).astype(int)
    weights = [axis_weights(size, new)[:, ::step] for size, new, step in zip(grid.shape, shape, steps, strict=True)]
    sample = scan.array[tuple(slice(None, None, step) for step in steps)]
    hu = resample(sample, [one / one.sum(axis=1, keepdims=True) for one in weights], device, (AIR_HU, DENSEST_HU))
    left, right, airway = networks.anatomy(hu)
    coarse_hu, is_lung = hu.cpu().numpy(), left + right > 0.5
    sides = (_main_parts(is_lung & (left > right)), _main_parts(is_lung & (left <= right)))
    kept = np.logical_or(*(side & _holds_air(side, coarse_hu) for side in sides))
    near = ndimage.maximum_filter(kept, 5)
    anatomy = Anatomy(coarse_hu, left * near, right * near, airway, grid.spacing * grid.shape / shape)
    if anatomy.volume_cm3(kept) < _SMALLEST_LUNGS_CM3:
        raise NoLungsError
    return anatomy


def _holds_air(side: Array, hu: Array) -> bool:
    """A consolidated lung has air in its bronchi at least. The fluid where a lung was removed has none."""
    core = hu[ndimage.minimum_filter(side, 5)]
    values = core if len(core) else hu[side]
    return bool(len(values)) and bool(
        np.median(values) < _FLUID_ABOVE_HU or np.mean(values < _AIR_BELOW_HU) > _LEAST_AIR_SHARE
    )


def _main_parts(lung: Array) -> Array:
    """A lung is one piece, unless the scan's edge cuts it into a few large ones."""
    pieces, _ = ndimage.label(lung)
    sizes = np.bincount(pieces[lung], minlength=1)
    return np.asarray((sizes > _SMALLEST_SHARE * sizes.max())[pieces])
