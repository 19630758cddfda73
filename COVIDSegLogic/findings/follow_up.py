"""The change between results of one patient."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

from ..support.errors import COVIDSegError
from ..support.records import Record
from .acquisition import Acquisition
from .measurements import MEASUREMENT_NAMES, Measurements, Volumes

FOLLOW_UP_VERSION = 1
REPEATABLE_PERCENT, REPEATABLE_CM3 = 10, 5
"""A change under either may be the measurement's own. docs/findings.md gives their basis."""
_SAME_THICKNESS = 0.1
_SAME_BREATH_PERCENT = 15


@dataclass(frozen=True)
class Examination:
    measurements: Measurements
    acquisition: Acquisition


@dataclass(frozen=True, eq=False)
class Change(Record):
    before: float | None
    after: float | None
    change: float | None
    percent: float | None
    """Of the figure before, unless that was 0."""

    @classmethod
    def of(cls, before: float | None, after: float | None) -> Self:
        if before is None or after is None:
            return cls(before, after, None, None)
        return cls(before, after, after - before, 100 * (after - before) / before if before else None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Changes(Record):
    """Of both lungs or of one."""

    lesion_cm3: Change
    ground_glass_cm3: Change
    consolidation_cm3: Change
    lung_cm3: Change
    involvement_percent: Change


@dataclass(frozen=True, eq=False)
class LobeChanges(Record):
    lesion_cm3: Change
    involvement_percent: Change


@dataclass(frozen=True, eq=False, kw_only=True)
class TimePoint(Volumes):
    date: str | None
    day: int | None
    """Since the first scan, if every scan has a date."""
    severity_score: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Turnover(Record):
    """New and persisting make up the later volume; resolved is measured in the earlier scan."""

    new_cm3: float
    persisting_cm3: float
    resolved_cm3: float
    lung_dice: float
    vessel_correlation: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class FollowUp(Changes):
    """Between the last two scans. `course` has them all."""

    left: Changes
    right: Changes
    lobes: dict[str, LobeChanges] | None
    severity_score: Change
    interval_days: int | None
    within_repeatability: bool
    course: list[TimePoint]
    cautions: list[str]
    turnover: Turnover | None = None
    format_version: int = FOLLOW_UP_VERSION


def compare_examinations(examinations: Sequence[Examination]) -> FollowUp:
    """They are in the order of time."""
    scans = [one.acquisition for one in examinations]
    if any(first.is_of_another_patient_than(second) for first, second in itertools.combinations(scans, 2)):
        raise COVIDSegError("These scans are of two different patients, by their DICOM patient IDs. Choose two of one.")
    old, new = (one.measurements for one in examinations[-2:])
    both, lobes = _changes(old, new), None
    if old.lobes and new.lobes:
        lobes = {
            name: LobeChanges(
                *(Change.of(lobe[key], new.lobes[name][key]) for key in ("lesion_cm3", "involvement_percent"))
            )
            for name, lobe in old.lobes.items()
        }
    noise_cm3 = max(REPEATABLE_CM3, REPEATABLE_PERCENT / 100 * old.lesion_cm3)
    return FollowUp(
        **both.as_arguments(),
        left=_changes(old.left, new.left),
        right=_changes(old.right, new.right),
        lobes=lobes,
        severity_score=Change.of(old.severity_score, new.severity_score),
        interval_days=_days_between(*scans[-2:]),
        within_repeatability=abs(new.lesion_cm3 - old.lesion_cm3) < noise_cm3,
        course=_course(examinations),
        cautions=_all_cautions(examinations),
    )


def _changes(old: Volumes, new: Volumes) -> Changes:
    return Changes(**{key: Change.of(old[key], new[key]) for key in MEASUREMENT_NAMES})


def _days_between(old: Acquisition, new: Acquisition) -> int | None:
    if not (old.study_date and new.study_date):
        return None
    return (date.fromisoformat(new.study_date) - date.fromisoformat(old.study_date)).days


def _course(examinations: Sequence[Examination]) -> list[TimePoint]:
    days = [_days_between(examinations[0].acquisition, one.acquisition) for one in examinations]
    return [
        TimePoint(
            **{key: one.measurements[key] for key in MEASUREMENT_NAMES},
            date=one.acquisition.study_date,
            day=None if None in days else day,
            severity_score=one.measurements.severity_score,
        )
        for one, day in zip(examinations, days, strict=True)
    ]


def _all_cautions(examinations: Sequence[Examination]) -> list[str]:
    return [
        f"Scans {number} and {number + 1}: " * (len(examinations) > 2) + caution
        for number, pair in enumerate(itertools.pairwise(examinations), 1)
        for caution in _cautions(*pair)
    ]


def _cautions(before: Examination, after: Examination) -> list[str]:
    old, new, old_scan, new_scan = before.measurements, after.measurements, before.acquisition, after.acquisition
    cautions = []
    if old_scan.is_of_another_patient_than(new_scan) is None:
        cautions.append("It could not be checked that both scans are of one patient.")
    if (_days_between(old_scan, new_scan) or 0) < 0:
        cautions.append("The scan given as the later one has the earlier date, so the change runs backwards in time.")
    if old_scan.study and old_scan.study == new_scan.study:
        cautions.append("Both scans belong to one DICOM study, so this is no change over time.")
    if (old.model and old.model.hash) != (new.model and new.model.hash):
        cautions.append("A different model drew the two masks, which alone can change the volume.")
    if old_scan.kernel and new_scan.kernel and old_scan.kernel != new_scan.kernel:
        cautions.append(f"The kernel differs: {old_scan.kernel} before, {new_scan.kernel} after.")
    if old_scan.slice_mm and new_scan.slice_mm and abs(new_scan.slice_mm / old_scan.slice_mm - 1) > _SAME_THICKNESS:
        cautions.append(
            f"The slice thickness differs: {old_scan.slice_mm:.3g} mm before, {new_scan.slice_mm:.3g} after."
        )
    if old.partial or new.partial:
        cautions.append("Partial: the lungs are cut off in a scan, so the change may be one of coverage.")
    elif abs(breath := Change.of(old.lung_cm3, new.lung_cm3).percent or 0) > _SAME_BREATH_PERCENT:
        cautions.append(
            f"The lungs are {abs(breath):.0f}% {'larger' if breath > 0 else 'smaller'} in the later scan. If the depth "
            "of breath differs, so do the lesions' volumes, and a shallow breath can mimic ground-glass."
        )
    return cautions
