"""Which cases train, validate and test in each fold."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from COVIDSegLogic.support.errors import COVIDSegError, one_line

from ..data.splits import deal
from .design import Experiment


@dataclass(frozen=True)
class Fold:
    train: list[str]
    validation: list[str]
    test: list[str]


def folds_by_patient(
    design: Experiment, names: Sequence[str], patients: Sequence[str], cm3: Sequence[float], seed: int
) -> list[Fold]:
    """Stratified: patients are ranked by lesion volume, and each run of as many as there are folds is dealt out."""
    volumes = {
        patient: np.mean([one for one, own in zip(cm3, patients, strict=True) if own == patient])
        for patient in sorted(set(patients))
    }
    count = design.folds
    if len(volumes) < count:
        raise COVIDSegError(
            f"{count} folds need {count} patients, and the data set has {len(volumes)}. Use fewer folds."
        )
    fold_of = deal(sorted(volumes, key=lambda patient: volumes[patient]), count, np.random.default_rng(seed))
    groups = [
        [name for name, patient in zip(names, patients, strict=True) if fold_of[patient] == fold]
        for fold in range(count)
    ]
    return [_fold(names, groups[(fold + 1) % count] * design.validation_fold, groups[fold]) for fold in range(count)]


def published_folds(path: Path | None, key: str, names: Sequence[str]) -> list[Fold]:
    """`key` holds either train, val and test, or a list of test folds."""
    if path is None:
        raise COVIDSegError(f"This experiment uses the published split {key!r}. Give its JSON file with --splits.")
    by_folder = {Path(name).name: name for name in names}
    try:
        split = json.loads(path.read_text(encoding="utf-8-sig"))[key]
        if isinstance(split, dict):
            return [Fold(*([by_folder[name] for name in split[part]] for part in ("train", "val", "test")))]
        return [_fold(names, [], [by_folder[name] for name in test]) for test in split]
    except (ValueError, KeyError, TypeError) as error:
        raise COVIDSegError(f"{path} does not split this data set under {key!r}: see {one_line(error)}.") from error


def _fold(names: Sequence[str], validation: list[str], test: list[str]) -> Fold:
    return Fold([name for name in names if name not in validation + test], validation, test)
