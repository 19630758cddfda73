"""Random choices, fields and views for one simulated volume, made on the training device."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.interpolation import axis_weights
from COVIDSegLogic.inference.devices import sent
from COVIDSegLogic.model.networks.anatomy import VOXEL_MM

type Shape = tuple[int, int, int]


class RandomSpace:
    def __init__(self, shape: Shape, random: np.random.Generator, device: torch.device) -> None:
        self.shape, self.random, self.device = shape, random, device
        self._generator = torch.Generator(device).manual_seed(int(random.integers(2**63)))
        self.axes_mm = [
            ((torch.arange(size, device=device) - (size - 1) / 2) * VOXEL_MM).view(view)
            for size, view in zip(shape, ((-1, 1, 1), (1, -1, 1), (1, 1, -1)), strict=True)
        ]
        """From the middle of the volume. They broadcast to its shape."""

    def happens(self, chance: float) -> bool:
        return self.random.random() < chance

    def between(self, low: float, high: float) -> float:
        return self.random.uniform(low, high)

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(shape or self.shape, generator=self._generator, device=self.device)

    def field(self, grain_mm: float) -> Tensor:
        """Smooth noise with a deviation near 1."""
        coarse = self.noise(1, 1, *(round(size * VOXEL_MM / grain_mm) + 2 for size in self.shape))
        return 1.8 * functional.interpolate(coarse, self.shape, mode="trilinear")[0, 0]

    def places_mm(self, centre_mm: Array, zoom: Array, turn_degrees: float, warp_mm: float) -> Tensor:
        """Where each voxel lies in the patient, as (up, back, left), in a tilted and warped view of `centre_mm`."""
        matrix = np.diag(1 / zoom)
        angles = np.radians([turn_degrees, *self.random.normal(0, 4, 2)])
        for angle, plane in zip(angles, ((1, 2), (0, 1), (0, 2)), strict=True):
            turn = np.eye(3)
            turn[np.ix_(plane, plane)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            matrix = matrix @ turn
        up, back, left = self.axes_mm
        straight = [
            row[0] * up + row[1] * back + (row[2] * left + at)
            for row, at in zip(matrix.tolist(), centre_mm.tolist(), strict=True)
        ]
        return torch.stack([axis + warp_mm * self.field(90) for axis in straight])


def looked_up(volumes: Tensor, step_mm: float, places_mm: Tensor, *, extend: bool = False) -> Tensor:
    """`volumes` at places measured from their middle. Outside is zero, or with `extend`, the first or last slice."""
    half_mm = sent(np.array(volumes.shape[1:]) * step_mm / 2, volumes.device).view(3, 1, 1, 1)
    grid = places_mm / half_mm
    if extend:
        last = 1 - 1 / volumes.shape[1]
        grid[0].clamp_(-last, last)
    return functional.grid_sample(volumes[None].float(), grid.flip(0).movedim(0, -1)[None], align_corners=False)[0]


def soft_step(values: Tensor, width: float = 1.0) -> Tensor:
    """From 0 to 1 as `values` pass zero, which gives an edge its partly filled voxels."""
    return (values / width + 0.5).clamp_(0, 1)


def dilated(share: Tensor, voxels: int = 1) -> Tensor:
    for axis in range(3):
        padded = functional.pad(share.movedim(axis, -1), (voxels, voxels))
        size = share.shape[axis]
        shifted = (padded[..., start : start + size] for start in range(2 * voxels + 1))
        share = functools.reduce(torch.maximum, shifted).movedim(-1, axis)
    return share


def thickened(volumes: Tensor, slice_mm: float) -> Tensor:
    """As if scanned in slices of this thickness."""
    shape = volumes.shape[1:]
    count = max(1, round(shape[0] * VOXEL_MM / slice_mm))
    weights = axis_weights(count, shape[0]) @ axis_weights(shape[0], count)
    return (sent(weights, volumes.device) @ volumes.flatten(2)).view(volumes.shape)
