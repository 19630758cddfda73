"""Run a slice network over part of an upright scan."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import Array, Box, bounding_box, box_from_within, box_shape, box_within, full_box, overlap, padded_box, scaled_box
from ..imaging.interpolation import axis_weights
from ..imaging.volume import Volume
from ..support.errors import NotANumberError
from ..support.progress import Progress, portion
from .model import Model
from .postprocessing import postprocessed
from .preprocessing import WorkingGrid, context_reach, with_context
from .resampling import resample

LUNG_MARGIN_MM = 10
_ALIGNMENT = 8
_FEWEST_FOR_BYTES = 40
_SAMPLED_SLICES = 4
_UNDECIDED = (0.27, 0.73)
_UNDECIDED_PER_DRAWN = 0.6


@dataclass(frozen=True)
class Region:
    """A box of a working grid."""

    working: WorkingGrid
    box: Box

    @property
    def spacing(self) -> Array:
        return self.working.spacing

    def weights_to(self, shape: Sequence[int], box: Box) -> list[Array]:
        """Resample from here to `box` of another grid over the same scan."""
        sizes = zip(self.working.shape, shape, box, self.box, strict=True)
        return [axis_weights(size, new_size)[wanted, held] for size, new_size, wanted, held in sizes]

    def enlarged(self, coarse: Array, device: torch.device) -> Tensor:
        """Resample to here from the whole of another grid over the same scan."""
        sizes = zip(coarse.shape, self.working.shape, self.box, strict=True)
        return resample(coarse, [axis_weights(size, new_size)[wanted] for size, new_size, wanted in sizes], device)


@dataclass(frozen=True)
class Prediction:
    """The image and the network's probabilities, for each voxel of `region`."""

    region: Region
    hu: Tensor
    lesion: Tensor
    lung: Tensor | None = None
    consolidation: Tensor | None = None


@dataclass(frozen=True)
class SlicePass:
    device: torch.device
    precision: torch.dtype
    """With uint8, float32 still does what bytes cannot."""
    batch_pixels: int

    def predict(self, model: Model, scan: Volume, scan_box: Box, lungs: Array | None, progress: Progress) -> Prediction:
        """`lungs` is a coarse mask over the whole scan. Far from it, the network is not run, and all is 0."""
        working = WorkingGrid(scan, model.card.preprocessing, self.device)
        region = Region(working, padded_box(scaled_box(scan_box, scan.grid.shape, working.shape), 1, working.shape))
        slices = _Slices(region, model, lungs, self.batch_pixels)
        result = torch.zeros((len(model.card.classes), *box_shape(region.box)), device=self.device)

        def fill(batches: Sequence[Box], probabilities: Callable[[Tensor], Tensor], progress: Progress) -> Tensor:
            for number, batch in enumerate(batches):
                progress(number / len(batches), "Outlining lungs and lesions")
                result[:, *batch] = probabilities(slices.input_for(batch)).transpose(0, 1)
            # NaN is below every threshold, so it would pass for a scan with no lungs or no lesions.
            if not result.sum().isfinite():
                raise NotANumberError(f"The model {model.name!r} gives values that are not numbers. Train it again.")
            return postprocessed(result[0], working.spacing, model.card.postprocessing)

        floats = torch.float32 if self.precision == torch.uint8 else self.precision
        on_floats = functools.partial(model.probabilities, precision=floats)
        if self.precision == torch.uint8 and model.can_use_bytes and result.shape[1] >= _FEWEST_FOR_BYTES:
            lesion = fill(slices.batches, model.on_bytes(slices.sample()), portion(progress, 0, 0.9))
            if undecided := _too_undecided(lesion, slices.batches):
                lesion = fill(undecided, on_floats, portion(progress, 0.9, 1))
        else:
            lesion = fill(slices.batches, on_floats, progress)
        named = dict(zip(model.card.classes, result, strict=True)) | {"lesion": lesion}
        return Prediction(region, slices.hu, **named)


class _Slices:
    """A region's image, and the boxes of it that go through the network, one after another."""

    def __init__(self, region: Region, model: Model, lungs: Array | None, batch_pixels: int) -> None:
        self._region, self._preprocessing = region, model.card.preprocessing
        self._reach = reach = context_reach(region.spacing[0], self._preprocessing)
        box, (count, rows, columns) = region.box, box_shape(region.box)
        with_neighbours = np.clip(np.arange(box[0].start - reach, box[0].stop + reach), 0, region.working.shape[0] - 1)
        self._image = region.working.image(with_neighbours, box[1:])
        self.hu = self._image[reach : reach + count]
        size = max(1, batch_pixels // (rows * columns))
        self.batches = [
            (slice(start, min(start + size, count)), *full_box((rows, columns))) for start in range(0, count, size)
        ]
        if lungs is not None:
            narrowed = (self._narrowed(batch, lungs, model.network.size_multiple) for batch in self.batches)
            self.batches = list(filter(None, narrowed))

    def input_for(self, batch: Box) -> Tensor:
        image = self._image[batch[0].start : batch[0].stop + 2 * self._reach, *batch[1:]]
        return with_context(image, float(self._region.spacing[0]), self._preprocessing)

    def sample(self) -> Tensor:
        count, *plane = self.hu.shape
        chosen = (np.linspace(0.15, 0.85, _SAMPLED_SLICES) * count).astype(int)
        return torch.cat([self.input_for((slice(index, index + 1), *full_box(plane))) for index in chosen])

    def _narrowed(self, batch: Box, lungs: Array, multiple: int) -> Box | None:
        """To the lungs and their margin, and then as much wider as the network would otherwise pad it."""
        region, shape = self._region, self._region.working.shape
        margin = LUNG_MARGIN_MM / region.spacing
        near = scaled_box(padded_box(box_from_within(batch, region.box), margin, shape), shape, lungs.shape)[0]
        if not (found := bounding_box(lungs[near])):
            return None
        wanted = box_within(overlap(padded_box(scaled_box(found, lungs.shape, shape), margin, shape), region.box), region.box)
        sides = []
        for side, whole in zip(wanted[1:], batch[1:], strict=True):
            # The answer changes a little with where the network's pooling cells fall.
            start = side.start // _ALIGNMENT * _ALIGNMENT
            sides.append(slice(start, min(whole.stop, start + math.ceil((side.stop - start) / multiple) * multiple)))
        return (batch[0], *sides)


def _too_undecided(lesion: Tensor, batches: Sequence[Box]) -> list[Box]:
    """Rounding to bytes flips a few of the voxels near the threshold. Where those are many for the lesions' size, as
    in faint disease, these are the batches to compute again so that the rest cannot matter."""
    low, high = _UNDECIDED
    counts = np.array([int(((lesion[batch] > low) & (lesion[batch] < high)).count_nonzero()) for batch in batches])
    allowed = _UNDECIDED_PER_DRAWN * int((lesion > 0.5).count_nonzero())
    order = counts.argsort()
    return [batches[index] for index in order[counts[order].cumsum() > allowed]]
