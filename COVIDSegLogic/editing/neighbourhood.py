"""A cube of cells round a click or a loop, as the click network sees it."""

from __future__ import annotations

import numpy as np

from ..imaging.boxes import Array, Box, Voxel, full_box
from ..imaging.hounsfield import AIR_HU
from ..imaging.orientation import Orientation
from ..imaging.volume import Grid, Volume
from ..masks.draft import Draft, logit_of
from .outline import Outline
from .revision import Revision

CELLS = 32
FEATURES = 13
NEAR_STEP_MM = 2.0
WIDE_STEP_MM = 3.5
MIDDLE = (slice(CELLS // 2 - 1, CELLS // 2 + 1),) * 3
"""The eight cells that meet at the click."""
_FINEST_LOOP_STEP_MM = 1.6
_ROUND_LOOP_MM = 20
_DENSEST_HU = 200
# Vessels would drown a faint opacity at their own density.
_GROUND_GLASS_UP_TO_HU = -500


class Neighbourhood:
    """Each cell is the mean of eight samples. The cube stands upright, or with a loop's slice across its first axis."""

    def __init__(self, grid: Grid, voxel: Voxel, step_mm: float, outline: Outline | None = None) -> None:
        self._grid, self._voxel, self._step_mm, self._outline = grid, voxel, step_mm, outline
        offsets_mm = (np.arange(2 * CELLS) - CELLS + 0.5) * step_mm / 2
        self._places = [at + offsets_mm / step for at, step in zip(voxel, grid.spacing, strict=True)]
        self._orientation = Orientation.of(grid).led_by(outline.axis) if outline else Orientation.of(grid)

    @classmethod
    def of_loop(cls, grid: Grid, outline: Outline) -> Neighbourhood:
        step_mm = max(_FINEST_LOOP_STEP_MM, (2 * outline.radius_mm + _ROUND_LOOP_MM) / CELLS)
        return cls(grid, outline.middle, step_mm, outline)

    def share_of(self, layer: Array) -> Array:
        """How much of each cell has a label."""
        return self._cells(self._sampled(layer) > 0)

    def logits_of(self, draft: Draft) -> Array:
        return self._cells(logit_of(self._sampled(draft.packed, draft.box)))

    def features(self, revision: Revision, scan: Volume, *, adds: bool) -> Array:
        """FEATURES values for each cell, each of about unit size."""
        samples_hu = np.nan_to_num(self._sampled(scan.array, beyond=AIR_HU).astype(np.float32), nan=AIR_HU)
        hu, faint_hu = (self._cells(samples_hu.clip(AIR_HU, most)) for most in (_DENSEST_HU, _GROUND_GLASS_UP_TO_HU))
        logit = self.logits_of(revision.draft)
        offsets_mm = (np.arange(CELLS, dtype=np.float32) - (CELLS - 1) / 2) * self._step_mm
        if self._outline:
            prism = self._cells(self._prism(self._outline))
            radius_mm = np.sqrt(prism[0].sum()) * self._step_mm / 2 + 1
            guides = [0, 0, 0, 0, 2 * prism - 1, (1 - np.abs(offsets_mm) / radius_mm).clip(-2)[:, None, None]]
        else:
            far_mm = np.sqrt(offsets_mm[:, None, None] ** 2 + offsets_mm[:, None] ** 2 + offsets_mm**2)
            unlike_click = (faint_hu - faint_hu[MIDDLE].mean()) / 120, (logit - logit[MIDDLE].mean()) / 2
            guides = [*unlike_click, 3 * np.exp(-far_mm / 6), far_mm / 30 - 1, 0, 0]
        features = [
            (hu + 600) / 400,
            (faint_hu + 750) / 120,
            logit / 3 + 1,
            2 * self.share_of(revision.labels.lungs) - 1,
            2 * self.share_of(revision.labels.lesion),
            *guides,
            1 if adds else -1,
            2 * np.log(self._step_mm / 2.5),
        ]
        return np.stack(np.broadcast_arrays(*features), axis=-1, dtype=np.float32, casting="unsafe")

    def interpolated(self, values: Array, cells: Array) -> tuple[Array, Box]:
        """The cells' `values` at the scan's voxels, within a box round the cells in a mask."""
        values, cells = map(self._orientation.turn_array_back, (values, cells))
        box, weights = [], []
        for axis, (at, step, size) in enumerate(zip(self._voxel, self._grid.spacing, self._grid.shape, strict=True)):
            first, last = np.flatnonzero(np.moveaxis(cells, axis, 0).any(axis=(1, 2)))[[0, -1]]
            places = (np.arange(size) - at) * step / self._step_mm + (CELLS - 1) / 2
            within = np.flatnonzero((places >= max(first - 1, 0)) & (places <= min(last + 1, CELLS - 1)))
            box.append(slice(int(within.min(initial=at)), int(within.max(initial=at)) + 1))
            weights.append(np.maximum(0, 1 - np.abs(places[box[-1], None] - np.arange(CELLS)), dtype=np.float32))
        slices, rows, columns = weights
        return np.tensordot(slices, rows @ (values @ columns.T), 1), tuple(box)

    def _sampled(self, array: Array, box: Box | None = None, beyond: float = 0) -> Array:
        """`array` fills `box`, or else the scan."""
        sides = zip(self._places, box or full_box(array.shape), strict=True)
        lines = [np.rint(places).astype(int) - side.start for places, side in sides]
        slices, rows, columns = nearest = [
            line.clip(0, size - 1) for line, size in zip(lines, array.shape, strict=True)
        ]
        # An axis at a time is several times as quick as all at once.
        samples = array[slices, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        samples = samples.take(rows - rows[0], 1).take(columns - columns[0], 2)
        samples = samples.astype(np.result_type(samples, np.min_scalar_type(beyond)), copy=False)
        for axis in range(3):
            np.moveaxis(samples, axis, 0)[nearest[axis] != lines[axis]] = beyond
        return np.asarray(samples)

    def _prism(self, outline: Outline) -> Array:
        first, second = np.array(self._places)[:, :2].T
        return outline.prism(first, second - first, (2 * CELLS,) * 3)

    def _cells(self, samples: Array) -> Array:
        sums = np.add(samples[::2], samples[1::2], dtype=np.float32)
        sums = sums[:, ::2] + sums[:, 1::2]
        return self._orientation.turn_array((sums[:, :, ::2] + sums[:, :, 1::2]) / 8)
