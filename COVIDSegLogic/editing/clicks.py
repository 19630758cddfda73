"""The one-click tools. Each takes a revision and returns the next."""

import numpy as np
from scipy import ndimage

from ..imaging.boxes import (
    Array,
    Box,
    Voxel,
    bounding_box,
    box_at,
    box_from_within,
    box_shape,
    box_within,
    overlap,
    padded_box,
)
from ..imaging.interpolation import resized
from ..imaging.orientation import Orientation
from ..imaging.volume import Volume
from ..masks.draft import pattern_of, probability_of
from ..masks.kinds import Kind
from ..support.errors import COVIDSegError
from .click_features import Neighbourhood, connected_to
from .click_network import ClickNetwork, load_click_network
from .pins import Pins, flat_indices
from .revision import Revision

_SMALLEST_CHANGE_MM = 2.0
_SPECK_CM3 = 1.0
# How deep in a lesion a click must be to remove it whole, as a share of the deepest that it could be.
_CENTRE_OF_LESION = 0.5
_CENTRE_OF_SPECK = 0.35
_CENTRE_OF_OWN_WORK = 0.8
_CENTRE_HEIGHT = 0.6
_AS_SURE_WITHIN = 0.02
_HALO_MM = 4
_CONSOLIDATION_ABOVE_HU = -200


def add_lesion(revision: Revision, scan: Volume, voxel: Voxel, network: ClickNetwork | None = None) -> Revision:
    if revision.labels.lesion[voxel]:
        raise COVIDSegError("There is a lesion here already. Click where one was missed.")
    region, box = _mistaken(Neighbourhood(revision, scan, voxel), scan, network)
    packed = revision.draft.within(box)
    kinds = np.full(region.shape, Kind.LESION.label, np.uint8)
    if revision.draft.has_classes:
        # Outside the lungs that it found, the model's opinion of the class means nothing.
        dense = ndimage.uniform_filter(scan.array[box].astype(np.float32), (1, 5, 5)) > _CONSOLIDATION_ABOVE_HU
        by_density = np.where(dense, Kind.CONSOLIDATION.label, Kind.GROUND_GLASS.label)
        kinds = np.where(revision.labels.lungs[box] * packed > 0, pattern_of(packed), by_density).astype(np.uint8)
    return revision.pinning(Pins(flat_indices(region, box, scan.grid.shape), kinds[region]))


def remove_lesion(revision: Revision, scan: Volume, voxel: Voxel, network: ClickNetwork | None = None) -> Revision:
    """A click in the centre of a lesion that stands alone removes it whole. Elsewhere it removes the false part."""
    _check_on_lesion(revision, voxel)
    near = Neighbourhood(revision, scan, voxel)
    region, box = _removed_by_rule(revision, near) or _mistaken(near, scan, network)
    indices = flat_indices(region, box, scan.grid.shape)
    return revision.pinning(Pins(indices, np.zeros(len(indices), np.uint8)))


def switch_class(revision: Revision, scan: Volume, voxel: Voxel) -> Revision:
    """Switch all of the clicked class that is joined to the click."""
    _check_on_lesion(revision, voxel)
    lesion = revision.labels.lesion
    if lesion[voxel] == Kind.LESION.label:
        raise COVIDSegError("This lesion has no class to switch. Segment with a model that has both classes.")
    box = bounding_box(lesion)
    assert box is not None
    clicked = tuple(side.start for side in box_within(box_at(voxel), box))
    indices = flat_indices(connected_to(lesion[box] == lesion[voxel], clicked), box, lesion.shape)
    other = Kind.GROUND_GLASS if lesion[voxel] == Kind.CONSOLIDATION.label else Kind.CONSOLIDATION
    return revision.pinning(Pins(indices, np.full(len(indices), other.label, np.uint8)))


def _check_on_lesion(revision: Revision, voxel: Voxel) -> None:
    if not revision.labels.lesion[voxel]:
        raise COVIDSegError("There is no lesion here. Click inside one.")


