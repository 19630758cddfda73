"""Divide the lungs three ways."""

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


def divisions(chest: Chest, partial: bool) -> dict[tuple[str, ...], Array]:
    """For each way, every voxel's index among its names. Lungs that are cut off have no zones."""
    grid = chest.grid
    steps = np.maximum(1, np.rint(_STEP_MM / grid.spacing[1:])).astype(int)
    coarse = chest.lungs[:, :: steps[0], :: steps[1]] > 0
    if not coarse.any():
        return {}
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
    _, height, width = grid.shape
    return {
        names: parts.astype(np.uint8).repeat(steps[0], 1).repeat(steps[1], 2)[:, :height, :width]
        for names, parts in found.items()
    }


def _periphery(lungs: Array, spacing: Array) -> Array:
    from scipy import spatial

    rows = np.flatnonzero(lungs.any(axis=1))
    first, last = lungs[rows].argmax(axis=1), lungs.shape[1] - 1 - lungs[rows, ::-1].argmax(axis=1)
    if len(rows) < 2:
        return np.ones(lungs.shape, bool)
    ends = np.column_stack([np.tile(rows, 2), np.concatenate([first - 0.5, last + 0.5])]) * spacing
    sides = spatial.ConvexHull(ends).equations.astype(np.float32)
    down, across = (
        np.arange(size, dtype=np.float32) * step for size, step in zip(lungs.shape, spacing.tolist(), strict=True)
    )
    outward = sides[:, 0, None, None] * down[:, None] + (sides[:, 1, None, None] * across + sides[:, 2, None, None])
    return np.asarray(outward.max(axis=0) > -PERIPHERY_MM)
