"""Add or remove within a rough loop on one slice, and follow what it holds through the slices beside it."""

import numpy as np
from scipy import ndimage

from ..imaging.boxes import Array
from ..imaging.volume import Volume
from ..masks.kinds import Layer
from ..support.errors import COVIDSegError
from .changes import adding, removing, with_halo
from .coarse_view import CoarseView
from .mistakes import missed_in
from .outline import Outline
from .revision import Revision
from .structures import AIR_BELOW_HU, BONE_ABOVE_HU

_CELLS_ACROSS = 90
_FINEST_MM = 1.4
_MARGIN_MM = 12
_WAIST_MM2 = 100


class Loop:
    def __init__(self, scan: Volume, points: Array) -> None:
        outline = Outline(scan.grid, points)
        self._axis, self._radius_mm = outline.axis, outline.radius_mm
        reach_mm = outline.radius_mm + _MARGIN_MM
        self.view = CoarseView(scan.grid, outline.middle, reach_mm, max(_FINEST_MM, 2 * reach_mm / _CELLS_ACROSS))
        self.prism = self.view.within(outline)

    def on_own_slice(self, cells: Array) -> Array:
        return cells.take(self.view.click[self._axis], self._axis)

    def carried(self, candidates: Array) -> Array:
        """Those in the loop, and on each further slice those that join them, for half the loop's length each way."""
        planes = np.moveaxis(candidates & self.prism, self._axis, 0)
        region, start = np.zeros_like(planes), self.view.click[self._axis]
        region[start] = planes[start]
        slack = _WAIST_MM2 / np.delete(self.view.spacing, self._axis).prod()
        reach = max(1, round(self._radius_mm / self.view.spacing[self._axis]))
        for direction in (-1, 1):
            narrowest = first = region[start].sum()
            for index in range(start + direction, start + direction * (reach + 1), direction):
                if not 0 <= index < len(planes):
                    break
                pieces, _ = ndimage.label(planes[index])
                joined = np.isin(pieces, pieces[region[index - direction] & planes[index]])
                # What swells again after a waist is another structure.
                if narrowest < first / 2 and joined.sum() > 2 * narrowest + slack:
                    break
                region[index], narrowest = joined, min(narrowest, joined.sum())
        return np.moveaxis(region, 0, self._axis)


def remove_in_loop(revision: Revision, scan: Volume, layer: Layer, points: Array) -> Revision:
    loop, drawn = Loop(scan, points), revision.labels.layer(layer)
    indices = _found(loop.view.voxels_in(loop.carried(loop.view.of(drawn) > 0), drawn))
    return removing(revision, layer, with_halo(revision, indices) if layer == Layer.LESION else indices)


def add_in_loop(revision: Revision, scan: Volume, layer: Layer, points: Array) -> Revision:
    """Lung is the loop's air, or with little air all but bone."""
    if layer == Layer.LESION:
        return adding(revision, scan, layer, _found(missed_in(revision, scan, Outline(scan.grid, points))))
    loop, lungs = Loop(scan, points), revision.labels.lungs
    view = loop.view
    free, hu = view.of(lungs) == 0, view.hounsfield(scan)
    is_aerated = np.mean(loop.on_own_slice(hu)[_found(loop.on_own_slice(loop.prism & free))] < AIR_BELOW_HU) > 0.4
    lung_like = view.shrunk(view.grown(hu < AIR_BELOW_HU, 3), 3) if is_aerated else hu < BONE_ABOVE_HU
    return adding(revision, scan, layer, _found(view.voxels_outside(loop.carried(lung_like & free), lungs)))


def _found(voxels: Array) -> Array:
    """A mask or flat indices, unless there are none."""
    if not voxels.any():
        raise COVIDSegError("That loop holds nothing to change. Draw it more closely, or use the brush.")
    return voxels
