"""One pass of the pipeline on one device: scan → lungs → lesions inside them → the scan's own grid."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..imaging.body import BODY_ABOVE_HU
from ..imaging.boxes import Array, Box, bounding_box, box_shape, full_box, padded_box
from ..imaging.interpolation import axis_weights
from ..imaging.orientation import upright
from ..imaging.volume import Volume
from ..masks.draft import PATTERN_SHIFT, PROBABILITY_SHIFT, Draft
from ..masks.kinds import Kind
from ..masks.labels import Source
from ..support.errors import NotANumberError
from ..support.progress import Progress, portion
from .devices import sent
from .lungs import left_side, without_strays
from .model import Model
from .postprocessing import postprocessed
from .preprocessing import WorkingGrid, context_reach, with_context, without_context
from .resampling import resampled_slabs

_SCOUT_STEP_MM = 18
_MARGIN_MM = (_SCOUT_STEP_MM + 6, 14, 14)


@dataclass(frozen=True)
class _Field:
    """One value for each voxel in `box` of a working grid."""

    values: Tensor
    working: WorkingGrid
    box: Box

    def weights_to(self, scan_box: Box) -> list[Array]:
        sizes = zip(self.working.shape, self.working.scan.shape, scan_box, self.box, strict=True)
        return [axis_weights(size, new_size)[wanted, held] for size, new_size, wanted, held in sizes]


class Run:
    def __init__(self, scan: Volume, device: torch.device, precision: torch.dtype, batch_pixels: int) -> None:
        self._grid = scan.grid
        self._scan = upright(scan)
        self._device = device
        self._precision = precision
        self._batch_pixels = batch_pixels
        self._working = functools.cache(functools.partial(WorkingGrid, self._scan, device=device))

    @torch.inference_mode()
    def draft(self, model: Model, lung_model: Model, progress: Progress) -> Draft:
        progress(0, "Finding the lungs")
        box, middle_mm = self._scout(lung_model)
        share = 0.8 if model is lung_model else 0.25
        found = self._predict(lung_model, box, portion(progress, 0.1, share))
        lungs = self._sided_lungs(found, middle_mm)
        if model is not lung_model:
            found = self._predict(model, box, portion(progress, share, 0.8))
        progress(0.8, "Drawing the masks")
        return self._draft(model, box, found, lungs)

    @torch.inference_mode()
    def unmasked_draft(self, model: Model, progress: Progress) -> Draft:
        """On whole slices, with every voxel taken for lung."""
        box = full_box(self._scan.grid.shape)
        return self._draft(model, box, self._predict(model, box, progress), None)

    def _draft(self, model: Model, box: Box, found: dict[str, _Field], lungs: _Field | None) -> Draft:
        volume = Volume(
            self._packed(box, found["lesion"], found.get("consolidation"), lungs), self._scan.grid.cropped(box)
        )
        return Draft.from_volume(volume, self._grid, Source(model.name, model.card.weights_sha256))

    def _scout(self, model: Model) -> tuple[Box, float]:
        """From a few whole slices: the scan's box round the lungs, and the middle of the body from left to right."""
        grid = self._scan.grid
        working = self._working(model.card.preprocessing)
        count = min(working.shape[0], max(5, round(grid.shape[0] * grid.spacing[0] / _SCOUT_STEP_MM)))
        chosen = ((np.arange(count) + 0.5) * working.shape[0] / count).astype(int)
        hu = working.image(chosen)
        lung = model.card.classes.index("lung")
        slices = without_context(hu, model.card.preprocessing).split(self._batch(hu.shape))
        lungs = torch.cat([model.probabilities(part, self._precision)[:, lung] for part in slices])
        _check_numbers(lungs, model)
        found = bounding_box(without_strays((lungs > 0.5).cpu().numpy(), hu, working.spacing[1:]))
        assert found is not None
        ratio = np.divide(grid.shape, working.shape)
        body = (hu[found[0], ::4, ::4] > BODY_ABOVE_HU).nonzero().float().mean(dim=0).cpu().numpy()
        sides = (slice(chosen[found[0].start], chosen[found[0].stop - 1] + 1), *found[1:])
        centre = np.array([(sides[0].start + sides[0].stop) / 2, 4 * body[1], 4 * body[2]]) * ratio
        return padded_box(_scaled(sides, ratio), _MARGIN_MM / grid.spacing, grid.shape), float(grid.to_lps(centre)[0])

    def _predict(self, model: Model, scan_box: Box, progress: Progress) -> dict[str, _Field]:
        preprocessing = model.card.preprocessing
        working = self._working(preprocessing)
        box = padded_box(_scaled(scan_box, np.divide(working.shape, working.scan.shape)), 1, working.shape)
        count, *plane = box_shape(box)
        step_mm = float(working.spacing[0])
        reach = context_reach(step_mm, preprocessing)
        with_neighbours = np.clip(np.arange(box[0].start - reach, box[0].stop + reach), 0, working.shape[0] - 1)
        hu = working.image(with_neighbours, box[1:])
        result = torch.empty((len(model.card.classes), count, *plane), device=self._device)
        batch = self._batch(plane)
        for start in range(0, count, batch):
            progress(start / count, "Outlining lungs and lesions")
            slices = with_context(hu[start : start + batch + 2 * reach], step_mm, preprocessing)
            result[:, start : start + batch] = model.probabilities(slices, self._precision).transpose(0, 1)
        _check_numbers(result, model)
        named = {"image": hu[reach : reach + count], **dict(zip(model.card.classes, result, strict=True))}
        named["lesion"] = postprocessed(named["lesion"], working.spacing, model.card.postprocessing)
        return {name: _Field(values, working, box) for name, values in named.items()}

    def _batch(self, shape: list[int] | torch.Size) -> int:
        return max(1, self._batch_pixels // (shape[-2] * shape[-1]))

    def _sided_lungs(self, found: dict[str, _Field], middle_mm: float) -> _Field:
        """The lung probability, lesions included: positive in the left lung and negative in the right."""
        lung = found["lung"]
        values = torch.maximum(lung.values, found["lesion"].values)
        above_half = values > 0.5
        kept = without_strays(above_half.cpu().numpy(), found["image"].values, lung.working.spacing[1:])
        is_lung = torch.from_numpy(kept).to(self._device)
        left = left_side(values * is_lung, _leftward_mm(lung, middle_mm))
        signs = left.to(torch.int8).mul_(2).sub_(1).mul_(is_lung == above_half)
        return _Field(values.mul_(signs), lung.working, lung.box)

    def _packed(self, box: Box, lesion: _Field, consolidation: _Field | None, lungs: _Field | None) -> Array:
        # torch has no arithmetic on uint16, and these bits are the same.
        packed = torch.empty(box_shape(box), dtype=torch.int16, device=self._device)

        def slabs(field: _Field) -> Iterator[tuple[slice, Tensor]]:
            return resampled_slabs(field.values, field.weights_to(box), self._device)

        low_byte = (Kind.GROUND_GLASS if consolidation else Kind.LESION).label << PATTERN_SHIFT | (
            0 if lungs else Kind.LUNGS.label
        )
        for part, values in slabs(lesion):
            packed[part].copy_(values.mul_(255.99)).mul_(1 << PROBABILITY_SHIFT).add_(low_byte)
        for part, values in slabs(lungs) if lungs else ():
            packed[part].add_(values > 0.5, alpha=Kind.LEFT_LUNG.label).add_(values < -0.5, alpha=Kind.RIGHT_LUNG.label)
        for part, values in slabs(consolidation) if consolidation else ():
            packed[part].add_(values > 0.5, alpha=(Kind.CONSOLIDATION.label - Kind.GROUND_GLASS.label) << PATTERN_SHIFT)
        return packed.cpu().numpy().view(np.uint16)


def _check_numbers(probabilities: Tensor, model: Model) -> None:
    """NaN is below every threshold, so it would pass for a scan with no lungs or no lesions."""
    if not probabilities.sum().isfinite():
        raise NotANumberError(f"The model {model.name!r} gives values that are not numbers. Train it again.")


def _scaled(box: Box, ratio: Array) -> Box:
    pairs = zip(box, ratio, strict=True)
    return tuple(slice(int(side.start * factor), int(np.ceil(side.stop * factor))) for side, factor in pairs)


def _leftward_mm(field: _Field, middle_mm: float) -> Tensor:
    """How far each voxel lies to the patient's left of `middle_mm`."""
    scan = field.working.scan
    steps = scan.affine[0, :3] * scan.shape / field.working.shape
    slices, rows, columns = (
        sent(index * step, field.values.device) for index, step in zip(np.ogrid[field.box], steps, strict=True)
    )
    return slices + rows + float(scan.affine[0, 3] - middle_mm) + columns
