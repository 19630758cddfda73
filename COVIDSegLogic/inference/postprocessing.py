"""Use the third dimension, of which a network that works slice by slice sees little."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..imaging.boxes import Array
from ..imaging.interpolation import axis_weights
from ..model.card import Postprocessing
from .resampling import resampled_slabs

_CELL_MM = 5
_CORE_WITHIN_MM = 22
_WEAKENING_PER_LOGIT = 1.5
_MOST_WEAKENING = 2.5


def postprocessed(lesion: Tensor, spacing: Array, settings: Postprocessing) -> Tensor:
    """From the network's lesion probabilities to those that are kept."""
    if settings.smoothing_mm:
        heights = torch.arange(len(lesion), device=lesion.device) * float(spacing[0] / settings.smoothing_mm)
        distances = (heights[:, None] - heights).abs()
        # Cut off, because the far tail's denormal numbers slow a CPU down many times over.
        weights = torch.where(distances < 4, torch.exp(-distances.square() / 2), 0)
        lesion = torch.tensordot(weights / weights.sum(dim=1, keepdim=True), lesion, 1).clamp_(0, 1)
    if settings.core_probability:
        lesion = lesion if settings.smoothing_mm else lesion.clone()
        core = math.log(settings.core_probability / (1 - settings.core_probability))
        shortfall = core - _peak_nearby(lesion, spacing).logit(1e-3)
        divisors = (_WEAKENING_PER_LOGIT * shortfall).clamp_(0, _MOST_WEAKENING).exp_()
        enlarging = [axis_weights(*sizes) for sizes in zip(divisors.shape, lesion.shape, strict=True)]
        for part, divisor in resampled_slabs(divisors, enlarging, lesion.device):
            # This divides the odds.
            lesion[part] /= divisor.mul_(1 - lesion[part]).add_(lesion[part])
    return lesion


def _peak_nearby(values: Tensor, spacing: Array) -> Tensor:
    """On a grid of coarse cells."""
    cell = np.maximum(1, np.rint(_CELL_MM / spacing)).astype(int)
    values = functional.max_pool2d(values, cell[1:].tolist(), ceil_mode=True)
    values = functional.max_pool1d(values.movedim(0, -1), int(cell[0]), ceil_mode=True).movedim(-1, 0)
    for reach in np.rint(_CORE_WITHIN_MM / (cell * spacing)).astype(int).tolist():
        values = functional.max_pool1d(values.movedim(0, -1), 2 * reach + 1, 1, reach)
    return values.contiguous()
