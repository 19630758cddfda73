"""Bring the probabilities back to the scan's own grid, as the bits of a draft."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import Array, Box, box_shape
from ..masks.draft import PATTERN_SHIFT, PROBABILITY_SHIFT
from ..masks.kinds import Kind
from .resampling import resampled_slabs
from .slice_pass import Prediction, Region


def packed_draft(box: Box, found: Prediction, lungs: tuple[Tensor, Region] | None, lobes: Array | None) -> Array:
    """For `box` of the scan. `lobes` covers the region of `lungs`; without those, every voxel counts as lung."""
    device, shape = found.lesion.device, found.region.working.scan.shape
    # torch has no arithmetic on uint16, and these bits are the same.
    packed = torch.empty(box_shape(box), dtype=torch.int16, device=device)

    def slabs(values: Tensor, region: Region) -> Iterator[tuple[slice, Tensor]]:
        return resampled_slabs(values, region.weights_to(shape, box), device)

    pattern = Kind.LESION if found.consolidation is None else Kind.GROUND_GLASS
    low_byte = pattern.label << PATTERN_SHIFT | (0 if lungs else Kind.LUNGS.label)
    for part, values in slabs(found.lesion, found.region):
        packed[part].copy_(values.mul_(255.99)).mul_(1 << PROBABILITY_SHIFT).add_(low_byte)
    for part, values in slabs(*lungs) if lungs else ():
        packed[part].add_(values > 0.5, alpha=Kind.LEFT_LUNG.label).add_(values < -0.5, alpha=Kind.RIGHT_LUNG.label)
    denser = (Kind.CONSOLIDATION.label - Kind.GROUND_GLASS.label) << PATTERN_SHIFT
    for part, values in slabs(found.consolidation, found.region) if found.consolidation is not None else ():
        packed[part].add_(values > 0.5, alpha=denser)
    bits = packed.cpu().numpy().view(np.uint16)
    if lungs and lobes is not None:
        _add_lobes(bits, lobes, lungs[1].weights_to(shape, box))
    return bits


def _add_lobes(bits: Array, lobes: Array, weights: list[Array]) -> None:
    """Each voxel takes the nearest code."""
    slices, rows, columns = (
        ((matrix @ (np.arange(matrix.shape[1]) + 0.5)) * size / matrix.shape[1]).astype(int)
        for matrix, size in zip(weights, lobes.shape, strict=True)
    )
    for index in np.unique(slices):
        first, last = np.searchsorted(slices, [index, index + 1])
        bits[first:last] |= lobes[index].take(columns, axis=1).take(rows, axis=0)
