"""The anatomy pass: where in the whole scan the lungs and the airway are, on coarse voxels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from ..imaging.boxes import Array
from ..imaging.hounsfield import AIR_HU
from ..imaging.interpolation import axis_weights, resized
from ..imaging.orientation import NO_TURN, Orientation, lying_straight
from ..imaging.volume import Grid, Volume
from ..model.networks.anatomy import DENSEST_HU, VOXEL_MM
from ..support.errors import NoLungsError, UpsideDownError
from .resampling import resample
from .volume_networks import VolumeNetworks

_SHORTEST_SCAN_MM = 56
_FEWEST_SLICES = 4
_SAMPLE_MM = 2.0
SMALLEST_LUNGS_CM3 = 25
_SMALLEST_SHARE = 0.2
_WHOLE_ENOUGH_CM3 = 100
_FLUID_ABOVE_HU = -25
_AIR_BELOW_HU = -300
_LEAST_AIR_CM3 = 0.15
_SOLID_LUNG_ABOVE = 0.35
_USUAL_DOUBT = 0.42
_CLEARLY_LESS_DOUBT = 0.75
_TELLING_LUNGS_CM3 = 1000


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
    """Raises if the upright `scan` has no lungs, or stands on its head."""
    grid = scan.grid
    shape = np.maximum(1, np.rint(grid.spacing * grid.shape / VOXEL_MM)).astype(int)
    # Every second or third voxel says enough, and reading them all would take longer than the network.
    steps = np.maximum(1, (_SAMPLE_MM + 0.1) // grid.spacing).astype(int)
    weights = [axis_weights(size, new)[:, ::step] for size, new, step in zip(grid.shape, shape, steps, strict=True)]
    sample = scan.array[tuple(slice(None, None, step) for step in steps)]
    hu = resample(sample, [one / one.sum(axis=1, keepdims=True) for one in weights], device, (AIR_HU, DENSEST_HU))
    left, right, airway = networks.anatomy(hu)
    _check_head_is_up(left + right, hu, networks)
    coarse_hu, is_lung = hu.cpu().numpy(), left + right > 0.5
    spacing = grid.spacing * grid.shape / shape
    kept = np.zeros_like(is_lung)
    for share, is_side in ((left, left > right), (right, left <= right)):
        side = _main_parts(is_lung & is_side)
        median_hu = np.median(coarse_hu[side]) if side.any() else AIR_HU
        if median_hu > _FLUID_ABOVE_HU and _air_cm3(side, sample, spacing) < _LEAST_AIR_CM3:
            continue
        if median_hu > _AIR_BELOW_HU:
            # A white lung has no edge to see, and the network draws it too small.
            np.minimum(share * (0.5 / _SOLID_LUNG_ABOVE), 1, out=share)
        kept |= side
    near = ndimage.maximum_filter(kept, 5)
    anatomy = Anatomy(coarse_hu, left * near, right * near, airway, spacing)
    if anatomy.volume_cm3(kept) < SMALLEST_LUNGS_CM3:
        raise NoLungsError
    return anatomy


def _check_head_is_up(lungs: Array, hu: torch.Tensor, networks: VolumeNetworks) -> None:
    """The network knows chests with the head up only, so it is much surer of one that way round.

    Turning the scan over would not do: a mirrored and a rotated scan differ in which lung is the left.
    """
    if (doubt := _doubt(lungs)) < _USUAL_DOUBT:
        return
    turned_over = networks.anatomy(hu.flip(0))[:2].sum(axis=0)
    lungs_cm3 = np.count_nonzero(turned_over > 0.5) * VOXEL_MM**3 / 1000
    if lungs_cm3 > _TELLING_LUNGS_CM3 and _doubt(turned_over) < _CLEARLY_LESS_DOUBT * doubt:
        raise UpsideDownError(
            "This chest is upside down: its header puts the head where the feet are, so left and right are in doubt "
            "too. Load the original DICOM, or convert it again."
        )


def _doubt(lungs: Array) -> float:
    """Undecided voxels for each voxel of lung."""
    return int(np.count_nonzero((lungs > 0.1) & (lungs < 0.9))) / max(1, int(np.count_nonzero(lungs > 0.5)))


def _air_cm3(side: Array, fine_hu: Array, spacing: Array) -> float:
    """A consolidated lung has air in its bronchi at least. The fluid where a lung was removed has none."""
    core = resized(ndimage.minimum_filter(side, 3).astype(np.float32), fine_hu.shape) > 0.5
    return float(np.mean(core & (fine_hu < _AIR_BELOW_HU)) * side.size * spacing.prod() / 1000)


def _main_parts(lung: Array) -> Array:
    """A lung is one piece, unless the scan's edge cuts it into a few large ones."""
    pieces, _ = ndimage.label(lung)
    sizes = np.bincount(pieces[lung], minlength=1)
    return np.asarray((sizes > _SMALLEST_SHARE * sizes.max())[pieces])
