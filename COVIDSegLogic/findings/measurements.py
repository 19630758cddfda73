"""Volumes and involvement, whole and by side."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..editing.sign_off import Review, ReviewState
from ..imaging.boxes import Array
from ..imaging.volume import Volume
from ..masks.kinds import Kind
from ..masks.labels import Labels
from ..support.records import OMITTED_WHEN_EMPTY, Record
from .lobes import Involvement, involvement_by_lobe, severity_score
from .plausibility import check_possible
from .tally import VALUES, Tally

MEASUREMENTS_VERSION = 1
_MISSING_BELOW_SHARE = 0.05
_SURELY_SHOWN_CM3 = 300

MEASUREMENT_NAMES = {
    "lesion_cm3": "Lesion (cm³)",
    "ground_glass_cm3": "Ground-glass (cm³)",
    "consolidation_cm3": "Consolidation (cm³)",
    "lung_cm3": "Lung (cm³)",
    "involvement_percent": "Involvement (%)",
}
COLUMN_NAMES = ("Both", "Right", "Left")


@dataclass(frozen=True, eq=False, kw_only=True)
class Volumes(Record):
    """Of both lungs or of one. Each is None where the labels cannot give it."""

    lesion_cm3: float | None = None
    ground_glass_cm3: float | None = None
    consolidation_cm3: float | None = None
    lung_cm3: float | None = None
    involvement_percent: float | None = None


@dataclass(frozen=True, eq=False)
class ModelUsed(Record):
    name: str
    hash: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurements(Volumes):
    """The contents of measurements.json."""

    lesion_cm3: float
    left: Volumes
    right: Volumes
    far_from_lungs_cm3: float | None
    partial: bool
    model: ModelUsed | None
    lobes: dict[str, Involvement] | None = None
    lobes_estimated: bool = False
    severity_score: int | None = None
    missing_lung: str | None = None
    lesion_range_cm3: list[float] | None = None
    """Its two ends, for a model's draft that no one has edited or signed."""
    format_version: int = MEASUREMENTS_VERSION
    not_counted: list[str] = field(default_factory=list, metadata=OMITTED_WHEN_EMPTY)
    notices: list[str] = field(default_factory=list, metadata=OMITTED_WHEN_EMPTY)


def measure_labels(
    labels: Labels,
    voxel_mm3: Array | float | None = None,
    *,
    scan: Volume | None = None,
    is_known_partial: bool = False,
    is_untouched: Callable[[], bool] | None = None,
) -> Measurements:
    """`voxel_mm3` replaces the grid's own, and may be one value for each slice.

    With `scan`, lungs that a round field of view cuts are found to be partial too.
    """
    tally = Tally.of(labels, scan)
    return measure_tally(replace(tally, partial=tally.partial or is_known_partial), labels, voxel_mm3, is_untouched)


def measure_tally(
    tally: Tally, labels: Labels, voxel_mm3: Array | float | None, is_untouched: Callable[[], bool] | None = None
) -> Measurements:
    """`is_untouched` is for a caller who can tell that more quickly than the labels can."""
    counts, has_lungs, partial = tally.counts, tally.has_lungs, tally.partial
    mm3 = np.broadcast_to(labels.grid.voxel_mm3 if voxel_mm3 is None else voxel_mm3, len(counts))
    by_lobe = None if tally.by_lobe is None else involvement_by_lobe(tally.by_lobe, mm3 / 1000)
    cm3 = (counts.sum(axis=0) * mm3[0] if np.ptp(mm3) == 0 else np.tensordot(mm3, counts, 1)) / 1000
    has_classes = bool(labels.kinds & {Kind.GROUND_GLASS, Kind.CONSOLIDATION}) or Kind.LESION not in labels.kinds
    has_sides = has_lungs and not cm3[:, Kind.LUNGS.label].any()

    def volumes(columns: list[int]) -> Volumes:
        lesion = float(cm3[1:, columns].sum())
        lung = float(cm3[:, [column for column in columns if column]].sum())
        return Volumes(
            lesion_cm3=lesion,
            ground_glass_cm3=float(cm3[Kind.GROUND_GLASS.label, columns].sum()) if has_classes else None,
            consolidation_cm3=float(cm3[Kind.CONSOLIDATION.label, columns].sum()) if has_classes else None,
            lung_cm3=lung if has_lungs else None,
            involvement_percent=100 * lesion / lung if lung else None,
        )

    source, both = labels.source, volumes(list(range(VALUES)))
    check_possible(labels, both.lesion_cm3 or 0, both.lung_cm3)
    return Measurements(
        **both.as_arguments(),
        left=volumes([Kind.LEFT_LUNG.label]) if has_sides else Volumes(),
        right=volumes([Kind.RIGHT_LUNG.label]) if has_sides else Volumes(),
        far_from_lungs_cm3=float(cm3[1:, 0].sum()) if has_lungs else None,
        partial=partial,
        lobes=by_lobe,
        lobes_estimated=bool(by_lobe) and labels.lobes_are_estimated,
        severity_score=severity_score(by_lobe) if by_lobe and not partial else None,
        missing_lung=_missing_lung(cm3.sum(axis=0)) if has_sides else None,
        lesion_range_cm3=_lesion_range(labels, counts, mm3, is_untouched or labels.is_untouched_draft),
        model=ModelUsed(source.model_name, source.model_hash) if source else None,
    )


