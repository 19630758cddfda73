"""From the folds' results to the figures of the papers' tables."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..scores.significance import PairedTest, paired_test
from .metrics import OVERLAP
from .results import CaseScores, FoldResult

PATIENT_FIGURES = tuple(f"{key}_{kind}" for kind in ("2d", "3d") for key in OVERLAP)
SLICE_FIGURES = ("miou", "dice", "recall", "specificity", "hausdorff_px", "mae")


@dataclass(frozen=True)
class Outcome:
    """One run, over all its folds."""

    name: str
    published: dict[str, float]
    folds: list[FoldResult]
    is_external: bool = False

    @property
    def cases(self) -> list[CaseScores]:
        return [case for fold in self.folds for case in self.cases_of(fold)]

    def cases_of(self, fold: FoldResult) -> list[CaseScores]:
        return fold.external if self.is_external else fold.cases

    def by_slice(self, key: str, kind: str = "lesion", *, lesion_only: bool = False) -> list[float]:
        rows = (row for case in self.cases for row in case.slices.get(kind, ()))
        return [row[key] for row in rows if row[key] is not None and (row.has_lesion or not lesion_only)]

    def by_patient(self, key: str) -> dict[str, float]:
        """2D figures are the median of a patient's slices, and the others the mean of their scans."""
        values: dict[str, list[float]] = defaultdict(list)
        for case in self.cases:
            own = [row[key[:-3]] for row in case.slices["lesion"]] if key.endswith("_2d") else [case[key]]
            values[case.patient] += own
        is_2d = key.endswith("_2d")
        return {patient: float(np.median(own) if is_2d else np.mean(own)) for patient, own in values.items()}

    def by_fold(self, key: str) -> list[float]:
        return [fold[key] for fold in self.folds if fold.get(key) is not None]

    @property
    def failures(self) -> int:
        """Folds that diverged, or whose network finds next to nothing."""
        return sum(not any(case.dice_3d > 0.05 for case in fold.cases if case.lesion_cm3) for fold in self.folds)


def median_iqr(values: list[float], scale: float = 100) -> str:
    return "{:.2f} [{:.2f}–{:.2f}]".format(*np.percentile(values, (50, 25, 75)) * scale) if values else "–"


def compare_by_patient(first: Outcome, second: Outcome, key: str) -> PairedTest | None:
    before, after = first.by_patient(key), second.by_patient(key)
    patients = [patient for patient in before if patient in after]
    return paired_test([before[one] for one in patients], [after[one] for one in patients]) if patients else None
