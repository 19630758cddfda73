"""The change between two results of one patient."""

from dataclasses import dataclass

from ..support.errors import COVIDSegError
from ..support.records import Record
from .acquisition import Acquisition
from .measurements import MEASUREMENT_NAMES, Measurements, Volumes

CHANGE_COLUMNS = ("", "Before", "After", "Change")
_SAME_THICKNESS = 0.1


@dataclass(frozen=True)
class Examination:
    measurements: Measurements
    acquisition: Acquisition


@dataclass(frozen=True, eq=False)
class Change(Record):
    before: float | None
    after: float | None
    change: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Changes(Record):
    """Of both lungs or of one."""

    lesion_cm3: Change
    ground_glass_cm3: Change
    consolidation_cm3: Change
    lung_cm3: Change
    involvement_percent: Change


@dataclass(frozen=True, eq=False, kw_only=True)
class FollowUp(Changes):
    left: Changes
    right: Changes
    cautions: list[str]


def compare_examinations(before: Examination, after: Examination) -> FollowUp:
    old, new, old_scan, new_scan = before.measurements, after.measurements, before.acquisition, after.acquisition
    if differs := old_scan.is_of_another_patient_than(new_scan):
        raise COVIDSegError("These scans are of two different patients, by their DICOM patient IDs. Choose two of one.")
    cautions = ["It could not be checked that both scans are of one patient."] if differs is None else []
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
    left, right = _changes(old.left, new.left), _changes(old.right, new.right)
    return FollowUp(**_changes(old, new).as_arguments(), left=left, right=right, cautions=cautions)


def _changes(old: Volumes, new: Volumes) -> Changes:
    def change(before: float | None, after: float | None) -> Change:
        return Change(before, after, None if before is None or after is None else after - before)

    return Changes(**{key: change(old[key], new[key]) for key in MEASUREMENT_NAMES})


def change_rows(follow_up: FollowUp) -> list[list[str]]:
    parts = (("", follow_up), ("Right: ", follow_up.right), ("Left: ", follow_up.left))
    return [
        [prefix + name, f"{part[key].before:.1f}", f"{part[key].after:.1f}", f"{part[key].change:+z.1f}"]
        for prefix, part in parts
        for key, name in MEASUREMENT_NAMES.items()
        if part[key].change is not None
    ]
