"""A lesion that touches the pleura is not central, wherever most of it lies."""

import dataclasses

import numpy as np

from ..imaging.boxes import Array, bounding_box, box_at, box_from_within, overlap, padded_box
from ..masks.labels import Labels
from .details import Details
from .lesions import Lesion

CENTRAL, JUXTAPLEURAL = "central", "juxtapleural"
DEFINITION = "A lesion that lies mostly in the centre but touches the pleura, also the mediastinal, is juxtapleural."


def with_pleural_contact(details: Details, labels: Labels) -> Details:
    def placed(lesion: Lesion) -> Lesion:
        if CENTRAL in lesion.position and _touches_pleura(lesion, labels):
            return dataclasses.replace(lesion, position=lesion.position.replace(CENTRAL, JUXTAPLEURAL))
        return lesion

    return dataclasses.replace(details, lesions=list(map(placed, details.lesions)))


def _touches_pleura(lesion: Lesion, labels: Labels) -> bool:
    """Looks in a box that grows until it holds the lesion, since labelling the whole scan again would take seconds."""
    from scipy import ndimage

    grid = labels.grid
    voxel = np.rint(grid.to_index(lesion.lps_mm)).astype(int)
    reach_mm = 10 * lesion.volume_cm3 ** (1 / 3)
    while True:
        box = padded_box(box_at(voxel.tolist()), reach_mm / grid.spacing + 1, grid.shape)
        pieces, _ = ndimage.label(labels.lesion[box] > 0, np.ones((3, 3, 3)))
        own: Array = pieces == pieces[tuple(voxel - [side.start for side in box])]
        if (ndimage.maximum_filter(own, 3) & (labels.lungs[box] == 0)).any():
            return True
        filled = bounding_box(own)
        assert filled
        with_neighbours = padded_box(box_from_within(filled, box), 1, grid.shape)
        if overlap(with_neighbours, box) == with_neighbours:
            return False
        reach_mm *= 2
