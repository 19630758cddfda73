"""Divide the lungs into lobes."""

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import Array
from ..imaging.interpolation import axis_weights
from ..imaging.volume import Volume
from ..masks.draft import packed_lobes
from ..model.networks.anatomy import VOXEL_MM
from ..support.threads import in_parallel
from .devices import CPU
from .fissures import THICKEST_SLICE_MM, Field, moved_onto_fissure
from .resampling import resample
from .slice_pass import Region
from .volume_networks import VolumeNetworks

_SHORTEST_LUNGS_MM = 120
_CODE_MM = 2.0


def lobe_codes(networks: VolumeNetworks, lungs: Tensor, region: Region, scan: Volume) -> Array | None:
    """A draft's lobe bits, on a grid over `region`. None if too little of the lungs is shown to tell their lobes."""
    height = (lungs.abs().amax(dim=(1, 2)) > 0.5).sum()
    if height * region.spacing[0] < _SHORTEST_LUNGS_MM:
        return None
    extent_mm = region.spacing * lungs.shape
    shape = np.rint(extent_mm / VOXEL_MM).astype(int)
    shrinking = list(map(axis_weights, lungs.shape, shape))
    shares = torch.stack([resample(side, shrinking, lungs.device) for side in (lungs > 0.5, lungs < -0.5)])
    logits = networks.fissures((2 * shares - 0.5).clamp(0, 1))
    if scan.grid.spacing.max() <= THICKEST_SLICE_MM:
        corner_mm = region.spacing * [side.start for side in region.box]
        logits = _refined([Field(logit, corner_mm, extent_mm / shape) for logit in logits], shares.cpu().numpy(), scan)
    enlarging = list(map(axis_weights, shape, np.rint(extent_mm / _CODE_MM).astype(int)))
    left_lower, right_lower, right_middle = (resample(logit, enlarging, CPU).numpy() > 0 for logit in logits)
    return packed_lobes(left_lower, right_lower, right_middle)


def _refined(logits: list[Field], shares: Array, scan: Volume) -> Array:
    hu = Field(scan.array, np.zeros(3), scan.grid.spacing)
    left, right = shares > 0.5
    # The horizontal fissure ends at the right lower lobe.
    divided = (left, right, right & (logits[1].values <= 0))
    return np.stack(in_parallel(lambda index: moved_onto_fissure(logits[index], divided[index], hu), range(3)))
