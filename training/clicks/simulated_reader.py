"""A reader who clicks the errors of a draft, or draws loops round them."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from COVIDSegLogic.editing.growing import grown
from COVIDSegLogic.editing.neighbourhood import NEAR_STEP_MM, WIDE_STEP_MM, Neighbourhood
from COVIDSegLogic.editing.outline import Outline
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.imaging.boxes import Array, Box, copied_into_box, full_box, padded_box
from COVIDSegLogic.imaging.interpolation import resized
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.masks.draft import PROBABILITY_SHIFT, Draft, logit_of

WOBBLE_MM = 3
"""Two readers' outlines differ by this much, so only what lies further from the labels is an error."""
_STEP_MM = 1.5
_MARGIN_MM = 35
_PLAIN_DRAFTS, _DRIFTED_DRAFTS, _WIPED_DRAFTS = 3, 4, 5
_ADDITIONS, _REMOVALS = 18, 3
_LEAST_SUSPECTED_LOGIT = -5.5
_LOOP_SHARE = 0.35
_CORNERS = 8


class Lesson(NamedTuple):
    """A neighbourhood's features, and the share of each of its cells that is of each kind."""

    features: Array
    meant: Array
    """The error that the reader points at."""
    wrong: Array
    """Any that the labels would change in the same way."""
    tolerable: Array
    changeable: Array


def lessons_of(scan: Volume, draft: Draft, truth: Array, random: np.random.Generator) -> Iterator[Lesson]:
    """From the draft as it is, and from worse copies of it, since a few scans have too few real errors."""
    scan, draft, truth = _thinned(scan, draft, truth)
    near_truth = _grown(truth, WOBBLE_MM, scan.grid)
    for number in range(_PLAIN_DRAFTS + _DRIFTED_DRAFTS + _WIPED_DRAFTS):
        worse = _drifted(draft, random) if number >= _PLAIN_DRAFTS else draft
        revision = Revision(_wiped(worse, truth, random) if number >= _PLAIN_DRAFTS + _DRIFTED_DRAFTS else worse)
        drawn = revision.labels.lesion > 0
        for adds in (True, False):
            changeable = drawn != adds
            wrong = changeable & (truth == adds)
            # A trim is meant to be exact.
            tolerable = changeable & near_truth if adds else wrong
            gross = wrong & ~(_grown(drawn, WOBBLE_MM, scan.grid) if adds else _grown(truth, WOBBLE_MM / 2, scan.grid))
            for error, box in _chosen_errors(gross, scan.grid, adds, random):
                near = _pointed_at(error, box, scan.grid, adds and random.random() < _LOOP_SHARE, random)
                meant = copied_into_box(_grown(error, WOBBLE_MM + 1, scan.grid) & wrong[box], box, draft.box)
                shares = map(near.share_of, (meant, wrong, tolerable, changeable))
                yield Lesson(
                    *(cells.astype(np.float16) for cells in (near.features(revision, scan, adds=adds), *shares))
                )


def loop_round(mask: Array, spacing: Array, margin_mm: float, axis: int = 0) -> Array:
    """The corners of an octagon round the mask's widest slice across `axis`."""
    planes, steps = np.moveaxis(mask, axis, 0), np.delete(spacing, axis)
    number = planes.sum(axis=(1, 2)).argmax()
    angles = np.arange(_CORNERS) * 2 * np.pi / _CORNERS
    normals = np.column_stack([np.sin(angles), np.cos(angles)])
    reach = (np.argwhere(planes[number]) * steps @ normals.T).max(axis=0) + margin_mm
    corners = [np.linalg.solve(normals[[n - 1, n]], reach[[n - 1, n]]) for n in range(_CORNERS)]
    return np.insert(corners / steps, axis, number, axis=1)


