"""Bring scans to one sharpness, so that a volume depends little on the kernel that the scan was reconstructed with."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..imaging.boxes import Array

_SOFTENINGS = (0.25, 0.16, 0.08, 0.0, -0.08)
_LUNG_HU = (-950, -500)
_FEWEST_PIXELS = 500


def blurred(planes: Tensor, softening: float = 0.25) -> Tensor:
    """Each pixel takes this share from each neighbour, along rows and then columns. Below 0, that sharpens."""
    padded = functional.pad(planes, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., 1:-1, :].lerp((padded[..., :-2, :] + padded[..., 2:, :]) / 2, 2 * softening)
    return rows[..., 1:-1].lerp((rows[..., :-2] + rows[..., 2:]) / 2, 2 * softening)


def softened(weights: Array, softening: float) -> Array:
    """Resampling weights that also do what `blurred` does."""
    padded = np.pad(weights, [(1, 1), (0, 0)], mode="edge")
    return np.asarray(weights + np.float32(softening) * (padded[:-2] + padded[2:] - 2 * weights))


def softening_for(hu: Tensor, sharpness: float) -> float:
    """What brings the lungs in these slices nearest to `sharpness`: their finest detail over their coarser detail."""
    middle = blurred(blurred(hu))
    coarse = blurred(blurred(blurred(middle)))
    in_lung = (coarse > _LUNG_HU[0]) & (coarse < _LUNG_HU[1])
    in_lung[:, ::2] = in_lung[:, :, ::2] = False
    if in_lung.sum() < _FEWEST_PIXELS:
        return 0.0
    bands = (hu - blurred(hu), middle - coarse)
    reached = []
    for softening in _SOFTENINGS:
        # Medians, because the few strong edges say more of the anatomy than of the kernel.
        fine, wide = (float(blurred(band, softening)[in_lung].abs().median()) for band in bands)
        reached.append(fine / max(wide, 1e-3))
    return float(np.interp(sharpness, np.maximum.accumulate(reached), _SOFTENINGS))
