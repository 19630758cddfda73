"""Resample a slab at a time, as one matrix product along each axis, on any device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..volume import Array

_SLAB_PIXELS = {"cpu": 2**20, "cuda": 2**24, "mps": 2**23}


def _span(weights: Array) -> slice:
    used = np.flatnonzero(weights.any(axis=0))
    return slice(int(used[0]), int(used[-1]) + 1)


def resampled_slabs(
    source: Array | Tensor, weights: Sequence[Array], device: torch.device, clip: tuple[float, float] | None = None
) -> Iterator[tuple[slice, Tensor]]:
    """Yield the result's slices in turn. Each matrix may be any rows of `axis_weights`; only what they use is read."""
    rows, columns = _span(weights[1]), _span(weights[2])
    by_row = torch.from_numpy(weights[1][:, rows].copy()).to(device)
    by_column = torch.from_numpy(weights[2][:, columns].T.copy()).to(device)
    count = max(4, _SLAB_PIXELS[device.type] // (max(by_row.shape) * max(by_column.shape)))
    for start in range(0, len(weights[0]), count):
        part = slice(start, start + count)
        used = np.flatnonzero(weights[0][part].any(axis=0))
        by_slice = torch.from_numpy(weights[0][part][:, used]).to(device)
        slab = _to_float(source[used, rows, columns], device, clip)
        # Mixing slices first pays when there are fewer afterwards.
        if len(by_slice) <= len(used):
            yield part, by_row @ (torch.tensordot(by_slice, slab, 1) @ by_column)
        else:
            yield part, torch.tensordot(by_slice, (by_row @ slab) @ by_column, 1)


def resample(
    source: Array | Tensor, weights: Sequence[Array], device: torch.device, clip: tuple[float, float] | None = None
) -> Tensor:
    result = torch.empty([len(matrix) for matrix in weights], device=device)
    for part, slab in resampled_slabs(source, weights, device, clip):
        result[part] = slab
    return result


def _to_float(slab: Array | Tensor, device: torch.device, clip: tuple[float, float] | None) -> Tensor:
    if isinstance(slab, np.ndarray):
        travels = slab.dtype in (np.int16, np.int32, np.uint8, np.float32)
        slab = torch.from_numpy(np.ascontiguousarray(slab, None if travels else np.float32))
    values = slab.to(device).float()
    if clip and slab.is_floating_point():
        values.nan_to_num_(clip[0])
    return values.clamp_(*clip) if clip else values
