"""Labels made ready for counting by place."""

from dataclasses import dataclass

import numpy as np

from ..imaging.boxes import Array, bounding_box, full_box
from ..imaging.orientation import Orientation
from ..imaging.volume import Volume
from ..masks.adjoining import adjoining_lungs
from ..masks.labels import UNLABELLED, Labels
from ..support.records import Record


@dataclass(frozen=True, eq=False)
class Involvement(Record):
    """Of one region or lobe."""

    lesion_cm3: float
    lung_cm3: float
    involvement_percent: float | None


class Chest:
    """Upright, cropped to the labels, and with each lesion beside a lung taken into it, as the totals have it."""

    def __init__(self, scan: Volume, labels: Labels, voxel_mm3: Array | float | None = None) -> None:
        lungs = labels.lungs.copy() if labels.lungs.max() < UNLABELLED else np.zeros_like(labels.lungs)
        strays = np.flatnonzero((labels.lesion > 0) & (lungs == 0))
        lungs.ravel()[strays] = adjoining_lungs(strays, lungs, labels.grid.spacing)
        box = bounding_box(lungs | labels.lesion) or full_box((1, 1, 1))
        by_slice = np.broadcast_to(labels.grid.voxel_mm3 if voxel_mm3 is None else voxel_mm3, len(lungs)) / 1000
        orientation = Orientation.of(labels.grid)
        self.grid = orientation.turn_grid(labels.grid.cropped(box))
        self.lungs, self.lesion = (
            np.ascontiguousarray(orientation.turn_array(one[box])) for one in (lungs, labels.lesion)
        )
        self.hu = orientation.turn_array(scan.array[box])
        self.cm3 = orientation.turn_array(np.broadcast_to(by_slice[:, None, None], lungs.shape)[box])

    def involvement(self, parts: Array, names: tuple[str, ...]) -> dict[str, Involvement]:
        """For each of `names`, whose voxels hold its index in `parts`."""
        totals = np.zeros(2 * len(names))
        for part, lungs, lesion, cm3 in zip(parts, self.lungs, self.lesion, self.cm3, strict=True):
            inside = lungs > 0
            totals += np.bincount(2 * part[inside] + (lesion[inside] > 0), cm3[inside], len(totals))
        return {
            name: Involvement(
                diseased, clear + diseased, 100 * diseased / (clear + diseased) if clear + diseased else None
            )
            for name, (clear, diseased) in zip(names, totals.reshape(-1, 2).tolist(), strict=True)
        }
