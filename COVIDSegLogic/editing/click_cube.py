"""Between a scan's voxels and the click network's cells."""

import numpy as np

from ..draft import PROBABILITY_SHIFT, logit_table
from ..interpolation import interpolated, weights_at
from ..orientation import Orientation
from ..volume import Array, Volume, Voxel, box_at, grown, relative
from .click_network import (
    CELL_MM,
    CELLS,
    CENTRE,
    DECIDED_LOGIT,
    HU_RANGE,
    ClickNetwork,
    caution,
    distances_mm,
    input_channels,
)
from .revision import Revision


class ClickCube:
    """The surroundings of a click, which adds lesion if it is on none, and else removes it."""

    def __init__(self, revision: Revision, scan: Volume, voxel: Voxel) -> None:
        self.grid = scan.grid
        self.across = Orientation.of(scan.grid).order[0]
        self._voxels_per_cell = CELL_MM / scan.grid.spacing
        self.box = grown(box_at(voxel), CENTRE * self._voxels_per_cell, scan.grid.shape)
        self.voxel = tuple(side.start for side in relative(box_at(voxel), self.box))
        self.in_mask = revision.labels.lesion[self.box] > 0
        self.pinned = revision.lesion.mask(self.box, scan.grid.shape)
        self._revision, self._hu = revision, scan.array[self.box]

    def mistaken(self, network: ClickNetwork) -> Array:
        """The voxels of `box` that the network would change as the click asks."""
        adds = not self.in_mask[self.voxel]
        logits = self._logits()
        # Unlike clip, fmax takes NaN for air.
        hu = np.fmax(self._hu, HU_RANGE[0], dtype=np.float32).clip(max=HU_RANGE[1])
        lungs, pinned = (self._cells(mask) > 0.5 for mask in (self._revision.labels.lungs[self.box] > 0, self.pinned))
        sign = 1 if adds else -1
        channels = input_channels(self._cells(hu), self._cells(logits), lungs, pinned, sign, distances_mm())
        # Shifting the draft's own logits keeps the detail that the cells are too coarse for.
        shifts = self._voxels(network.shifts(channels) - caution())
        return np.asarray((shifts > (-logits if adds else logits)) & (self.in_mask != adds))

    def _logits(self) -> Array:
        revision = self._revision
        logits = logit_table(revision.threshold).take(revision.draft.within(self.box) >> PROBABILITY_SHIFT)
        decided = self.pinned | (self.in_mask != (logits > 0))
        logits[decided] = np.where(self.in_mask[decided], DECIDED_LOGIT, -DECIDED_LOGIT)
        return np.asarray(logits)

    def _cells(self, voxels: Array) -> Array:
        weights = [
            weights_at(index + (np.arange(CELLS) - CENTRE) * step, size, step)
            for index, size, step in zip(self.voxel, voxels.shape, self._voxels_per_cell, strict=True)
        ]
        return np.moveaxis(interpolated(voxels, weights), self.across, 0)

    def _voxels(self, cells: Array) -> Array:
        weights = [
            weights_at(CENTRE + (np.arange(size) - index) / step, CELLS, 1 / step)
            for index, size, step in zip(self.voxel, self.in_mask.shape, self._voxels_per_cell, strict=True)
        ]
        return interpolated(np.moveaxis(cells, 0, self.across), weights)
