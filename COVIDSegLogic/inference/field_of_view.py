"""A round field of view that cuts the lungs.

The slice network takes the padding round it for healthy lung, beside which real lung looks like ground-glass.
"""

import dataclasses

import numpy as np
from scipy import ndimage

from ..imaging.hounsfield import AIR_HU, CHEST_WALL_HU
from ..imaging.interpolation import resized
from ..imaging.volume import Volume
from .anatomy import Anatomy

_SAMPLED_SLICES = 16
_PADDING_BELOW_HU = -990
_NEAR_VOXELS = 5
_LEAST_CUT_CM3 = 3


def with_chest_wall(scan: Volume, anatomy: Anatomy) -> tuple[Volume, Anatomy]:
    """If the padding reaches the lungs, put soft tissue in its place and keep the lungs out of it."""
    chosen = np.linspace(0, len(scan.array) - 1, _SAMPLED_SLICES).astype(int)
    sample = np.nan_to_num(scan.array[chosen], nan=AIR_HU).clip(AIR_HU)
    padding = (sample.max(axis=0) < _PADDING_BELOW_HU) & (sample.max(axis=0) == sample.min(axis=0))
    coarse = resized(padding[None], (1, *anatomy.lungs.shape[1:]))
    near = ndimage.maximum_filter(coarse > 0.9, _NEAR_VOXELS)
    if anatomy.volume_cm3(near & (anatomy.lungs > 0.5)) < _LEAST_CUT_CM3:
        return scan, anatomy
    walled = np.where(ndimage.binary_opening(padding, border_value=1), np.int16(CHEST_WALL_HU), scan.array)
    inside = coarse < 0.5
    return Volume(walled, scan.grid), dataclasses.replace(
        anatomy, left=anatomy.left * inside, right=anatomy.right * inside
    )
