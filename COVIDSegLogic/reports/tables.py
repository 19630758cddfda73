"""CSV files that a spreadsheet opens safely."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..editing.sign_off import ReviewState, Step
from ..findings.acquisition import Acquisition
from ..findings.details import Details, all_regions
from ..findings.lobes import LOBE_NAMES, Involvement, lobe_points
from ..findings.measurements import MEASUREMENT_NAMES, Measurements
from ..findings.regions import ZONES

FLAT_COLUMNS = (
    *(side + key for side in ("", "left_", "right_") for key in MEASUREMENT_NAMES),
    "partial",
    "model",
    "model_hash",
    "severity_score",
    "lobes_estimated",
)
_SIGNED = (ReviewState.REFINED, ReviewState.CHECKED, ReviewState.APPROVED)
_PART_FIGURES = ("lesion_cm3", "involvement_percent")
_ZONES = {zone: f"{zone}_zone" for zone in reversed(ZONES)}
_LOBES = {lobe: f"{lobe.replace(' ', '_')}_lobe" for lobe in LOBE_NAMES}
STUDY_COLUMNS = (
    *("patient", "study_date", "slice_mm", "kernel"),
    *(f"{zone}_{figure}" for zone in _ZONES.values() for figure in _PART_FIGURES),
    *(f"{lobe}_{figure}" for lobe in _LOBES.values() for figure in (*_PART_FIGURES, "points")),
    *(f"{state}_by" for state in _SIGNED),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    # Excel needs the byte order mark to read UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def flat_measurements(measurements: Measurements) -> dict[str, Any]:
    """Under the names of FLAT_COLUMNS."""
    parts = {"": measurements, "left_": measurements.left, "right_": measurements.right}
    model = measurements.model
    return {prefix + key: part[key] for prefix, part in parts.items() for key in MEASUREMENT_NAMES} | {
        "partial": measurements.partial,
        "model": model and model.name,
        "model_hash": model and model.hash,
        "severity_score": measurements.severity_score,
        "lobes_estimated": measurements.lobes_estimated,
    }


def study_cells(
    acquisition: Acquisition, measurements: Measurements, zones: Mapping[str, Involvement], signatures: Sequence[Step]
) -> dict[str, Any]:
    """Under the names of STUDY_COLUMNS."""
    lobes = {_LOBES[name]: lobe for name, lobe in (measurements.lobes or {}).items()}
    parts = {_ZONES[name]: zone for name, zone in zones.items()} | lobes
    cells = vars(acquisition) | {f"{name}_{key}": part[key] for name, part in parts.items() for key in _PART_FIGURES}
    if measurements.severity_score is not None:
        cells |= {f"{name}_points": lobe_points(lobe.involvement_percent or 0) for name, lobe in lobes.items()}
    cells |= {f"{step.state}_by": step.who for step in signatures}
    return {column: cells.get(column) for column in STUDY_COLUMNS}


def write_tables(paths: Sequence[Path], measurements: Measurements, details: Details) -> None:
    totals_path, lesions_path, regions_path = paths
    write_csv(totals_path, FLAT_COLUMNS, [flat_measurements(measurements)])
    axes, partial = ("left_mm", "posterior_mm", "superior_mm"), {"partial": measurements.partial}
    lesions = [lesion | dict(zip(axes, lesion.lps_mm, strict=True)) | partial for lesion in details.lesions]
    write_csv(lesions_path, ("volume_cm3", "mean_hu", "side", "position", *axes, "partial"), lesions)
    regions = [region | {"region": name} | partial for name, region in all_regions(details, measurements).items()]
    write_csv(regions_path, ("region", "lesion_cm3", "lung_cm3", "involvement_percent", "partial"), regions)
