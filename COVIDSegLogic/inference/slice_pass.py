"""Run a slice network over part of an upright scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..imaging.boxes import Array, Box, box_shape, padded_box, scaled_box
from ..imaging.interpolation import axis_weights
from ..imaging.volume import Volume
from ..support.errors import NotANumberError
from ..support.progress import Progress
from .model import Model
from .postprocessing import postprocessed
from .preprocessing import WorkingGrid, context_reach, with_context
from .resampling import resample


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
    batch_pixels: int

    def predict(self, model: Model, scan: Volume, scan_box: Box, progress: Progress) -> Prediction:
        preprocessing = model.card.preprocessing
        working = WorkingGrid(scan, preprocessing, self.device)
        box = padded_box(scaled_box(scan_box, scan.grid.shape, working.shape), 1, working.shape)
        count, rows, columns = box_shape(box)
        step_mm = float(working.spacing[0])
        reach = context_reach(step_mm, preprocessing)
        with_neighbours = np.clip(np.arange(box[0].start - reach, box[0].stop + reach), 0, working.shape[0] - 1)
        hu = working.image(with_neighbours, box[1:])
        result = torch.empty((len(model.card.classes), count, rows, columns), device=self.device)
        batch = max(1, self.batch_pixels // (rows * columns))
        for start in range(0, count, batch):
            progress(start / count, "Outlining lungs and lesions")
            slices = with_context(hu[start : start + batch + 2 * reach], step_mm, preprocessing)
            result[:, start : start + batch] = model.probabilities(slices, self.precision).transpose(0, 1)
        # NaN is below every threshold, so it would pass for a scan with no lungs or no lesions.
        if not result.sum().isfinite():
            raise NotANumberError(f"The model {model.name!r} gives values that are not numbers. Train it again.")
        named = dict(zip(model.card.classes, result, strict=True))
        named["lesion"] = postprocessed(named["lesion"], working.spacing, model.card.postprocessing)
        return Prediction(Region(working, box), hu[reach : reach + count], **named)
