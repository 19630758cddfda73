"""Run a slice network over part of an upright scan."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import (
    Array,
    Box,
    box_shape,
    padded_box,
    scaled_box,
)
from ..imaging.interpolation import axis_weights
from ..imaging.volume import Volume
from ..support.errors import NotANumberError
from ..support.progress import Progress, portion
from .model import Model
from .postprocessing import postprocessed
from .preprocessing import WorkingGrid
from .resampling import resample
from .slice_batches import SliceBatches

_FEWEST_FOR_BYTES = 40
_UNDECIDED = (0.27, 0.73)
_UNDECIDED_PER_DRAWN = 0.62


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
        slices = SliceBatches(working, region.box, model, lungs, self.batch_pixels)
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


def _too_undecided(lesion: Tensor, batches: Sequence[Box]) -> list[Box]:
    """Rounding to bytes flips a few of the voxels near the threshold. Where those are many for the lesions' size, as
    in faint disease, these are the batches to compute again so that the rest cannot matter."""
    low, high = _UNDECIDED
    counts = np.array([int(((lesion[batch] > low) & (lesion[batch] < high)).count_nonzero()) for batch in batches])
    excess = counts.sum() / (_UNDECIDED_PER_DRAWN * max(1, int((lesion > 0.5).count_nonzero())))
    # The fainter the disease, the more of its undecided voxels flip, too.
    allowed = counts.sum() / max(1, excess) ** 5
    order = counts.argsort()
    return [batches[index] for index in order[counts[order].cumsum() > allowed].tolist()]
