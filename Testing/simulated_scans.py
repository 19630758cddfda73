"""Real chests as they would look with another field of view, slice thickness, posture or lung."""

import numpy as np
from scipy import ndimage

from COVIDSegLogic.imaging.volume import Grid, Volume


def thickened(scan, slice_mm):
    count = max(1, round(slice_mm / scan.grid.spacing[0]))
    array = scan.array[: len(scan.array) // count * count]
    array = array.reshape(-1, count, *array.shape[1:]).mean(axis=1, dtype=np.float32).astype(np.int16)
    return Volume(array, Grid.axial(array.shape, scan.grid.spacing * [count, 1, 1]))


def coarsened(scan):
    """Half the pixels each way, which the networks' own pixels are coarser than."""
    array = np.ascontiguousarray(scan.array[:, ::2, ::2])
    return Volume(array, Grid.axial(array.shape, scan.grid.spacing * [1, 2, 2]))


def circle_round_lungs(lungs, share):
    """A round field of view whose diameter is this share of the lungs' width."""
    rows, columns = np.nonzero(lungs.any(axis=0))
    down, across = np.ogrid[: lungs.shape[1], : lungs.shape[2]]
    middle = [(axis.min() + axis.max()) / 2 for axis in (rows, columns)]
    return np.hypot(down - middle[0], across - middle[1]) < share * np.ptp(columns) / 2


def clipped(scan, circle):
    return Volume(np.where(circle, scan.array, np.int16(-2048)), scan.grid)


def whitened(scan, lung, hu, seed=0):
    """Consolidated throughout. Its vessels stay, and so does the air in its bronchi."""
    bronchi = ndimage.gaussian_filter(scan.array, (0, 1, 1)) < -950
    noise = np.random.default_rng(seed).normal(hu, 25, scan.grid.shape).astype(np.int16)
    return Volume(np.where(_with_rim(lung) & ~bronchi, np.maximum(scan.array, noise), scan.array), scan.grid)


def resected(scan, lung, other_lung, seed=0):
    """Fluid fills the space of the lung and its bronchi."""
    space = ndimage.maximum_filter(lung, np.ceil(10 / scan.grid.spacing).astype(int)) & ~_with_rim(other_lung)
    fluid = np.random.default_rng(seed).normal(20, 15, scan.grid.shape).astype(np.int16)
    return Volume(np.where(lung | (space & (scan.array < -100)), fluid, scan.array), scan.grid)


def turned(scan, quarters):
    """The patient rolls over, and the header stays as it is."""
    return Volume(np.rot90(scan.array, quarters, (1, 2)), scan.grid)


def _with_rim(lung):
    return ndimage.maximum_filter(lung, (1, 3, 3))
