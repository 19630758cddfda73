"""Move a fissure that was estimated from the lungs' shape onto the one that the CT shows, where it shows one.

The CT is sampled in a slab that follows the estimate, as (along, across, depth). A fissure is a thin bright sheet in
that slab, with no vessels near it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array
from ..imaging.hounsfield import AIR_HU

THICKEST_SLICE_MM = 2.6
_CELL_MM, _DEPTH_MM, _REACH_MM = 2.0, 1.0, 20
_FEWEST_VOXELS = 100
_FLANK_DEPTHS = 2
_AERATED_BELOW_HU = -600
_VESSEL_OVER_LUNG_HU = 120
_PLAIN_FISSURE_HU = 25
_COST_OF_A_STEP = 0.25
_STEEPEST_DEPTHS = 4
_LEAST_EVIDENCE, _LEAST_SMOOTH_SHARE = 0.5, 0.75
_JUDGED_OVER_MM, _CARRIED_MM = 6, 12


@dataclass(frozen=True)
class Field:
    """Values on a grid with the axes of the upright scan. Places are in millimetres from that scan's corner."""

    values: Array
    corner_mm: Array
    spacing: Array

    def at(self, places: Array, order: int = 1) -> Array:
        indices = np.moveaxis((places - self.corner_mm) / self.spacing - 0.5, -1, 0)
        return np.asarray(ndimage.map_coordinates(self.values, indices, np.float32, order, mode="nearest"))

    def places_of(self, mask: Array) -> Array:
        return np.asarray((np.argwhere(mask) + 0.5) * self.spacing + self.corner_mm)


class Surface:
    """Smooth heights over the plane that fits some points best."""

    def __init__(self, points: Array) -> None:
        centre = points.mean(axis=0)
        self._axes = np.linalg.svd(points - centre, full_matrices=False).Vh
        in_plane = (points - centre) @ self._axes[:2].T
        self._corner = centre + (in_plane.min(axis=0) - _REACH_MM / 2) @ self._axes[:2]
        counts, sums = np.zeros((2, *((np.ptp(in_plane, axis=0) + _REACH_MM) / _CELL_MM).astype(int)))
        cells = tuple(np.rint(self.cells_of(points)).astype(int))
        np.add.at(counts, cells, 1)
        np.add.at(sums, cells, (points - centre) @ self._axes[2])
        # The faint wide blur carries the heights on beyond the points.
        sums, counts = (_blurred(one, 6) + _blurred(one, 30) / 100 for one in (sums, counts))
        self._heights = sums / np.maximum(counts, 1e-12)

    def cells_of(self, places: Array) -> Array:
        return np.asarray(self._axes[:2] @ (places - self._corner).T / _CELL_MM)

    def places(self, depths_mm: Array) -> Array:
        """For each cell, the places at these distances from the surface."""
        plane = self._corner + np.moveaxis(np.indices(self._heights.shape), 0, -1) * _CELL_MM @ self._axes[:2]
        return np.asarray(plane[:, :, None] + (self._heights[:, :, None] + depths_mm)[..., None] * self._axes[2])


def moved_onto_fissure(logit: Field, lung: Array, hu: Field) -> Array:
    """`logit` is zero on the estimate, and `lung` is the part of its grid that the fissure divides."""
    sides = (lung & (logit.values > 0), lung & (logit.values <= 0))
    points = logit.places_of(ndimage.binary_dilation(sides[0]) & ndimage.binary_dilation(sides[1]) & lung)
    if len(points) < _FEWEST_VOXELS:
        return logit.values
    surface = Surface(points)
    depths_mm = np.arange(-_REACH_MM, _REACH_MM + _DEPTH_MM, _DEPTH_MM)
    slab = surface.places(depths_mm)
    evidence = _evidence(np.nan_to_num(hu.at(slab), nan=AIR_HU))
    evidence *= Field(lung, logit.corner_mm, logit.spacing).at(slab, order=0)
    depths = _best_depths(evidence)
    is_seen = _is_seen(evidence, depths)
    errors = logit.at(surface.places(depths_mm[depths, None])[:, :, 0]) * is_seen
    # Where the fissure is not seen, the correction beside it fades out.
    errors, weights = (_blurred(one, 3) + _blurred(one, _CARRIED_MM) / 10 for one in (errors, is_seen))
    moved = logit.values.copy()
    near = ndimage.maximum_filter(lung, 3)
    moved[near] -= ndimage.map_coordinates(errors / (weights + 0.005), surface.cells_of(logit.places_of(near)), order=1)
    return np.where(_islands(moved > 0, lung), logit.values, moved)


def _islands(is_positive: Array, lung: Array) -> Array:
    """Each side of a fissure is one piece."""
    islands = np.zeros_like(lung)
    for side in (lung & is_positive, lung & ~is_positive):
        pieces, _ = ndimage.label(side)
        islands |= side & (pieces != np.bincount(pieces[side], minlength=1).argmax())
    return islands


def _evidence(hu: Array) -> Array:
    """About 0 at a vessel or in disease, 0.5 in lung without vessels, and up to 1.5 on a bright sheet there."""
    aerated = hu[hu < _AERATED_BELOW_HU]
    vessel_hu = (np.median(aerated) if len(aerated) else _AERATED_BELOW_HU) + _VESSEL_OVER_LUNG_HU
    smooth = ndimage.gaussian_filter(np.minimum(hu, vessel_hu), (0.9, 0.9, 0.5), truncate=2)
    flanks = np.maximum(np.roll(smooth, _FLANK_DEPTHS, 2), np.roll(smooth, -_FLANK_DEPTHS, 2))
    vessels = ndimage.gaussian_filter((hu > vessel_hu).astype(np.float32), (1.1, 1.1, 2.4), truncate=2.5)
    sheet = ((smooth - flanks) / _PLAIN_FISSURE_HU).clip(-0.3, 1) * (1 - 3 * vessels).clip(0)
    return np.asarray(sheet + (0.5 - 5 * vessels).clip(0))


def _best_depths(evidence: Array) -> Array:
    """Semi-global matching: each cell takes the depth with the most evidence on smooth paths from the four sides."""
    total = np.zeros_like(evidence)
    for source, target in ((evidence, total), (evidence.swapaxes(0, 1), total.swapaxes(0, 1))):
        for direction in (1, -1):
            best = np.zeros_like(source[0])
            for row, sums in zip(source[::direction], target[::direction], strict=True):
                best = row + np.maximum(best, ndimage.maximum_filter1d(best, 3, axis=1) - _COST_OF_A_STEP)
                sums[:] += best
    return np.asarray(total.argmax(axis=2))


def _is_seen(evidence: Array, depths: Array) -> Array:
    """Noise has bright paths too, but those of neighbouring cells do not agree on a depth."""
    is_smooth = ndimage.morphological_gradient(depths, 3) <= _STEEPEST_DEPTHS
    on_sheet = np.take_along_axis(evidence, depths[..., None], 2)[..., 0]
    is_bright = _blurred(on_sheet, _JUDGED_OVER_MM) > _LEAST_EVIDENCE
    return np.asarray(is_smooth & is_bright & (_blurred(is_smooth, _JUDGED_OVER_MM) > _LEAST_SMOOTH_SHARE))


def _blurred(cells: Array, deviation_mm: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(cells.astype(np.float32), deviation_mm / _CELL_MM))