def _thinned(scan: Volume, draft: Draft, truth: Array) -> tuple[Volume, Draft, Array]:
    """And cropped to the lungs, for speed."""
    box = padded_box(draft.box, _MARGIN_MM / scan.grid.spacing, scan.grid.shape)
    steps = np.maximum(1, np.rint(_STEP_MM / scan.grid.spacing)).astype(int)
    every = tuple(slice(None, None, step) for step in steps)
    hu, packed, lesion = (array[every].copy() for array in (scan.array[box], draft.within(box), truth[box]))
    grid = Grid(hu.shape, scan.grid.affine * [*steps, 1])
    return Volume(hu, grid), Draft(packed, full_box(hu.shape), grid, draft.source), lesion


def _drifted(draft: Draft, random: np.random.Generator) -> Draft:
    """Surer in some places and less sure in others."""
    shape, logit = draft.grid.shape, logit_of(draft.packed)
    drift = resized(random.standard_normal(tuple(np.ceil(draft.grid.spacing * shape / 30).astype(int))), shape)
    logit += (drift * random.uniform(0.5, 3) + random.normal(-0.9, 0.8)) * (logit > _LEAST_SUSPECTED_LOGIT)
    high_byte = (255.99 / (1 + np.exp(-logit))).astype(np.uint16)
    return dataclasses.replace(draft, packed=high_byte << PROBABILITY_SHIFT | draft.packed.astype(np.uint8))


def _wiped(draft: Draft, truth: Array, random: np.random.Generator) -> Draft:
    """It misses a few lesions outright, and some with their lung."""
    packed, (pieces, _) = draft.packed.copy(), ndimage.label(truth)
    cm3 = np.bincount(pieces[truth]) * draft.grid.voxel_mm3 / 1000
    for number in random.permutation(np.flatnonzero((cm3 > 0.3) & (cm3 < 300)))[:4]:
        missed = pieces == number
        packed[_grown(missed, WOBBLE_MM + 1, draft.grid)] &= 0xFF
        if random.random() < 0.25:
            packed[missed] &= 0xFC
    return dataclasses.replace(draft, packed=packed)


def _chosen_errors(gross: Array, grid: Grid, adds: bool, random: np.random.Generator) -> Iterator[tuple[Array, Box]]:
    """Connected patches with their boxes, the larger ones more often."""
    patches, _ = ndimage.label(gross)
    boxes, cm3 = ndimage.find_objects(patches), np.bincount(patches[gross]) * grid.voxel_mm3 / 1000
    if len(numbers := np.flatnonzero(cm3 > (0.4 if adds else 0.1))):
        weights = cm3[numbers].clip(max=20)
        count = min(_ADDITIONS if adds else _REMOVALS, 4 * len(numbers))
        for number in random.choice(numbers, count, p=weights / weights.sum()):
            box = padded_box(boxes[number - 1], 2 * WOBBLE_MM / grid.spacing, grid.shape)
            yield patches[box] == number, box


def _pointed_at(error: Array, box: Box, grid: Grid, by_loop: bool, random: np.random.Generator) -> Neighbourhood:
    start = np.array([side.start for side in box])
    if by_loop:
        axis = random.choice(3, p=(0.8, 0.1, 0.1))
        corners = loop_round(error, grid.spacing, random.uniform(1, 6), axis) + start
        corners += random.normal(0, 1.2, corners.shape) / grid.spacing * (np.arange(3) != axis)
        return Neighbourhood.of_loop(grid, Outline(grid, corners.clip(0, np.array(grid.shape) - 1)))
    depth = ndimage.distance_transform_edt(np.pad(error, 1), grid.spacing)[1:-1, 1:-1, 1:-1].ravel()
    chances = (depth / depth.max()) ** random.choice([3, 8, 20])
    voxel = np.unravel_index(random.choice(len(depth), p=chances / chances.sum()), error.shape) + start
    is_wide = random.random() < (0.7 if error.sum() * grid.voxel_mm3 > 5000 else 0.2)
    step_mm = (WIDE_STEP_MM if is_wide else NEAR_STEP_MM) * random.uniform(0.87, 1.13)
    return Neighbourhood(grid, tuple(voxel.tolist()), step_mm)


def _grown(mask: Array, mm: float, grid: Grid) -> Array:
    return grown(mask, np.floor(mm / grid.spacing + 0.3))
