"""Make a network's input from a scan, as its card says. Training does it through the same code."""

import math

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import Array, Box
from ..imaging.interpolation import axis_weights
from ..imaging.volume import Volume
from ..model.card import Preprocessing
from .resampling import resample
from .sharpness import softened, softening_for

Z_SCORE_UNIT = 500
"""Near a chest slice's deviation in HU, so that settings in HU mean much the same for z-scores."""
_SAMPLED_SLICES = 10


class WorkingGrid:
    """The grid that a network works on. It covers the same space as an upright scan."""

    def __init__(self, scan: Volume, preprocessing: Preprocessing, device: torch.device) -> None:
        grid, pixel = scan.grid, preprocessing.pixel_mm
        wanted = [
            max(grid.spacing[0], preprocessing.thinnest_slice_mm),
            *((pixel, pixel) if pixel else grid.spacing[1:]),
        ]
        extent = grid.spacing * grid.shape
        self.scan = grid
        self.shape = tuple(max(1, round(length / step)) for length, step in zip(extent, wanted, strict=True))
        self.spacing: Array = extent / self.shape
        self.from_scan = [axis_weights(*sizes) for sizes in zip(grid.shape, self.shape, strict=True)]
        self._array, self._preprocessing, self._device = scan.array, preprocessing, device
        self._in_plane = self.from_scan[1:]
        if preprocessing.sharpness:
            softening = softening_for(self._middle_sample(), preprocessing.sharpness)
            self._in_plane = [softened(weights, softening) for weights in self._in_plane]

    def image(self, slices: Array | slice = np.s_[:], plane: Box = np.s_[:, :]) -> Tensor:
        """These slices and this part of the plane, in HU, or in z-scores times Z_SCORE_UNIT."""
        if not self._preprocessing.z_score:
            return self._hu(slices, plane)
        hu = self._hu(slices, np.s_[:, :])
        deviation, mean = torch.std_mean(hu, dim=(1, 2), keepdim=True)
        return (hu[:, plane[0], plane[1]] - mean) * (Z_SCORE_UNIT / deviation.clamp(min=1))

    def _hu(self, slices: Array | slice, plane: Box) -> Tensor:
        weights = (self.from_scan[0][slices], self._in_plane[0][plane[0]], self._in_plane[1][plane[1]])
        return resample(self._array, weights, self._device, self._preprocessing.window_hu)

    def _middle_sample(self) -> Tensor:
        """Without the table and most of the air round the patient."""
        slices = np.unique((np.linspace(0.15, 0.85, _SAMPLED_SLICES) * self.shape[0]).astype(int))
        return self._hu(slices, tuple(slice(size // 5, size - size // 5) for size in self.shape[1:]))


def context_reach(step_mm: float, preprocessing: Preprocessing) -> int:
    """How many slices on each side `with_context` needs."""
    return math.ceil(max(preprocessing.context_mm, default=0) / step_mm)


def with_context(slices: Tensor, step_mm: float, preprocessing: Preprocessing) -> Tensor:
    """(slices, rows, columns) to (slices, channels, rows, columns), less `context_reach` slices at each end."""
    reach = context_reach(step_mm, preprocessing)
    count = len(slices) - 2 * reach
    channels = []
    for distance in sorted([0, *preprocessing.context_mm, *(-distance for distance in preprocessing.context_mm)]):
        position = reach + distance / step_mm
        below, above = (slices[start : start + count] for start in (math.floor(position), math.ceil(position)))
        channels.append(below.lerp(above, position % 1))
    return torch.stack(channels, dim=1)


def without_context(slices: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Each slice stands in for its own neighbours."""
    return slices[:, None].expand(-1, preprocessing.channels, -1, -1)


def normalised(hu: Tensor, preprocessing: Preprocessing) -> Tensor:
    if preprocessing.z_score:
        return hu / Z_SCORE_UNIT
    (low, high), (new_low, new_high) = preprocessing.window_hu, preprocessing.window_to
    return hu.clamp(low, high).sub_(low).mul_((new_high - new_low) / (high - low)).add_(new_low)
