"""Folders and patient IDs may identify people, so an experiment's files know cases and patients by number."""

import dataclasses
from collections.abc import Sequence

from ..data.dataset import Case
from .folds import Fold
from .results import RESULT_VERSION, CaseScores, FoldResult


class Numbering:
    """In the order of the cases, which is that of their folders' paths."""

    def __init__(self, cases: Sequence[Case], prefix: str = "") -> None:
        patients = list(dict.fromkeys(case.patient for case in cases))
        self._names = {
            case.name: (f"{prefix}case-{number}", f"{prefix}patient-{patients.index(case.patient) + 1}")
            for number, case in enumerate(cases, 1)
        }

    def of_fold(self, fold: Fold) -> dict[str, list[str]]:
        return {part: [self._names[name][0] for name in names] for part, names in dataclasses.asdict(fold).items()}

    def of_scores(self, scores: CaseScores) -> CaseScores:
        case, patient = self._names[scores.case]
        return dataclasses.replace(scores, case=case, patient=patient)


def numbered(result: FoldResult, cases: Sequence[Case], external: Sequence[Case]) -> FoldResult:
    return dataclasses.replace(
        result,
        cases=list(map(Numbering(cases).of_scores, result.cases)),
        external=list(map(Numbering(external, "external-").of_scores, result.external)),
        format_version=RESULT_VERSION,
    )
