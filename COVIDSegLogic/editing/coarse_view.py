"""The scan round a click at a few millimetres' step, where shapes can be worked on in milliseconds."""

import numpy as np

from ..imaging.boxes import Array, Box, Voxel, bounding_box, box_at, box_within, copied_into_box, full_box, padded_box
from ..imaging.flat import NO_VOXELS, flat_indices
from ..imaging.hounsfield import AIR_HU
from ..imaging.volume import Grid, Volume
from ..masks.draft import Draft, logit_of
from .growing import grown
from .joined import connected_to, runs_out_of
from .outline import Outline

_DENSEST_HU = 200


class CoarseView:
    """Its cells are voxels of the scan, and the clicked voxel is one of them."""

    def __init__(self, grid: Grid, voxel: Voxel, reach_mm: float, step_mm: float) -> None:
        self._grid = grid
        self._steps = np.maximum(1, np.rint(step_mm / grid.spacing)).astype(int)
        self.spacing = self._steps * grid.spacing
        reach = padded_box(box_at(voxel), reach_mm / grid.spacing, grid.shape)
        self.click = tuple(int((at - side.start) // n) for at, side, n in zip(voxel, reach, self._steps, strict=True))
        self._first = np.array(voxel) - self._steps * self.click
        self._cells = tuple(map(slice, self._first, [side.stop for side in reach], self._steps))
        self.shape = tuple(len(range(side.start, side.stop, side.step)) for side in self._cells)
        self._reach = reach

    @property
    def shows_all(self) -> bool:
        return self._reach == full_box(self._grid.shape)

    def within(self, outline: Outline) -> Array:
        return outline.prism(self._first, self._steps, self.shape)

    def of(self, array: Array) -> Array:
        return np.ascontiguousarray(array[self._cells])

    def of_part(self, array: Array, box: Box) -> Array:
        """For an array that fills only `box`. Zero beyond it."""
        starts = np.array([side.start for side in box])
        first_cell = -((self._first - starts) // self._steps)
        sample = array[tuple(map(slice, self._first + first_cell * self._steps - starts, [None] * 3, self._steps))]
        return copied_into_box(sample, tuple(map(slice, first_cell, first_cell + sample.shape)), full_box(self.shape))

    def hounsfield(self, scan: Volume) -> Array:
        return np.asarray(np.nan_to_num(self.of(scan.array), nan=AIR_HU).clip(AIR_HU, _DENSEST_HU), np.float32)

    def logits(self, draft: Draft) -> Array:
        return logit_of(self.of_part(draft.packed, draft.box))

    def cuts_off(self, region: Array) -> bool:
        """Whether the region runs on beyond this view."""
        return runs_out_of(region, self._reach, self._grid.shape)

    def grown(self, mask: Array, mm: float) -> Array:
        return grown(mask, np.floor(mm / self.spacing + 0.5))

    def shrunk(self, mask: Array, mm: float) -> Array:
        return ~self.grown(~mask, mm)

    def mean_within(self, values: Array, mask: Array) -> Array:
        """Over each cell's neighbours in `mask`, so that what lies beside the mask does not colour its rim."""
        sums = [values * mask, mask.astype(np.float32)]
        for axis in np.flatnonzero(self.spacing < 2 * self.spacing.min()):
            for total in sums:
                target, origin = np.moveaxis(total, axis, 0), np.moveaxis(total.copy(), axis, 0)
                target[1:] += origin[:-1]
                target[:-1] += origin[1:]
        return np.asarray(sums[0] / np.maximum(sums[1], 1))

    def round_click(self, mm: float) -> Array:
        axes = np.ogrid[tuple(map(slice, self.shape))]
        first, second, third = (
            ((axis - at) * step).astype(np.float32) ** 2
            for axis, at, step in zip(axes, self.click, self.spacing, strict=True)
        )
        return np.asarray(np.sqrt(first + second + third) <= mm)

    def joined_to_click(self, mask: Array) -> Array:
        return connected_to(mask, self.click)

    def voxels_in(self, region: Array, layer: Array) -> Array:
        """The flat indices of the region's voxels that have a label in this layer of the scan."""
        return self._voxels(region, layer, labelled=True)

    def voxels_outside(self, region: Array, layer: Array) -> Array:
        return self._voxels(region, layer, labelled=False)

    def _voxels(self, region: Array, layer: Array, *, labelled: bool) -> Array:
        # The cells beside the region may hold some of its voxels, although their own are of the other kind.
        region = region | (self.grown(region, 2 * self.spacing.min()) & ((self.of(layer) > 0) != labelled))
        if (cells := bounding_box(region)) is None:
            return NO_VOXELS
        corner = self._first - self._steps // 2
        whole = tuple(
            slice(int(at + side.start * n), int(at + side.stop * n))
            for at, side, n in zip(corner, cells, self._steps, strict=True)
        )
        fine = region[cells]
        for axis in (2, 1, 0):
            fine = fine.repeat(self._steps[axis], axis)
        box = padded_box(whole, 0, self._grid.shape)
        fine = fine[box_within(box, whole)]
        return flat_indices(fine & (layer[box] > 0 if labelled else layer[box] == 0), box, self._grid.shape)
