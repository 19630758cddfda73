"""Cut a scan into the batches that go through a slice network."""

import math

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import (
    Array,
    Box,
    bounding_box,
    box_from_within,
    box_shape,
    box_within,
    full_box,
    overlap,
    padded_box,
    scaled_box,
)
from .model import Model
from .preprocessing import WorkingGrid, context_reach, with_context

LUNG_MARGIN_MM = 10
_ALIGNMENT = 8
_SAMPLED_SLICES = 4


class SliceBatches:
    """For `box` of a working grid. Each batch is a box within that one."""

    def __init__(self, working: WorkingGrid, box: Box, model: Model, lungs: Array | None, batch_pixels: int) -> None:
        self._working, self._box, self._preprocessing = working, box, model.card.preprocessing
        self._reach = reach = context_reach(working.spacing[0], self._preprocessing)
        count, rows, columns = box_shape(box)
        with_neighbours = np.clip(np.arange(box[0].start - reach, box[0].stop + reach), 0, working.shape[0] - 1)
        self._image = working.image(with_neighbours, box[1:])
        self.hu = self._image[reach : reach + count]
        size = max(1, batch_pixels // (rows * columns))
        self.batches = [self._whole_slices(start, min(start + size, count)) for start in range(0, count, size)]
        if lungs is not None:
            narrowed = (self._narrowed(batch, lungs, model.network.size_multiple) for batch in self.batches)
            self.batches = list(filter(None, narrowed))

    def input_for(self, batch: Box) -> Tensor:
        image = self._image[batch[0].start : batch[0].stop + 2 * self._reach, *batch[1:]]
        return with_context(image, float(self._working.spacing[0]), self._preprocessing)

    def sample(self) -> Tensor:
        chosen = (np.linspace(0.15, 0.85, _SAMPLED_SLICES) * len(self.hu)).astype(int).tolist()
        return torch.cat([self.input_for(self._whole_slices(index, index + 1)) for index in chosen])

    def _whole_slices(self, start: int, stop: int) -> Box:
        return (slice(start, stop), *full_box(self.hu.shape[1:]))

    def _narrowed(self, batch: Box, lungs: Array, multiple: int) -> Box | None:
        """To the lungs and their margin, and then as much wider as the network would otherwise pad it."""
        shape, margin = self._working.shape, LUNG_MARGIN_MM / self._working.spacing
        near = scaled_box(padded_box(box_from_within(batch, self._box), margin, shape), shape, lungs.shape)[0]
        if not (found := bounding_box(lungs[near])):
            return None
        wanted = overlap(padded_box(scaled_box(found, lungs.shape, shape), margin, shape), self._box)
        sides = []
        for side, whole in zip(box_within(wanted, self._box)[1:], batch[1:], strict=True):
            # The answer changes a little with where the network's pooling cells fall.
            start = side.start // _ALIGNMENT * _ALIGNMENT
            sides.append(slice(start, min(whole.stop, start + math.ceil((side.stop - start) / multiple) * multiple)))
        return (batch[0], *sides)
