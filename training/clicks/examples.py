"""Labelled scans with real mistakes: the drafts of models that have not seen them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from COVIDSegLogic.draft import PROBABILITY_SHIFT, SUREST_LOGIT, logit_table
from COVIDSegLogic.editing.click_network import HU_RANGE
from COVIDSegLogic.errors import COVIDSegError
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.interpolation import resized
from COVIDSegLogic.labels import UNLABELLED
from COVIDSegLogic.orientation import Orientation, upright
from COVIDSegLogic.volume import Array, Grid, Volume, box_shape, grown

from ..cross_validation import left_out
from ..dataset import Case
from .simulated_reader import threshold_by_volume

# Sampling these between voxels blurs them as much as a click's cube blurs the scan.
_VOXEL_MM = 1.5
_MARGIN_MM = 10
_HALO_VOXELS = 7
_LESION_CM3 = (0.1, 150)
_CENTRES = 2000
# The zoom and the contrast of the scan that is drafted, and how much of the draft's error in volume is then taken out.
# That error is the slider's job: a network that learns it moves outlines far from the click in scans that have none.
_DRAFTS = ((1.0, 1.0, 0.7), (1.2, 0.85, 1.0), (0.85, 1.15, 0.5))
_HEALTHY_LUNG_HU = -850
RANGES = np.array([HU_RANGE, (0, 1), (0, 1), (-SUREST_LOGIT, SUREST_LOGIT)], np.float32)
"""What 0 and 255 stand for in the image, the true lesion, the lungs and a draft's logit."""


@dataclass(eq=False)
class Example:
    patient: str
    planes: Array
    """Bytes, as in RANGES, with one plane for each draft at the end."""
    spacing: Array

    @cached_property
    def mistakes(self) -> list[Array]:
        """For each draft, flat indices of wrong voxels, drawn more often where the mistake is thick."""
        truth, lungs, *drafts = self.planes[1:] > 127
        random, found = np.random.default_rng(0), []
        for draft in drafts:
            wrong = (draft & lungs) != truth
            chances = ndimage.uniform_filter(wrong.astype(np.float32), 3)[wrong].astype(float) ** 2
            found.append(random.choice(np.flatnonzero(wrong), _CENTRES, p=chances / chances.sum()))
        return found

    @cached_property
    def lesions(self) -> tuple[Array, Array]:
        """A number for each separate lesion and its halo, and flat indices of voxels in those of a moderate size."""
        truth = self.planes[1] > 127
        pieces, _ = ndimage.label(truth)
        indices = np.flatnonzero(truth)
        cm3 = (np.bincount(pieces[truth]) * self.spacing.prod() / 1000)[pieces[truth]]
        chances = np.where((cm3 > _LESION_CM3[0]) & (cm3 < _LESION_CM3[1]), cm3**-0.5, 1e-9)
        chosen = np.random.default_rng(0).choice(indices, _CENTRES, p=chances / chances.sum())
        return np.where(truth, pieces, ndimage.maximum_filter(pieces, _HALO_VOXELS)).astype(np.int16), chosen


def examples(cases: Sequence[Case], models: Sequence[Path]) -> list[Example]:
    """From the whole scans with a lesion that one of `models` has not seen."""
    found = [
        example(case.patient, scan, labels.lesion > 0, segmenter)
        for case, scan, labels, segmenter in left_out(cases, models)
        if min(scan.grid.shape) > 1 and labels.lesion.any() and labels.lesion.max() != UNLABELLED
    ]
    if not found:
        raise COVIDSegError("No fully labelled scan with a lesion is new to any of these models. Give fold models.")
    return found


def example(patient: str, scan: Volume, truth: Array, segmenter: Segmenter) -> Example:
    truth, scan = Orientation.of(scan.grid).turn_array(truth), upright(scan)
    drafts = [segmenter.segment(_altered(scan, zoom, contrast)).draft for zoom, contrast, _ in _DRAFTS]
    box = grown(drafts[0].box, _MARGIN_MM / scan.grid.spacing, scan.grid.shape)
    extent = scan.grid.spacing * box_shape(box)
    shape = np.rint(extent / np.maximum(scan.grid.spacing, _VOXEL_MM)).astype(int)
    planes = [np.fmax(scan.array[box], HU_RANGE[0]).clip(*HU_RANGE), truth[box], drafts[0].labels().lungs[box] > 0]
    for draft, (_, _, share) in zip(drafts, _DRAFTS, strict=True):
        logits = logit_table()[draft.within(box) >> PROBABILITY_SHIFT]
        bias = -logit_table(threshold_by_volume(draft, truth))[128]
        planes.append(logits - share * bias * np.minimum((logits + SUREST_LOGIT) / 2.5, 1))
    low, high = RANGES[np.minimum(range(len(planes)), len(RANGES) - 1)].T[..., None, None, None]
    shares = (np.stack([resized(plane, tuple(shape)) for plane in planes]) - low) / (high - low)
    return Example(patient, np.rint(255 * shares.clip(0, 1)).astype(np.uint8), extent / shape)


def _altered(scan: Volume, zoom: float, contrast: float) -> Volume:
    hu = (scan.array - np.float32(_HEALTHY_LUNG_HU)) * contrast + _HEALTHY_LUNG_HU
    return Volume(hu, Grid(scan.grid.shape, scan.grid.affine * [1, zoom, zoom, 1]))
