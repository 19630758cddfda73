"""One row for each lesion."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array
from ..masks.kinds import LEFT_LUNG, RIGHT_LUNG
from .chest import Chest

_SIDES = {LEFT_LUNG.value: "left", RIGHT_LUNG.value: "right"}


def list_lesions(chest: Chest, divisions: dict[tuple[str, ...], Array]) -> list[dict[str, Any]]:
    """A lesion is voxels that touch, even at a corner, within one lung. Largest first."""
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
                {
                    "volume_cm3": float(chest.cm3[box][inside].sum()),
                    "mean_hu": float(np.nan_to_num(chest.hu[box][inside], nan=-1024).mean(dtype=float)),
                    "side": _SIDES.get(side),
                    "position": ", ".join(place),
                    "lps_mm": chest.grid.to_lps(middle).tolist(),
                }
            )
    return sorted(rows, key=lambda row: -row["volume_cm3"])
