"""The one-click tools. Each takes a revision and returns the next. `size` is one of `structures.SIZES`."""

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array, Box, Voxel, bounding_box, box_at, box_from_within, box_shape, box_within, padded_box
from ..imaging.flat import box_of, flat_indices, union
from ..imaging.interpolation import resized
from ..imaging.orientation import Orientation
from ..imaging.volume import Volume
from ..masks.kinds import Kind, Layer
from ..support.errors import COVIDSegError
from . import structures
from .changes import adding, removing, with_halo
from .click_features import REACH_MM, Neighbourhood
from .click_network import ClickNetwork, load_click_network
from .joined import connected_to, patch_of_label, runs_out_of
from .pins import Pins
from .revision import Revision

_SMALLEST_CHANGE_MM = 2.0
_SPECK_CM3 = 1.0
# How deep in a speck a click must be to remove it whole, as a share of the deepest that it could be.
_CENTRE_OF_SPECK = 0.35
_CENTRE_OF_OWN_WORK = 0.8
_SPECK_REACH_MM = 14
_FIRST_REACH_MM = 30
_WIDE_STEP_MM = 3
_GROWTH_PER_SIZE = 2
_FLOOD_RATIO = 5


def add_lesion(
    revision: Revision, scan: Volume, voxel: Voxel, size: int = 0, network: ClickNetwork | None = None
) -> Revision:
    if revision.labels.lesion[voxel]:
        raise COVIDSegError("There is a lesion here already. Click where one was missed.")
    is_suspected = structures.is_suspected(revision, voxel)
    first_size = min(size, 0) if is_suspected else size
    indices = guess = _mistaken(revision, scan, voxel, first_size, network)
    if first_size > 1 or (first_size >= 0 and _reach_mm(guess, scan, voxel) > 0.8 * REACH_MM):
        # It goes on beyond what the network sees. A faint lesion has too little contrast to stop a flood.
        dense = structures.missed_lesion(revision, scan, voxel, max(0, first_size - 2))
        if not is_suspected or len(dense) < _FLOOD_RATIO * len(guess):
            indices = union(indices, dense)
    if is_suspected and size > 0:
        cm3 = max(len(guess) * scan.grid.voxel_mm3 / 1000, _SPECK_CM3) * _GROWTH_PER_SIZE**size
        indices = union(indices, structures.faint_lesion(revision, scan, voxel, cm3))
    return adding(revision, scan, Layer.LESION, indices)


def remove_lesion(
    revision: Revision, scan: Volume, voxel: Voxel, size: int = 0, network: ClickNetwork | None = None
) -> Revision:
    """The whole false structure. A click on the rim of a thick lesion only trims it."""
    _check_on_lesion(revision, voxel)
    indices = _of_speck(revision, voxel) if size <= 0 else None
    if indices is None and size <= 0 and structures.is_on_rim(revision, voxel):
        indices = _mistaken(revision, scan, voxel, size, network)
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


def _mistaken(revision: Revision, scan: Volume, voxel: Voxel, size: int, network: ClickNetwork | None) -> Array:
    """The voxels near the click that the network finds to share its mistake."""
    # Trims and most missed lesions are small, and a small neighbourhood is several times as quick.
    near = Neighbourhood(revision, scan, voxel, _FIRST_REACH_MM)
    indices = _mistaken_in(near, scan, size, network)
    if not near.adds or _reach_mm(indices, scan, voxel) < 0.6 * _FIRST_REACH_MM:
        return indices
    return _mistaken_in(Neighbourhood(revision, scan, voxel, step_mm=_WIDE_STEP_MM), scan, size, network)


def _mistaken_in(near: Neighbourhood, scan: Volume, size: int, network: ClickNetwork | None) -> Array:
    logits = (network or load_click_network()).logits(near.features(), near.adds) + 0.7 * size
    chances = np.zeros(near.shape, np.float32)
    # Averaging with voxels that were no candidates would leave a rim of the mistake behind, so they count as neither.
    chances[near.candidates] = 1 / (1 + np.exp(-logits.clip(-20, 20))) - 0.5
    region = resized(chances, box_shape(near.box)) > 0.005
    # Whatever else a click does, it changes the voxels under it.
    region[padded_box(box_at(near.voxel), np.floor(_SMALLEST_CHANGE_MM / scan.grid.spacing), region.shape)] = True
    region &= near.changeable
    return _joined_within(region, near.voxel, near.box, scan.grid.shape)


def _joined_within(mask: Array, voxel: Voxel, box: Box, shape: tuple[int, ...]) -> Array:
    """`mask` fills `box`, and `voxel` is one of its own."""
    filled = bounding_box(mask)
    assert filled is not None
    seed = tuple(side.start for side in box_within(box_at(voxel), filled))
    return flat_indices(connected_to(mask[filled], seed), box_from_within(filled, box), shape)


def _reach_mm(indices: Array, scan: Volume, voxel: Voxel) -> float:
    sides = zip(box_of(indices, scan.grid.shape), voxel, scan.grid.spacing, strict=True)
    return float(max(max(at - side.start, side.stop - 1 - at) * step for side, at, step in sides))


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