def as_reviewed(measurements: Measurements, review: Review) -> Measurements:
    """Once a reader has signed, the mask speaks for itself, and the model's range goes."""
    return measurements if review.state == ReviewState.DRAFT else replace(measurements, lesion_range_cm3=None)


def _lesion_range(labels: Labels, counts: Array, mm3: Array, is_untouched: Callable[[], bool]) -> list[float] | None:
    voxels = labels.source.voxels if labels.source else None
    # The count rules out nearly every edit, and is much quicker than the digest.
    if voxels and voxels.drawn == counts[:, 1:].sum() and is_untouched():
        filled = counts.any(axis=(1, 2))
        voxel_cm3 = float((mm3[filled] if filled.any() else mm3).mean()) / 1000
        return [voxels.low * voxel_cm3, voxels.high * voxel_cm3]
    return None


def _missing_lung(cm3_by_label: Array) -> str | None:
    left, right = cm3_by_label[[Kind.LEFT_LUNG.label, Kind.RIGHT_LUNG.label]]
    if max(left, right) < _SURELY_SHOWN_CM3 or min(left, right) >= _MISSING_BELOW_SHARE * max(left, right):
        return None
    return "left" if left < right else "right"


def table_rows(measurements: Measurements) -> list[list[str]]:
    """Each figure's name, then its rounded value under each of COLUMN_NAMES."""
    columns = (measurements, measurements.right, measurements.left)
    return [
        [name, *("–" if column[key] is None else f"{column[key]:.1f}" for column in columns)]
        for key, name in MEASUREMENT_NAMES.items()
    ]


def cautions(measurements: Measurements) -> list[str]:
    """What a reader must know beside the table."""
    found = []
    if measurements.partial:
        found.append("Partial: the scan's edge cuts the lungs off, so the figures cover only the part that is shown.")
    if side := measurements.missing_lung:
        found.append(f"No {side} lung was found: it may be removed, collapsed, wholly opaque or outside the scan.")
    if measurements.far_from_lungs_cm3:
        found.append(
            f"{measurements.far_from_lungs_cm3:.2g} cm³ of lesion lies far from both lungs: a slip of the brush?"
        )
    if measurements.not_counted:
        found.append(f"Not counted, as neither lesion nor lung by name: {', '.join(measurements.not_counted)}.")
    return found


def range_in_words(measurements: Measurements) -> str:
    if not (ends := measurements.lesion_range_cm3):
        return ""
    return f"Likely range of this draft's lesion volume: {ends[0]:.1f} to {ends[1]:.1f} cm³ (holds 4 times in 5)."


def severity_in_words(measurements: Measurements) -> str:
    if measurements.severity_score is not None:
        estimated = ", with lobes estimated from the lungs' shape" if measurements.lobes_estimated else ""
        return f"CT severity score: {measurements.severity_score} of 25{estimated}."
    return "No severity score: it needs all five lobes, whole." if measurements.lobes else ""
