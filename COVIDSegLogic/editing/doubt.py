"""Find the places where the model is least sure."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Voxel
from ..masks.draft import probability_of
from .revision import Revision

_STEP_MM = 2.5
_SMOOTHING_MM = 2.5
# The rim of every lesion is uncertain. Smoothed, only doubt that has some thickness stays above this.
_DOUBTFUL_ABOVE = 0.5
_SMALLEST_CM3 = 0.05


@dataclass(frozen=True)
class Doubt:
    voxel: Voxel
    """The least certain point, on the scan's grid."""
    cm3: float


def doubtful_regions(revision: Revision) -> list[Doubt]:
    """Largest first. What a person has decided is not in doubt."""
    draft = revision.draft
    steps = np.maximum(1, np.rint(_STEP_MM / draft.grid.spacing)).astype(int)
    coarse = tuple(slice(None, None, step) for step in steps)
    doubt = 1 - np.abs(2 * probability_of(draft.packed[coarse]) - 1)
    doubt[revision.lesion.mask(draft.box, draft.grid.shape)[coarse]] = 0
    doubt = ndimage.gaussian_filter(doubt, _SMOOTHING_MM / (steps * draft.grid.spacing), truncate=2)
    regions, _ = ndimage.label(doubt > _DOUBTFUL_ABOVE)
    found = []
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        inside = regions[box] == number
        peak = np.unravel_index((doubt[box] * inside).argmax(), inside.shape)
        voxel = (np.add(peak, [side.start for side in box])) * steps + [side.start for side in draft.box]
        found.append(Doubt(tuple(voxel.tolist()), float(inside.sum() * steps.prod() * draft.grid.voxel_mm3 / 1000)))
    return sorted((region for region in found if region.cm3 >= _SMALLEST_CM3), key=lambda region: -region.cm3)
