"""Follow the structure under a click for as far as it goes. Each step of `size` takes more of it, or less."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array, Voxel, box_at, box_within, padded_box
from ..imaging.volume import Volume
from ..masks.kinds import Layer
from .coarse_view import CoarseView
from .revision import Revision

SIZES = range(-4, 5)
"""0 is the tool's own guess. The largest removes all that is joined to the click."""
_HEALTHY_BELOW_HU = -780
AIR_BELOW_HU = -300
BONE_ABOVE_HU = 150
# Reach and step. The view widens until the structure fits in it, and coarsens so that it stays quick.
_VIEWS_MM = {Layer.LESION: ((40, 2.0), (90, 2.4), (500, 2.8)), Layer.LUNGS: ((70, 2.8), (500, 3.5))}
_DEEPEST_MM = 26
_LESIONS_DIFFER_HU = 130
_LESIONS_DIFFER_LOGIT = 0.8
_TISSUES_DIFFER_HU = 200
_LEAST_OPACITY_HU = 90
_WALL_MM = 9
_MOST_FALSE_LUNG_SHARE = 0.3


def false_lesion(revision: Revision, scan: Volume, voxel: Voxel, size: int) -> Array:
    """All that is joined to the click, up to where it is thicker, of another density, or surer."""
    tolerance = 1.4**size

    def follow(view: CoarseView) -> Array:
        piece, cell_mm = view.joined_to_click(view.of(revision.labels.lesion) > 0), view.spacing.min()
        if size == SIZES[-1]:
            return piece
        half_mm, _ = thickness_at_click(view, piece)
        near = piece & view.round_click(half_mm + 3)
        # At the pleura every voxel is dense, with its share of the chest wall.
        lungs = view.of(revision.labels.lungs) > 0
        inner = piece & view.shrunk(lungs, 2)
        hu = view.hounsfield(scan)
        smooth = view.mean_within(hu, inner)
        clicked_hu = np.median(smooth[near & inner] if (near & inner).any() else hu[near])
        unlike = inner & (np.abs(smooth - clicked_hu) > _LESIONS_DIFFER_HU * tolerance)
        logit = view.logits(revision.draft)
        clicked_logit = min(np.percentile(logit[near], 80), logit[view.click] + 0.3)
        surer = logit > clicked_logit + _LESIONS_DIFFER_LOGIT * tolerance
        # A true lesion keeps its rim, which is as faint and thin as the false part.
        kept = view.grown(view.shrunk(piece & (unlike | surer), cell_mm), cell_mm + 3)
        thicker_mm = 1.3 * half_mm + 2.5 * tolerance
        kept |= view.grown(view.shrunk(piece, thicker_mm), thicker_mm + 2)
        # What is left of that rim is a film, along which the structure must not run on round the lesion.
        solid = view.shrunk(~kept & (piece | ~lungs), cell_mm) & piece
        free = ~kept & view.grown(solid, 3 * cell_mm)
        return _mopped_up(view, view.joined_to_click(piece & (near | free)), piece, cell_mm)

    view, region = _followed(follow, scan, voxel, Layer.LESION, size)
    return view.voxels_in(region, revision.labels.lesion)


def missed_lesion(revision: Revision, scan: Volume, voxel: Voxel, size: int) -> Array:
    """The lung that is joined to the click and denser than the healthy lung round it."""
    labels = revision.labels

    def follow(view: CoarseView) -> Array:
        lungs, near = view.of(labels.lungs) > 0, view.round_click(4)
        inner = view.shrunk(lungs, view.spacing.min()) | near
        hu, free = view.mean_within(view.hounsfield(scan), inner), view.of(labels.lesion) == 0
        healthy = min(np.percentile(hu[inner & free], 35), _HEALTHY_BELOW_HU)
        contrast = max(0.35 * (np.median(hu[near]) - healthy), _LEAST_OPACITY_HU)
        dense = inner & free & (hu > healthy + contrast / 1.25**size)
        # Vessels are dense too, but thin.
        region = view.grown(view.joined_to_click((view.shrunk(dense | ~lungs, 2) & inner) | (dense & near)), 2)
        return view.joined_to_click(view.shrunk(view.grown(region, 4) | ~lungs, 4) & view.grown(region, 5) & lungs)

    view, region = _followed(follow, scan, voxel, Layer.LESION, size)
    indices = view.voxels_in(region, labels.lungs)
    return np.asarray(indices[labels.lesion.ravel()[indices] == 0])


