"""The change between two results of one patient."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..io.layout import MEASUREMENTS_FILE, SEGMENTATION_FILE
from ..support.errors import COVIDSegError
from .acquisition import Acquisition
from .measurements import FIGURE_NAMES, Figures, measure_labels

CHANGE_COLUMNS = ("", "Before", "After", "Change")
_SAME_THICKNESS = 0.1

type Examination = tuple[Figures, Acquisition]


def read_examination(path: Path, answers: Mapping[str, str] | None = None) -> Examination:
    """Measured afresh, because the labels may have been edited since measurements.json was written."""
    from ..io.label_files import read_labels

    if path.is_dir() or path.name == MEASUREMENTS_FILE:
        path = (path if path.is_dir() else path.parent) / SEGMENTATION_FILE
    return measure_labels(read_labels(path, answers=answers)), Acquisition.read(path.parent)


def compare_examinations(before: Examination, after: Examination) -> dict[str, Any]:
    (old, old_scan), (new, new_scan) = before, after
    known = old_scan.patient and new_scan.patient and old_scan.key == new_scan.key
    if known and old_scan.patient != new_scan.patient:
        raise COVIDSegError("These scans are of two different patients, by their DICOM patient IDs. Choose two of one.")
    cautions = [] if known else ["It could not be checked that both scans are of one patient."]
    if (old["model"] or {}).get("hash") != (new["model"] or {}).get("hash"):
        cautions.append("A different model drew the two masks, which alone can change the volume.")
    if old_scan.kernel and new_scan.kernel and old_scan.kernel != new_scan.kernel:
        cautions.append(f"The kernel differs: {old_scan.kernel} before, {new_scan.kernel} after.")
    if old_scan.slice_mm and new_scan.slice_mm and abs(new_scan.slice_mm / old_scan.slice_mm - 1) > _SAME_THICKNESS:
        cautions.append(
            f"The slice thickness differs: {old_scan.slice_mm:.3g} mm before, {new_scan.slice_mm:.3g} after."
        )
    if old["partial"] or new["partial"]:
        cautions.append("Partial: the lungs are cut off in a scan, so the change may be one of coverage.")
    sides = {side: _changes(old[side], new[side]) for side in ("left", "right")}
    return {**_changes(old, new), **sides, "cautions": cautions}


def _changes(old: Figures, new: Figures) -> dict[str, Any]:
    return {
        key: {
            "before": old[key],
            "after": new[key],
            "change": None if None in (old[key], new[key]) else new[key] - old[key],
        }
        for key in FIGURE_NAMES
    }


def change_rows(change: dict[str, Any]) -> list[list[str]]:
    parts = (("", change), ("Right: ", change["right"]), ("Left: ", change["left"]))
    return [
        [prefix + name, f"{part[key]['before']:.1f}", f"{part[key]['after']:.1f}", f"{part[key]['change']:+.1f}"]
        for prefix, part in parts
        for key, name in FIGURE_NAMES.items()
        if part[key]["change"] is not None
    ]