def _mistaken(near: Neighbourhood, scan: Volume, network: ClickNetwork | None) -> tuple[Array, Box]:
    logits = (network or load_click_network()).logits(near.features(), near.adds)
    chances = np.zeros(near.shape, np.float32)
    chances[near.candidates] = 1 / (1 + np.exp(-logits.clip(-20, 20)))
    # Averaging with voxels that were no candidates would leave a rim of the mistake behind.
    shape = box_shape(near.box)
    region = resized(chances, shape) > 0.5 * np.maximum(resized(near.candidates, shape), 0.01)
    return _with_nick(region, near, _SMALLEST_CHANGE_MM / scan.grid.spacing)


def _with_nick(region: Array, near: Neighbourhood, reach: Array) -> tuple[Array, Box]:
    """Whatever else a click does, it changes the voxels under it."""
    region[padded_box(box_at(near.voxel), np.floor(reach), region.shape)] = True
    return _trimmed(connected_to(region & near.changeable, near.voxel), near.box)


def _trimmed(region: Array, box: Box) -> tuple[Array, Box]:
    filled = bounding_box(region)
    assert filled is not None
    return region[filled], box_from_within(filled, box)


def _removed_by_rule(revision: Revision, near: Neighbourhood) -> tuple[Array, Box] | None:
    """Of a lesion that is all in reach: the whole for a click in its centre, or a nick for one on a speck's edge."""
    grid = revision.draft.grid
    region, box = _trimmed(connected_to(near.changeable, near.voxel), near.box)
    with_rim = padded_box(box, 1, grid.shape)
    if overlap(with_rim, near.box) != with_rim:
        return None
    clicked = np.add(near.voxel, [side.start for side in box_within(near.box, box)])
    across = Orientation.of(grid).order[0]
    planes, spacing = np.moveaxis(region, across, 0), np.delete(grid.spacing, across)
    widest = planes[planes.sum(axis=(1, 2)).argmax()]
    own, most = (ndimage.distance_transform_edt(np.pad(one, 1), spacing) for one in (planes[clicked[across]], widest))
    depth_mm = own[tuple(np.delete(clicked, across) + 1)]
    is_own_work = revision.lesion.mask(box, grid.shape)[region].mean() > 0.5
    if region.sum() * grid.voxel_mm3 < 1000 * _SPECK_CM3:
        # Any of a speck's slices will do, so its own is the measure.
        if depth_mm >= (_CENTRE_OF_OWN_WORK if is_own_work else _CENTRE_OF_SPECK) * own.max():
            return _with_halo(revision, region, box)
        return _with_nick(np.zeros_like(near.changeable), near, depth_mm / grid.spacing)
    probability = probability_of(revision.draft.within(box))
    in_centre = (
        depth_mm >= (_CENTRE_OF_OWN_WORK if is_own_work else _CENTRE_OF_LESION) * most.max()
        and abs(clicked[across] - (len(planes) - 1) / 2) <= _CENTRE_HEIGHT / 2 * len(planes)
        # A click where the model is less sure than of the rest is a click on the false part of a true lesion.
        and probability[tuple(clicked)] >= np.median(probability[region]) - _AS_SURE_WITHIN
    )
    return _with_halo(revision, region, box) if in_centre else None


def _with_halo(revision: Revision, region: Array, box: Box) -> tuple[Array, Box]:
    """Also decide the empty margin, or a higher sensitivity would draw a ring where the lesion was."""
    grid = revision.labels.grid
    margin = np.ceil(_HALO_MM / grid.spacing).astype(int)
    outer = padded_box(box, margin, grid.shape)
    removed = np.zeros(box_shape(outer), bool)
    removed[box_within(box, outer)] = region
    return removed | (ndimage.maximum_filter(removed, 2 * margin + 1) & (revision.labels.lesion[outer] == 0)), outer
