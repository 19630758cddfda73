"""One row for each lesion."""

from dataclasses import dataclass

import numpy as np

from ..imaging.boxes import Array
from ..masks.kinds import Kind
from ..support.records import Record
from ..support.threads import in_parallel
from .chest import Chest
from .regions import Divisions

_SIDES = {Kind.LEFT_LUNG.label: "left", Kind.RIGHT_LUNG.label: "right"}


@dataclass(frozen=True, eq=False)
class Lesion(Record):
    volume_cm3: float
    mean_hu: float
    side: str | None
    position: str
    lps_mm: list[float]


def list_lesions(chest: Chest, divided: Divisions) -> list[Lesion]:
    """A lesion is voxels that touch, even at a corner, within one lung. Largest first."""
    from ..imaging.pieces import touching_pieces  # scipy is slow to import.

    voxels = np.flatnonzero(chest.lesion > 0)
    sides = chest.lungs.ravel()[voxels]

    def of_side(side: int) -> list[Lesion]:
        return [_lesion(own, side, chest, divided) for own in touching_pieces(voxels[sides == side], chest.grid.shape)]

    found = in_parallel(of_side, np.flatnonzero(np.bincount(sides)).tolist())
    return sorted((row for rows in found for row in rows), key=lambda row: -row.volume_cm3)


def _lesion(voxels: Array, side: int, chest: Chest, divided: Divisions) -> Lesion:
    places = np.unravel_index(voxels, chest.grid.shape)
    # The centre of a crescent lies outside it, so take its nearest voxel.
    steps = zip(places, chest.grid.spacing, strict=True)
    nearest = np.argmin(sum(np.square((along - along.mean()) * step) for along, step in steps))
    ways = divided.by_name(np.bincount(divided.codes[places], minlength=divided.count)) if side else []
    return Lesion(
        volume_cm3=float(chest.cm3[places].sum()),
        mean_hu=float(np.nan_to_num(chest.hu[places], nan=-1024).mean(dtype=float)),
        side=_SIDES.get(side),
        position=", ".join(max(counts, key=lambda name: int(counts[name][0])) for counts in ways),
        lps_mm=chest.grid.to_lps([along[nearest] for along in places]).tolist(),
    )
