"""The one-click tools. Each takes a revision and returns the next. `size` is one of `structures.SIZES`."""

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array, Voxel, box_at, box_within, padded_box
from ..imaging.flat import flat_indices, union
from ..imaging.orientation import Orientation
from ..imaging.volume import Volume
from ..masks.kinds import Kind, Layer
from ..support.errors import COVIDSegError
from . import structures
from .changes import adding, removing, with_halo
from .joined import connected_to, patch_of_label, runs_out_of
from .mistakes import mistaken_at, spared_pins
from .pins import Pins
from .revision import Revision

_SPECK_CM3 = 1.0
# How deep in a speck a click must be to remove it whole, as a share of the deepest that it could be.
_CENTRE_OF_SPECK = 0.35
_CENTRE_OF_OWN_WORK = 0.8
_SPECK_REACH_MM = 14
_FLOOD_RATIO = 5


def add_lesion(revision: Revision, scan: Volume, voxel: Voxel, size: int = 0) -> Revision:
    if revision.labels.lesion[voxel]:
        raise COVIDSegError("There is a lesion here already. Click where one was missed.")
    indices, runs_on = mistaken_at(revision, scan, voxel, size)
    if runs_on and size >= 0:
        dense = structures.missed_lesion(revision, scan, voxel, max(0, size - 2))
        # A faint lesion has too little contrast to stop a flood.
        if len(dense) < _FLOOD_RATIO * len(indices):
            erased = spared_pins(revision, voxel).among(dense).indices
            indices = union(indices, np.setdiff1d(dense, erased, assume_unique=True))
    return adding(revision, scan, Layer.LESION, indices)


def remove_lesion(revision: Revision, scan: Volume, voxel: Voxel, size: int = 0) -> Revision:
    """The whole false structure. A click on the rim of a thick lesion only trims it."""
    _check_on_lesion(revision, voxel)
    indices = _of_speck(revision, voxel) if size <= 0 else None
    if indices is None and size <= 0 and structures.is_on_rim(revision, voxel):
        indices, _ = mistaken_at(revision, scan, voxel, size)
    if indices is None:
        indices = structures.false_lesion(revision, scan, voxel, size)
    return removing(revision, Layer.LESION, with_halo(revision, indices))


def add_lung(revision: Revision, scan: Volume, voxel: Voxel, size: int = 0) -> Revision:
    if revision.labels.lungs[voxel]:
        raise COVIDSegError("This is lung already. Click where some was missed.")
    return adding(revision, scan, Layer.LUNGS, structures.missing_lung(revision, scan, voxel, size))


def remove_lung(revision: Revision, scan: Volume, voxel: Voxel, size: int = 0) -> Revision:
    if not revision.labels.lungs[voxel]:
        raise COVIDSegError("There is no lung here. Click inside what is falsely outlined as lung.")
    return removing(revision, Layer.LUNGS, structures.false_lung(revision, scan, voxel, size))


def switch_class(revision: Revision, scan: Volume, voxel: Voxel) -> Revision:
    """Switch all of the clicked class that is joined to the click."""
    _check_on_lesion(revision, voxel)
    lesion = revision.labels.lesion
    if lesion[voxel] == Kind.LESION.label:
        raise COVIDSegError("This lesion has no class to switch. Segment with a model that has both classes.")
    other = Kind.GROUND_GLASS if lesion[voxel] == Kind.CONSOLIDATION.label else Kind.CONSOLIDATION
    return revision.pinning(Pins.filling(patch_of_label(lesion, voxel, scan.grid.spacing), other.label))


def _check_on_lesion(revision: Revision, voxel: Voxel) -> None:
    if not revision.labels.lesion[voxel]:
        raise COVIDSegError("There is no lesion here. Click inside one.")


def _of_speck(revision: Revision, voxel: Voxel) -> Array | None:
    """All of a speck, or a nick of it for a click on its edge. None for anything larger."""
    grid, lesion = revision.draft.grid, revision.labels.lesion
    box = padded_box(box_at(voxel), _SPECK_REACH_MM / grid.spacing, grid.shape)
    clicked = tuple(side.start for side in box_within(box_at(voxel), box))
    region = connected_to(lesion[box] > 0, clicked)
    if region.sum() * grid.voxel_mm3 >= 1000 * _SPECK_CM3 or runs_out_of(region, box, grid.shape):
        return None
    across = Orientation.of(grid).order[0]
    # Any of a speck's slices will do, so its own is the measure.
    depths = ndimage.distance_transform_edt(
        np.pad(region.take(clicked[across], across), 1), np.delete(grid.spacing, across)
    )
    depth_mm = depths[tuple(np.delete(clicked, across) + 1)]
    is_own_work = revision.lesion.mask(box, grid.shape)[region].mean() > 0.5
    if depth_mm < (_CENTRE_OF_OWN_WORK if is_own_work else _CENTRE_OF_SPECK) * depths.max():
        nick = np.zeros_like(region)
        nick[padded_box(box_at(clicked), np.floor(depth_mm / grid.spacing), region.shape)] = True
        region &= nick
    return flat_indices(region, box, grid.shape)
