"""Volumes and involvement, whole and by side."""

from dataclasses import dataclass, field

import numpy as np

from ..imaging.boxes import Array
from ..masks.adjoining import adjoining_lungs
from ..masks.kinds import Kind
from ..masks.labels import UNLABELLED, Labels
from ..support.errors import COVIDSegError
from ..support.records import OMITTED_WHEN_EMPTY, Record

MEASUREMENTS_VERSION = 1
_VALUES = 4
_CUT_OFF_MM2 = 1000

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
    format_version: int = MEASUREMENTS_VERSION
    not_counted: list[str] = field(default_factory=list, metadata=OMITTED_WHEN_EMPTY)
    notices: list[str] = field(default_factory=list, metadata=OMITTED_WHEN_EMPTY)


def measure_labels(labels: Labels, voxel_mm3: Array | float | None = None) -> Measurements:
    """`voxel_mm3` replaces the grid's own, and may be one value for each slice."""
    if labels.lesion.max() == UNLABELLED:
        raise COVIDSegError("Some slices of these labels are marked as not drawn (255), so they have no volume.")
    has_lungs = 0 < labels.lungs.max() < UNLABELLED
    lungs = labels.lungs if has_lungs else np.zeros_like(labels.lungs)
    mm3 = np.broadcast_to(labels.grid.voxel_mm3 if voxel_mm3 is None else voxel_mm3, len(lungs))
    counts = _counts(labels.lesion, lungs, labels.grid.spacing)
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

    source = labels.source
    return Measurements(
        **volumes(list(range(_VALUES))).as_arguments(),
        left=volumes([Kind.LEFT_LUNG.label]) if has_sides else Volumes(),
        right=volumes([Kind.RIGHT_LUNG.label]) if has_sides else Volumes(),
        far_from_lungs_cm3=float(cm3[1:, 0].sum()) if has_lungs else None,
        partial=_cut_off(lungs, labels.grid.spacing),
        model=ModelUsed(source.model_name, source.model_hash) if source else None,
    )


def _counts(lesion: Array, lungs: Array, spacing: Array) -> Array:
    """Voxels by (slice, lesion value, lung value). Lesion beside a lung counts as in it."""
    counts = np.zeros((len(lesion), _VALUES, _VALUES), np.int64)
    plane_size = lesion[0].size
    outside = [np.zeros(0, np.int64)]
    for index, (lesion_plane, lung_plane) in enumerate(zip(lesion, lungs, strict=True)):
        for value in range(1, int(lung_plane.max()) + 1):
            counts[index, 0, value] = np.count_nonzero(lung_plane == value)
        found = np.flatnonzero(lesion_plane > 0)
        sides = lung_plane.ravel()[found]
        inside = np.bincount(lesion_plane.ravel()[found] * _VALUES + sides, minlength=_VALUES**2).reshape(_VALUES, -1)
        counts[index, 1:, 1:] = inside[1:, 1:]
        counts[index, 0, 1:] -= inside[1:, 1:].sum(axis=0)
        outside.append(found[sides == 0] + index * plane_size)
    strays = np.concatenate(outside)
    sides = adjoining_lungs(strays, lungs, spacing) if counts.any() else np.zeros(len(strays), np.uint8)
    bins = (strays // plane_size * _VALUES + lesion.ravel()[strays]) * _VALUES + sides
    return counts + np.bincount(bins, minlength=counts.size).reshape(counts.shape)


def _cut_off(lungs: Array, spacing: Array) -> bool:
    return any(
        bool(np.count_nonzero(np.moveaxis(lungs, axis, 0)[end]) * spacing.prod() / spacing[axis] > _CUT_OFF_MM2)
        for axis in range(3)
        for end in (0, -1)
    )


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
    if measurements.far_from_lungs_cm3:
        found.append(
            f"{measurements.far_from_lungs_cm3:.2g} cm³ of lesion lies far from both lungs: a slip of the brush?"
        )
    if measurements.not_counted:
        found.append(f"Not counted, as neither lesion nor lung by name: {', '.join(measurements.not_counted)}.")
    return found
