"""Score a model against labels, and two models against each other."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.labels import UNLABELLED, Labels
from COVIDSegLogic.masks.metrics import dice, overlap_scores

from .significance import paired_test

type Scores = dict[str, float]
# Below six pairs, not even a clean sweep reaches p < 0.05 in a two-sided signed-rank test.
FEWEST_TO_TELL = 6


def score_labels(predicted: Labels, truth: Labels, *, with_lungs: bool = True) -> Scores:
    """Each figure that the truth allows, where both have been drawn. Without `with_lungs`, none were predicted."""
    drawn = (truth.lesion != UNLABELLED) & (predicted.lesion != UNLABELLED)
    found, real = (predicted.lesion > 0) & drawn, (truth.lesion > 0) & drawn
    scores = overlap_scores(found, real)
    if real_voxels := np.count_nonzero(real):
        scores["volume_error_percent"] = 100 * abs(np.count_nonzero(found) / real_voxels - 1)
    for key, kind in (("ground_glass_dice", Kind.GROUND_GLASS), ("consolidation_dice", Kind.CONSOLIDATION)):
        if kind in predicted.kinds and (of_kind := (truth.lesion == kind.label) & drawn).any():
            scores[key] = dice((predicted.lesion == kind.label) & drawn, of_kind)
    lungs_drawn = (truth.lungs != UNLABELLED) & (predicted.lungs != UNLABELLED)
    if with_lungs and (lungs := (truth.lungs > 0) & lungs_drawn).any():
        scores["lung_dice"] = dice((predicted.lungs > 0) & lungs_drawn, lungs)
    return {key: float(value) for key, value in scores.items()}


def by_patient(scored: Sequence[tuple[str, Scores]]) -> list[Scores]:
    groups = defaultdict(list)
    for patient, scores in scored:
        groups[patient].append(scores)
    return [mean_scores(group) for group in groups.values()]


def mean_scores(group: Sequence[Scores]) -> Scores:
    keys = dict.fromkeys(key for scores in group for key in scores)
    return {key: float(np.mean([scores[key] for scores in group if key in scores])) for key in keys}


def summary(scored: Sequence[tuple[str, Scores]]) -> dict[str, Any]:
    """Means by patient. It names no patient, so it can go on a card."""
    patients = by_patient(scored)
    return {"patients": len(patients), **mean_scores(patients), "dice_by_patient": [one["dice"] for one in patients]}


def verdict(old: Sequence[float], new: Sequence[float]) -> str:
    """In words, whether the new model's Dice by patient beats the old one's."""
    count = len(new)
    if not count:
        return "No patient was left out of both models' training, so there are too few to tell which is better."
    figures = (
        f"Dice {np.mean(old):.3f} before and {np.mean(new):.3f} after, "
        f"on {count} patient{'s' * (count > 1)} that neither model was trained on"
    )
    if count < FEWEST_TO_TELL:
        return f"{figures}: too few to tell which is better ({FEWEST_TO_TELL} are needed)."
    test = paired_test(old, new)
    finding = (
        "no clear difference"
        if test.p_value >= 0.05
        else f"the {'new' if test.favours_second else 'old'} model is better"
    )
    return f"{figures}: {finding} (Wilcoxon p = {test.p_value:.2g})."
