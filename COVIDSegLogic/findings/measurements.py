"""Volumes and involvement, whole and by side."""

from typing import Any

import numpy as np

from ..imaging.boxes import Array
from ..masks.adjoining import adjoining_lungs
from ..masks.kinds import CONSOLIDATION, GROUND_GLASS, LEFT_LUNG, LESION, LUNGS, RIGHT_LUNG
from ..masks.labels import UNLABELLED, Labels
from ..support.errors import COVIDSegError

MEASUREMENTS_VERSION = 1
_VALUES = 4
_CUT_OFF_MM2 = 1000

type Figures = dict[str, Any]

FIGURE_NAMES = {
    "lesion_cm3": "Lesion (cm³)",
    "ground_glass_cm3": "Ground-glass (cm³)",
    "consolidation_cm3": "Consolidation (cm³)",
    "lung_cm3": "Lung (cm³)",
    "involvement_percent": "Involvement (%)",
}
COLUMN_NAMES = ("Both", "Right", "Left")


def measure_labels(labels: Labels, voxel_mm3: Array | float | None = None) -> Figures:
    """The contents of measurements.json. `voxel_mm3` replaces the grid's own, and may be one value for each slice."""
    if labels.lesion.max() == UNLABELLED:
        raise COVIDSegError("Some slices of these labels are marked as not drawn (255), so they have no volume.")
    has_lungs = 0 < labels.lungs.max() < UNLABELLED
    lungs = labels.lungs if has_lungs else np.zeros_like(labels.lungs)
    mm3 = np.broadcast_to(labels.grid.voxel_mm3 if voxel_mm3 is None else voxel_mm3, len(lungs))
    counts = _counts(labels.lesion, lungs, labels.grid.spacing)
    cm3 = (counts.sum(axis=0) * mm3[0] if np.ptp(mm3) == 0 else np.tensordot(mm3, counts, 1)) / 1000
    has_classes = bool(labels.kinds & {GROUND_GLASS, CONSOLIDATION}) or LESION not in labels.kinds
    has_sides = has_lungs and not cm3[:, LUNGS.value].any()

    def figures(columns: list[int]) -> Figures:
        lesion = float(cm3[1:, columns].sum())
        lung = float(cm3[:, [column for column in columns if column]].sum())
        return {
            "lesion_cm3": lesion,
            "ground_glass_cm3": float(cm3[GROUND_GLASS.value, columns].sum()) if has_classes else None,
            "consolidation_cm3": float(cm3[CONSOLIDATION.value, columns].sum()) if has_classes else None,
            "lung_cm3": lung if has_lungs else None,
            "involvement_percent": 100 * lesion / lung if lung else None,
        }

    source = labels.source
    return {
        "format_version": MEASUREMENTS_VERSION,
        **figures(list(range(_VALUES))),
        "left": figures([LEFT_LUNG.value]) if has_sides else dict.fromkeys(FIGURE_NAMES),
        "right": figures([RIGHT_LUNG.value]) if has_sides else dict.fromkeys(FIGURE_NAMES),
        "far_from_lungs_cm3": float(cm3[1:, 0].sum()) if has_lungs else None,
        "partial": _cut_off(lungs, labels.grid.spacing),
        "model": {"name": source.model_name, "hash": source.model_hash} if source else None,
    }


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


def table_rows(figures: Figures) -> list[list[str]]:
    """Each figure's name, then its rounded value under each of COLUMN_NAMES."""
    columns = (figures, figures["right"], figures["left"])
    return [
        [name, *("–" if column[key] is None else f"{column[key]:.1f}" for column in columns)]
        for key, name in FIGURE_NAMES.items()
    ]


def cautions(figures: Figures) -> list[str]:
    """What a reader must know beside the table."""
    found = []
    if figures["partial"]:
        found.append("Partial: the scan's edge cuts the lungs off, so the figures cover only the part that is shown.")
    if figures["far_from_lungs_cm3"]:
        found.append(
            f"{figures['far_from_lungs_cm3']:.2g} cm³ of lesion lies far from both lungs: a slip of the brush?"
        )
    if figures.get("not_counted"):
        found.append(f"Not counted, as neither lesion nor lung by name: {', '.join(figures['not_counted'])}.")
    return found
