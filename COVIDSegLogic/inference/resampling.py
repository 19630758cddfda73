"""Resample a slab at a time, as one matrix product along each axis, on any device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import Array

_BLOCK = {"cpu": 64, "cuda": 4096, "mps": 4096}
_SLAB_PIXELS = {"cpu": 2**21, "cuda": 2**24, "mps": 2**23}


def _span(weights: Array) -> slice:
    used = np.flatnonzero(weights.any(axis=0))
    return slice(int(used[0]), int(used[-1]) + 1)


class _Band:
    """A matrix of weights in blocks, without the zeros away from its diagonal, which are most of it."""

    def __init__(self, weights: Array, device: torch.device) -> None:
        self.used = _span(weights)
        blocks = np.array_split(weights[:, self.used], -(-len(weights) // _BLOCK[device.type]))
        self._blocks = [(_span(block), torch.from_numpy(block[:, _span(block)].copy()).to(device)) for block in blocks]

    def along_rows(self, slab: Tensor) -> Tensor:
        return torch.cat([block @ slab[:, span] for span, block in self._blocks], dim=1)

    def along_columns(self, slab: Tensor) -> Tensor:
        lines = slab.flatten(0, 1)
        result = torch.cat([lines[:, span] @ block.T for span, block in self._blocks], dim=1)
        return result.view(*slab.shape[:2], -1)


def resampled_slabs(
    source: Array | Tensor, weights: Sequence[Array], device: torch.device, clip: tuple[float, float] | None = None
) -> Iterator[tuple[slice, Tensor]]:
    """Yield the result's slices in turn. Each matrix may be any rows of `axis_weights`; only what they use is read."""
    rows, columns = _Band(weights[1], device), _Band(weights[2], device)
    count = max(4, _SLAB_PIXELS[device.type] // (max(weights[1].shape) * max(weights[2].shape)))
    for start in range(0, len(weights[0]), count):
        part = slice(start, start + count)
        used = np.flatnonzero(weights[0][part].any(axis=0))
        by_slice = torch.from_numpy(weights[0][part][:, used]).to(device)
        # A slice, where it will do, saves a copy.
        taken = slice(used[0], used[-1] + 1) if used[-1] - used[0] < len(used) else used.tolist()
        slab = _to_float(source[taken, rows.used, columns.used], device, clip)
        # Mixing slices first pays when there are fewer afterwards.
        if len(by_slice) <= len(used):
            yield part, rows.along_rows(columns.along_columns(torch.tensordot(by_slice, slab, 1)))
        else:
            yield part, torch.tensordot(by_slice, rows.along_rows(columns.along_columns(slab)), 1)


def resample(
    source: Array | Tensor, weights: Sequence[Array], device: torch.device, clip: tuple[float, float] | None = None
) -> Tensor:
    result = torch.empty([len(matrix) for matrix in weights], device=device)
    for part, slab in resampled_slabs(source, weights, device, clip):
        result[part] = slab
    return result


def _to_float(slab: Array | Tensor, device: torch.device, clip: tuple[float, float] | None) -> Tensor:
    """`clip` works in place, so it is only for numpy's arrays, which are copied."""
    if isinstance(slab, np.ndarray):
        travels = slab.dtype in (np.int16, np.int32, np.uint8, np.float32)
        slab = torch.from_numpy(np.array(slab, None if travels else np.float32, order="C"))
    values = slab.to(device).float()
    if clip and slab.is_floating_point():
        values.nan_to_num_(clip[0])
    return values.clamp_(*clip) if clip else values
