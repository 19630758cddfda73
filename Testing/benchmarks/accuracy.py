"""Cross-validation of the default recipe by patient. A second argument names a model whose card gets the figures."""

import dataclasses
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import COVIDSegLogic as engine
from COVIDSegLogic.editing.doubt import doubtful_regions
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.imaging.boxes import box_at, padded_box
from COVIDSegLogic.masks.draft import probability_of
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.model.card import CARD_FILE, read_card
from COVIDSegLogic.support.atomic import write_json
from training.data.dataset import find_cases
from training.scores.cross_validation import left_out
from training.scores.scoring import score_labels, summary

from .folds import FOLDS, SHORTER, data_and_models, source_of
from .steadiness import cm3_of, volume_changes
from .volume_range import calibrated, scored_range

DOUBTS, NEAR_MM, BINS = 10, 3, 5


def wrong_near(voxel, wrong, grid):
    return wrong[padded_box(box_at(voxel), np.floor(NEAR_MM / grid.spacing), grid.shape)].mean()


def doubt_scores(outcome, real):
    """The share of voxels that are wrong round the first doubtful regions, and round random points of the mask."""
    found, grid = outcome.labels.lesion > 0, outcome.labels.grid
    doubts = [doubt.voxel for doubt in doubtful_regions(Revision(outcome.draft))[:DOUBTS]]
    if not (doubts and found.any()):
        return {}
    anywhere = zip(*np.unravel_index(random.choice(np.flatnonzero(found), 100), grid.shape), strict=True)
    wrong = found != real
    return {
        name: np.mean([wrong_near(voxel, wrong, grid) for voxel in voxels])
        for name, voxels in (("wrong_at_doubts", doubts), ("wrong_at_random", anywhere))
    }


def slice_agreement(labels, real):
    with_lung = labels.lungs.any(axis=(1, 2))
    return np.mean((labels.lesion.any(axis=(1, 2)) == real.any(axis=(1, 2)))[with_lung])


def calibration(draft, real):
    """For each bin of probability within the lungs: the voxels, their summed probability, and those that are lesion."""
    packed, real = draft.packed[:, ::3, ::3], real[draft.box][:, ::3, ::3]
    in_lung = packed & 3 > 0
    probability = probability_of(packed[in_lung])
    bins = (probability * BINS).astype(int)
    return np.array([np.bincount(bins, weights, BINS) for weights in (None, probability, real[in_lung])])


def pooled_counts(labels, truth):
    """Twice the overlap and the summed sizes of each class, where the truth has classes."""
    pairs = (
        (labels.lesion == kind.label, truth.lesion == kind.label) for kind in (Kind.GROUND_GLASS, Kind.CONSOLIDATION)
    )
    return np.array([[2 * np.count_nonzero(a & b), np.count_nonzero(a) + np.count_nonzero(b)] for a, b in pairs])


data, models = data_and_models()
random, scored, pooled, bins = np.random.default_rng(0), defaultdict(list), defaultdict(int), 0
ranges = []
for case, scan, truth, segmenter in left_out(find_cases(data), models):
    outcome, real, source = segmenter.segment_for_scoring(scan), truth.lesion > 0, source_of(case)
    scores = score_labels(outcome.labels, truth)
    if not truth.kinds:
        print(f"{case.name}, clear: {cm3_of(outcome.labels):.1f} cm³")
        continue
    if truth.kinds & {Kind.GROUND_GLASS, Kind.CONSOLIDATION}:
        pooled[source] += pooled_counts(outcome.labels, truth)
    if len(real) > 1:
        scores |= doubt_scores(outcome, real) | {"slices_agreeing": slice_agreement(outcome.labels, real)}
        scores |= volume_changes(scan, outcome.labels, segmenter, random)
        ranges.append(scored_range(case.patient, outcome.draft, np.count_nonzero(real)))
        bins += calibration(outcome.draft, real) * scan.grid.voxel_mm3
        rounded = {key: round(float(value), 3) for key, value in scores.items()}
        print(case.name, f"{cm3_of(truth):.1f} cm³", rounded, flush=True)
    for group in (source, "volumes" if len(real) > 1 else "single_slices"):
        scored[group].append((case.patient, scores))

steps = SHORTER["optimisation"]["steps"]
thresholds, range_figures = calibrated(ranges)
figures = {
    "method": f"Means by patient in {FOLDS}-fold cross-validation of this recipe, shortened to {steps} steps.",
    **{group: summary(rows) for group, rows in scored.items() if group != "medseg"},
    "volume_range": range_figures,
}
print(json.dumps({name: {**group, "dice_by_patient": None} for name, group in list(figures.items())[1:]}, indent=1))
for source, counts in pooled.items():
    print(source, "pooled: ground-glass {:.3f}, consolidation {:.3f}".format(*counts[:, 0] / counts[:, 1]))
print("The range's thresholds:", thresholds)
print("Mean probability", (bins[1] / bins[0]).round(3), "share that is lesion", (bins[2] / bins[0]).round(3))
kernels = (data / "unlabelled" / "lungdx_a0002_sharp", data / "dicom" / "lungdx_a0002_soft")
for model in (*models, "default"):
    volumes = (engine.segment(path, model=model).measurements["lesion_cm3"] for path in kernels)
    print(Path(model).name, "on one real scan in two kernels: {:.1f} and {:.1f} cm³".format(*volumes))
for folder in map(Path, sys.argv[2:]):
    card = dataclasses.replace(read_card(folder), scores=figures, range_thresholds=thresholds)
    write_json(folder / CARD_FILE, card.to_record())
