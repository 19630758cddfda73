"""CSV files that a spreadsheet opens safely."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..findings.details import Details, all_regions
from ..findings.measurements import FIGURE_NAMES, Figures

FLAT_COLUMNS = (
    *(side + key for side in ("", "left_", "right_") for key in FIGURE_NAMES),
    "partial",
    "model",
    "model_hash",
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


def flat_figures(figures: Figures) -> dict[str, Any]:
    sides = {f"{side}_{key}": value for side in ("left", "right") for key, value in figures[side].items()}
    model = figures["model"] or {}
    return figures | sides | {"model": model.get("name"), "model_hash": model.get("hash")}


def write_tables(folder: Path, figures: Figures, details: Details) -> None:
    totals = flat_figures(figures) | {"severity_score": details["severity_score"]}
    write_csv(folder / "measurements.csv", (*FLAT_COLUMNS, "severity_score"), [totals])
    axes = ("left_mm", "posterior_mm", "superior_mm")
    lesions = [
        row | dict(zip(axes, row["lps_mm"], strict=True), partial=figures["partial"]) for row in details["lesions"]
    ]
    write_csv(folder / "lesions.csv", ("volume_cm3", "mean_hu", "side", "position", *axes, "partial"), lesions)
    regions = [row | {"region": name, "partial": figures["partial"]} for name, row in all_regions(details).items()]
    write_csv(folder / "regions.csv", ("region", "lesion_cm3", "lung_cm3", "involvement_percent", "partial"), regions)
