"""CSV files that a spreadsheet opens safely."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..findings.details import Details, all_regions
from ..findings.measurements import MEASUREMENT_NAMES, Measurements

FLAT_COLUMNS = (
    *(side + key for side in ("", "left_", "right_") for key in MEASUREMENT_NAMES),
    "partial",
    "model",
    "model_hash",
    "severity_score",
    "lobes_estimated",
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


def write_tables(paths: Sequence[Path], measurements: Measurements, details: Details) -> None:
    totals_path, lesions_path, regions_path = paths
    write_csv(totals_path, FLAT_COLUMNS, [flat_measurements(measurements)])
    axes, partial = ("left_mm", "posterior_mm", "superior_mm"), {"partial": measurements.partial}
    lesions = [lesion | dict(zip(axes, lesion.lps_mm, strict=True)) | partial for lesion in details.lesions]
    write_csv(lesions_path, ("volume_cm3", "mean_hu", "side", "position", *axes, "partial"), lesions)
    regions = [region | {"region": name} | partial for name, region in all_regions(details, measurements).items()]
    write_csv(regions_path, ("region", "lesion_cm3", "lung_cm3", "involvement_percent", "partial"), regions)
