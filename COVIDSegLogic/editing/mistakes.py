"""The voxels of lesion that the click network finds to be missed, or false, where a reader points."""

import numpy as np

from ..imaging.boxes import Array, Box, Voxel, box_at, box_within, padded_box
from ..imaging.flat import flat_indices, union
from ..imaging.volume import Volume
from .click_network import load_click_network
from .joined import connected_to
from .neighbourhood import MIDDLE, NEAR_STEP_MM, WIDE_STEP_MM, Neighbourhood
from .outline import Outline
from .pins import Pins
from .revision import Revision

_LOGITS_PER_SIZE = 1.2
# Larger sizes go furthest where the model gave a lesion some chance.
_SUSPICION_PER_SIZE = 0.3
_UNSUSPECTED_LOGIT = -6
_LOGITS_BEYOND_LUNGS = 3
_SMALLEST_CHANGE_MM = 2.0
_RIM_CELLS = 2


def mistaken_at(revision: Revision, scan: Volume, voxel: Voxel, size: int) -> tuple[Array, bool]:
    """Missed if the click is on no lesion, and else false. With whether it runs on beyond what the network sees."""
    # Trims and most missed lesions are small, and finer cells outline them better.
    near, runs_on = _joined_to_click(revision, scan, voxel, size, NEAR_STEP_MM)
    if not runs_on or revision.labels.lesion[voxel]:
        return near, runs_on
    wide, runs_on = _joined_to_click(revision, scan, voxel, size, WIDE_STEP_MM)
    return union(near, wide), runs_on


def missed_in(revision: Revision, scan: Volume, outline: Outline) -> Array:
    """What lies within the loop, seen from its slice, and is joined to that slice."""
    near = Neighbourhood.of_loop(scan.grid, outline)
    logits = load_click_network().logits(near.features(revision, scan, adds=True))
    cells = logits > 0
    cells[MIDDLE] = True
    fine, box = near.interpolated(logits, cells)
    region = _above_threshold(fine, box, revision, outline.middle, 0)
    region &= outline.prism(np.array([side.start for side in box]), np.ones(3), region.shape)
    region &= revision.labels.lesion[box] == 0
    middle = tuple(side.start for side in box_within(box_at(outline.middle), box))
    bridged = region.copy()
    np.moveaxis(bridged, outline.axis, 0)[middle[outline.axis]] = True
    return flat_indices(region & connected_to(bridged, middle), box, scan.grid.shape)


def spared_pins(revision: Revision, voxel: Voxel) -> Pins:
    """What the reader has decided stays, unless they click on that."""
    is_on_pin = revision.lesion.mask(box_at(voxel), revision.draft.grid.shape).any()
    return Pins() if is_on_pin else revision.lesion


def _joined_to_click(revision: Revision, scan: Volume, voxel: Voxel, size: int, step_mm: float) -> tuple[Array, bool]:
    near, adds = Neighbourhood(scan.grid, voxel, step_mm), not revision.labels.lesion[voxel]
    logits = load_click_network().logits(near.features(revision, scan, adds=adds)) + _LOGITS_PER_SIZE * size
    if adds and size > 0:
        logits += _SUSPICION_PER_SIZE * size * (near.logits_of(revision.draft) - _UNSUSPECTED_LOGIT).clip(0, 5)
    cells = logits > 0
    cells[MIDDLE] = True
    cells = connected_to(cells, tuple(side.start for side in MIDDLE))
    fine, box = near.interpolated(logits, cells)
    region = _above_threshold(fine, box, revision, voxel, size) if adds else fine > 0
    clicked = box_within(box_at(voxel), box)
    # Whatever else a click does, it changes the voxels under it.
    region[padded_box(clicked, np.floor(_SMALLEST_CHANGE_MM / scan.grid.spacing), region.shape)] = True
    region &= _changeable(revision, voxel, box)
    region = connected_to(region, tuple(side.start for side in clicked))
    runs_on = cells[(slice(_RIM_CELLS, -_RIM_CELLS),) * 3].sum() < cells.sum()
    return flat_indices(region, box, scan.grid.shape), bool(runs_on)


def _above_threshold(logits: Array, box: Box, revision: Revision, voxel: Voxel, size: int) -> Array:
    """Cells are too coarse to stop at the pleura, so lesion that begins in a lung must be surer to go beyond it."""
    lungs = revision.labels.lungs
    beyond_lungs = _LOGITS_BEYOND_LUNGS + _LOGITS_PER_SIZE * max(size, 0) if lungs[voxel] else 0
    return np.asarray((logits > 0) & ((lungs[box] > 0) | (logits > beyond_lungs)))


def _changeable(revision: Revision, voxel: Voxel, box: Box) -> Array:
    lesion = revision.labels.lesion
    alike = (lesion[box] > 0) == (lesion[voxel] > 0)
    return np.asarray(alike & ~spared_pins(revision, voxel).mask(box, lesion.shape))