def false_lung(revision: Revision, scan: Volume, voxel: Voxel, size: int) -> Array:
    """All that is joined to the click and of its density, up to a neck."""
    tolerance = 1.3**size

    def follow(view: CoarseView) -> Array:
        mask, hu = view.of(revision.labels.lungs) > 0, view.hounsfield(scan)
        if size == SIZES[-1]:
            return view.joined_to_click(mask)
        near = mask & view.round_click(6)
        clicked_hu = np.median(hu[near])
        spread_hu = _TISSUES_DIFFER_HU * (1 if clicked_hu < AIR_BELOW_HU else 1.5) * tolerance
        alike = near | (mask & (np.abs(hu - clicked_hu) < spread_hu))
        half_mm, _ = thickness_at_click(view, alike)
        neck_mm = min(0.4 * half_mm, 5) / tolerance
        region = view.grown(view.joined_to_click(view.shrunk(alike, neck_mm) | near), neck_mm + view.spacing.min())
        region &= alike
        if view.shows_all and region.sum() > _MOST_FALSE_LUNG_SHARE * mask.sum():
            # It has run into the lung itself, so only what sticks out of that can be meant.
            bulk_mm = half_mm + 5 * tolerance
            return view.joined_to_click(region & (near | ~view.grown(view.shrunk(mask, bulk_mm), bulk_mm + 3)))
        return _mopped_up(view, region, mask, _WALL_MM)

    view, region = _followed(follow, scan, voxel, Layer.LUNGS, size)
    return view.voxels_in(region, revision.labels.lungs)


def missing_lung(revision: Revision, scan: Volume, voxel: Voxel, size: int) -> Array:
    """The air that is joined to the click. Where there is none, the hollow in the lung's outline that it lies in."""

    def follow(view: CoarseView) -> Array:
        sides, hu, cell_mm = view.of(revision.labels.lungs), view.hounsfield(scan), view.spacing.min()
        free = sides == 0
        near, air = free & view.round_click(6), free & (hu < AIR_BELOW_HU + 40 * size)
        # Losing a cell each way keeps it out of the airways and off the lungs' own rim.
        region = view.grown(view.joined_to_click(view.shrunk(air, cell_mm) | near), cell_mm) & free
        beside = np.bincount(sides[view.grown(region, 30) & ~free], minlength=1).argmax()
        hollow_mm = max(10, (10 if np.mean(air[near]) > 0.8 else 40) + 8 * size)
        hollow = view.shrunk(view.grown(region | (~free & (sides == beside)), hollow_mm), hollow_mm)
        hollow &= free & (hu < BONE_ABOVE_HU)
        hollow = view.grown(view.shrunk(hollow | (air & view.grown(hollow, cell_mm)), cell_mm), cell_mm)
        region = view.joined_to_click(free & (region | (hollow & view.grown(region, 2 * hollow_mm))))
        return np.asarray(region | (view.grown(region, cell_mm) & air))

    view, region = _followed(follow, scan, voxel, Layer.LUNGS, size)
    return view.voxels_outside(region, revision.labels.lungs)


def is_on_rim(revision: Revision, voxel: Voxel) -> bool:
    """Whether the click is near the edge of a thick lesion, where a reader means to trim it and not to remove it."""
    view = CoarseView(revision.draft.grid, voxel, _DEEPEST_MM, 2)
    half_mm, depth_mm = thickness_at_click(view, view.of(revision.labels.lesion) > 0)
    return half_mm > 6 and depth_mm < 0.65 * half_mm


def thickness_at_click(view: CoarseView, mask: Array) -> tuple[float, float]:
    """The radius of the largest ball in `mask` that holds the click, and how deep in `mask` the click lies."""
    box = padded_box(box_at(view.click), _DEEPEST_MM / view.spacing, mask.shape)
    if mask[box].all():
        return _DEEPEST_MM, _DEEPEST_MM
    click = tuple(side.start for side in box_within(box_at(view.click), box))
    depth = ndimage.distance_transform_edt(mask[box], view.spacing)
    distance = np.linalg.norm((np.moveaxis(np.indices(depth.shape), 0, -1) - click) * view.spacing, axis=-1)
    return float(min(depth[depth >= distance].max(), _DEEPEST_MM)), float(depth[click])


def _followed(
    follow: Callable[[CoarseView], Array], scan: Volume, voxel: Voxel, layer: Layer, size: int
) -> tuple[CoarseView, Array]:
    for reach_mm, step_mm in _VIEWS_MM[layer]:
        view = CoarseView(scan.grid, voxel, reach_mm, step_mm)
        if not view.cuts_off(region := follow(view)):
            break
    if size < 0:
        # A smaller size must take less even of a structure that is all alike.
        extent_mm = np.linalg.norm((np.argwhere(region) - view.click) * view.spacing, axis=1).max()
        region &= view.round_click(extent_mm * 0.7**-size)
    return view, region


def _mopped_up(view: CoarseView, region: Array, mask: Array, mm: float) -> Array:
    """With the thin scraps of `mask` that taking it would leave beside it."""
    rest, reach_mm = mask & ~region, mm + view.spacing.min()
    scraps = rest & ~view.grown(view.shrunk(rest, mm), reach_mm)
    return np.asarray(region | (scraps & view.grown(region, reach_mm)))
