"""A round field of view that cuts the lungs.

The slice network takes the padding round it for healthy lung, beside which real lung looks like ground-glass.
"""

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array
from ..imaging.hounsfield import AIR_HU, CHEST_WALL_HU
from ..imaging.interpolation import resized
from ..imaging.volume import Volume
from .anatomy import Anatomy

_SAMPLED_SLICES = 16
_PADDING_BELOW_HU = -990
_NEAR_VOXELS = 5
_LEAST_CUT_CM3 = 3
_MARGIN_MM = 3


def padding_at_lungs(scan: Volume, anatomy: Anatomy) -> Array | None:
    """The pixels of each slice that lie outside the field of view, if they reach the lungs."""
    chosen = np.linspace(0, len(scan.array) - 1, _SAMPLED_SLICES).astype(int)
    sample = np.nan_to_num(scan.array[chosen], nan=AIR_HU).clip(AIR_HU)
    padding = (sample.max(axis=0) < _PADDING_BELOW_HU) & (sample.max(axis=0) == sample.min(axis=0))
    near = ndimage.maximum_filter(resized(padding[None], (1, *anatomy.lungs.shape[1:])) > 0.9, _NEAR_VOXELS)
    if anatomy.volume_cm3(near & (anatomy.lungs > 0.5)) < _LEAST_CUT_CM3:
        return None
    return np.asarray(ndimage.binary_opening(padding, border_value=1))


def with_chest_wall(scan: Volume, padding: Array) -> Volume:
    """Soft tissue in place of the padding. The image first goes on a little past its rim, because the network would
    take the thin edge of a lesion there for the wall's own blur."""
    distance_mm, (rows, columns) = ndimage.distance_transform_edt(padding, scan.grid.spacing[1:], return_indices=True)
    margin = padding & (distance_mm < _MARGIN_MM)
    walled = np.where(padding, np.int16(CHEST_WALL_HU), scan.array)
    walled[:, margin] = scan.array[:, rows[margin], columns[margin]]
    return Volume(walled, scan.grid)
