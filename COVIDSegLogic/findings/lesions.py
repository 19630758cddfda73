"""One row for each lesion."""

from dataclasses import dataclass

import numpy as np

from ..imaging.boxes import Array
from ..masks.kinds import Kind
from ..support.records import Record
from .chest import Chest

_SIDES = {Kind.LEFT_LUNG.label: "left", Kind.RIGHT_LUNG.label: "right"}


@dataclass(frozen=True, eq=False)
class Lesion(Record):
    volume_cm3: float
    mean_hu: float
    side: str | None
    position: str
    lps_mm: list[float]


def list_lesions(chest: Chest, divisions: dict[tuple[str, ...], Array]) -> list[Lesion]:
    """A lesion is voxels that touch, even at a corner, within one lung. Largest first."""
    from scipy import ndimage

    rows = []
    sides = chest.lungs[chest.lesion > 0]
    for side in np.flatnonzero(np.bincount(sides)).tolist():
        pieces, _ = ndimage.label((chest.lesion > 0) & (chest.lungs == side), np.ones((3, 3, 3)))
        for number, box in enumerate(ndimage.find_objects(pieces), 1):
            inside = pieces[box] == number
            voxels = np.argwhere(inside) + [edge.start for edge in box]
            # The centre of a crescent lies outside it, so take its nearest voxel.
            middle = voxels[np.square((voxels - voxels.mean(axis=0)) * chest.grid.spacing).sum(axis=1).argmin()]
            place = [names[np.bincount(parts[box][inside]).argmax()] for names, parts in divisions.items() if side]
            rows.append(
                Lesion(
                    volume_cm3=float(chest.cm3[box][inside].sum()),
                    mean_hu=float(np.nan_to_num(chest.hu[box][inside], nan=-1024).mean(dtype=float)),
                    side=_SIDES.get(side),
                    position=", ".join(place),
                    lps_mm=chest.grid.to_lps(middle).tolist(),
                )
            )
    return sorted(rows, key=lambda row: -row.volume_cm3)
