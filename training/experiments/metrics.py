"""Both papers' figures for one case."""

from typing import Any

import numpy as np

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.orientation import Orientation
from COVIDSegLogic.masks.draft import Draft, pattern_of, probability_of
from COVIDSegLogic.masks.kinds import CONSOLIDATION, GROUND_GLASS
from COVIDSegLogic.masks.labels import UNLABELLED, Labels
from COVIDSegLogic.masks.metrics import hausdorff_mm, overlap_scores

OVERLAP = ("dice", "precision", "recall")


def slice_scores(predicted: Array, truth: Array, probability: Array) -> dict[str, Any]:
    """Recall is sensitivity. A slice with nothing to find and nothing found scores 1."""
    scores: dict[str, Any] = overlap_scores(predicted, truth)
    background = overlap_scores(~predicted, ~truth)
    return scores | {
        "has_lesion": bool(truth.any()),
        "specificity": background["recall"],
        "miou": sum(one["dice"] / (2 - one["dice"]) for one in (scores, background)) / 2,
        "mae": float(np.abs(probability - truth).mean()),
        "hausdorff_px": hausdorff_mm(predicted[None], truth[None], np.eye(4)) if truth.any() else None,
    }


def score_case(draft: Draft, predicted: Labels, truth: Labels) -> dict[str, Any]:
    """`draft` covers the whole scan. Slices are axial."""
    turn = Orientation.of(truth.grid).turn_array
    drawn = (turn(truth.lesion) != UNLABELLED).all(axis=(1, 2))
    packed, found, real = (turn(array)[drawn] for array in (draft.packed, predicted.lesion, truth.lesion))
    planes = list(zip(packed, found, real, strict=True))
    slices = {"lesion": [slice_scores(ours > 0, theirs > 0, probability_of(raw)) for raw, ours, theirs in planes]}
    for kind in (GROUND_GLASS, CONSOLIDATION) if draft.has_classes else ():
        slices[kind.key] = [
            slice_scores(
                ours == kind.value, theirs == kind.value, probability_of(raw) * (pattern_of(raw) == kind.value)
            )
            for raw, ours, theirs in planes
            if theirs.any()
        ]
    return {
        "lesion_cm3": float(np.count_nonzero(real) * truth.grid.voxel_mm3 / 1000),
        **{f"{key}_3d": value for key, value in overlap_scores(found > 0, real > 0).items()},
        "slices": slices,
    }
