"""Divide the lungs three ways."""

import math

import numpy as np

from ..imaging.boxes import Array
from ..support.threads import by_slice
from .chest import Chest

PERIPHERY_MM = 20
ZONES = ("lower", "middle", "upper")
DEPTHS = ("central", "peripheral")
HALVES = ("front", "back")
DEFINITIONS = (
    "Upper, middle and lower are equal thirds of the lungs' height. "
    f"Peripheral is within {PERIPHERY_MM} mm of the convex outline round both lungs in each axial slice. "
    "Front and back meet at the coronal plane through the lungs' centre of mass."
)
_STEP_MM = 2.0
_ROUNDING_MM = 1e-6


class Divisions:
    """Each voxel has one code, which stands for its part in every way of dividing the lungs."""

    def __init__(self, ways: list[tuple[str, ...]], codes: Array) -> None:
        self.ways, self.codes = ways, codes
        self.count = math.prod(map(len, ways))

    def by_name(self, by_code: Array) -> list[dict[str, Array]]:
        """For each way, the sums of these rows over the codes of each of its parts."""
        table = by_code.reshape(*map(len, self.ways), -1)
        axes = set(range(len(self.ways)))
        return [dict(zip(names, table.sum(tuple(axes - {axis})), strict=True)) for axis, names in enumerate(self.ways)]


def divisions(chest: Chest, partial: bool) -> Divisions:
    """Lungs that are cut off have no zones."""
    grid = chest.grid
    steps = np.maximum(1, np.rint(_STEP_MM / grid.spacing[1:])).astype(int)
    coarse = chest.lungs[:, :: steps[0], :: steps[1]] > 0
    if not coarse.any():
        return Divisions([], np.zeros(grid.shape, np.uint8))
    slices, rows, columns = np.ogrid[tuple(map(slice, coarse.shape))]
    # The LPS axis that the rows run along is posterior, unless the header has the patient lying otherwise.
    along_rows = np.abs(grid.affine[:2, 1]).argmax()
    axes = (np.sign(grid.affine[along_rows, 1]) * grid.affine[along_rows, :3], grid.affine[2, :3])
    back, up = (slices * x + rows * steps[0] * y + columns * steps[1] * z for x, y, z in axes)
    found: dict[tuple[str, ...], Array] = {}
    if not partial:
        low, high = up[coarse].min() - grid.spacing[0] / 2, up[coarse].max() + grid.spacing[0] / 2
        found[ZONES] = np.clip(3 * (up - low) / (high - low), 0, 2)
    found[DEPTHS] = np.stack(by_slice(lambda index: _periphery(coarse[index], steps * grid.spacing[1:]), len(coarse)))
    found[HALVES] = back > back[coarse].mean()
    codes = np.zeros(coarse.shape, np.uint8)
    for names, parts in found.items():
        codes = codes * len(names) + parts.astype(np.uint8)
    _, height, width = grid.shape
    return Divisions(list(found), codes.repeat(steps[1], 2).repeat(steps[0], 1)[:, :height, :width])


def _periphery(lungs: Array, spacing: Array) -> Array:
    from scipy import spatial

    rows = np.flatnonzero(lungs.any(axis=1))
    first, last = lungs[rows].argmax(axis=1), lungs.shape[1] - 1 - lungs[rows, ::-1].argmax(axis=1)
    if len(rows) < 2:
        return np.ones(lungs.shape, bool)
    ends = np.column_stack([np.tile(rows, 2), np.concatenate([first - 0.5, last + 0.5])]) * spacing
    to_down, to_across, offsets = spatial.ConvexHull(ends).equations.T[:, :, None]
    down, across = (np.arange(size) * step for size, step in zip(lungs.shape, spacing, strict=True))
    # In each row, every side of the outline bounds the centre from the left or from the right.
    bounds = (_ROUNDING_MM - PERIPHERY_MM - offsets - to_down * down) / np.where(to_across == 0, 1e-12, to_across)
    from_right = to_across[:, 0] >= 0
    left, right = bounds[~from_right].max(axis=0), bounds[from_right].min(axis=0)
    return np.asarray((across < left[:, None]) | (across > right[:, None]))
