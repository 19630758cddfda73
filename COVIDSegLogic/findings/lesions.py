"""One row for each lesion."""

from dataclasses import dataclass

import numpy as np

from ..imaging.boxes import Array, box_from_within, box_round
from ..masks.kinds import Kind
from ..support.records import Record
from ..support.threads import in_parallel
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
    sides = np.flatnonzero(np.bincount(chest.lungs[chest.lesion > 0])).tolist()
    found = in_parallel(lambda side: _lesions_of(side, chest, divisions), sides)
    return sorted((row for rows in found for row in rows), key=lambda row: -row.volume_cm3)


def _lesions_of(side: int, chest: Chest, divisions: dict[tuple[str, ...], Array]) -> list[Lesion]:
    from scipy import ndimage

    mask = (chest.lesion > 0) & (chest.lungs == side)
    outer = box_round(mask)
    pieces, _ = ndimage.label(mask[outer], np.ones((3, 3, 3)))
    rows = []
    for number, inner in enumerate(ndimage.find_objects(pieces), 1):
        inside, box = pieces[inner] == number, box_from_within(inner, outer)
        indices = np.unravel_index(np.flatnonzero(inside), inside.shape)
        # The centre of a crescent lies outside it, so take its nearest voxel.
        steps = zip(indices, chest.grid.spacing, strict=True)
        nearest = np.argmin(sum(np.square((along - along.mean()) * step) for along, step in steps))
        middle = np.array([along[nearest] + edge.start for along, edge in zip(indices, box, strict=True)])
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
    return rows
