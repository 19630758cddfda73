"""Make a network's input from a scan, as its card says. Training does it through the same code."""

import math

import numpy as np
import torch
from torch import Tensor

from ..card import Preprocessing
from ..interpolation import axis_weights
from ..volume import Array, Box, Grid
from .resampling import resample

Z_SCORE_UNIT = 500
"""Near a chest slice's deviation in HU, so that settings in HU mean much the same for z-scores."""


class WorkingGrid:
    """The grid that a network works on. It covers the same space as an upright scan."""

    def __init__(self, scan: Grid, preprocessing: Preprocessing) -> None:
        pixel = preprocessing.pixel_mm
        wanted = [
            max(scan.spacing[0], preprocessing.thinnest_slice_mm),
            *((pixel, pixel) if pixel else scan.spacing[1:]),
        ]
        extent = scan.spacing * scan.shape
        self.scan = scan
        self.shape = tuple(max(1, round(length / step)) for length, step in zip(extent, wanted, strict=True))
        self.spacing: Array = extent / self.shape
        self.from_scan = [axis_weights(*sizes) for sizes in zip(scan.shape, self.shape, strict=True)]
        self._preprocessing = preprocessing

    def image(
        self, scan: Array, device: torch.device, slices: Array | slice = np.s_[:], plane: Box = np.s_[:, :]
    ) -> Tensor:
        """These slices and this part of the plane, in HU, or in z-scores times Z_SCORE_UNIT."""
        by_slice, by_row, by_column = self.from_scan
        window = self._preprocessing.window_hu
        if not self._preprocessing.z_score:
            return resample(scan, (by_slice[slices], by_row[plane[0]], by_column[plane[1]]), device, window)
        hu = resample(scan, (by_slice[slices], by_row, by_column), device, window)
        deviation, mean = torch.std_mean(hu, dim=(1, 2), keepdim=True)
        return (hu[:, plane[0], plane[1]] - mean) * (Z_SCORE_UNIT / deviation.clamp(min=1))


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
