"""Real chests as they would look with another field of view, slice thickness, posture or lung."""

import numpy as np
from scipy import ndimage

from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.masks.kinds import LOBES
from COVIDSegLogic.masks.labels import Labels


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


def breath(points_mm, size_mm, depth=1.0):
    """Where each point of a later scan lay in the earlier: turned by 4°, shifted, and with the diaphragm 20 mm off.

    Points are columns of (up, back, left), from the corner of a scan of this size.
    """
    up, back, left = points_mm - np.reshape(size_mm, (3, 1)) / 2
    low, angle = 0.5 - up / size_mm[0], np.radians(4)
    moves = (
        4 + depth * 20 * low**2 * (1 + 0.3 * np.sin(left / 60) + 0.3 * np.sin(back / 50)),
        -6 + angle * left + depth * (0.04 * back + 4 * np.sin(up / 45) * np.cos(left / 70)),
        5 - angle * back + depth * (-0.03 * left + 3 * np.sin(back / 40 + up / 60)),
    )
    return points_mm + np.array(moves)


def after_a_breath(scan, labels, depth=1.0, noise_hu=30):
    """The scan and its labels through `breath`, with new noise."""
    spacing, shape = scan.grid.spacing[:, None], scan.grid.shape
    hu, moved = np.empty(shape, np.int16), Labels.empty(scan.grid)
    moved.kinds = {kind for kind in labels.kinds if kind not in LOBES}
    random = np.random.default_rng(1)
    for index in range(shape[0]):
        here = np.mgrid[index : index + 1, : shape[1], : shape[2]].reshape(3, -1) * spacing
        there = (breath(here, scan.grid.spacing * shape, depth) / spacing).reshape(3, *shape[1:])
        hu[index] = ndimage.map_coordinates(scan.array, there, order=1, mode="nearest")
        hu[index] += random.normal(0, noise_hu, shape[1:]).astype(np.int16)
        for target, source in ((moved.lesion, labels.lesion), (moved.lungs, labels.lungs)):
            target[index] = ndimage.map_coordinates(source, there, order=0)
    return Volume(hu, scan.grid), moved


def registration_errors_mm(registration, labels):
    """At points throughout the lungs of a scan from `after_a_breath`."""
    points = np.argwhere(labels.lungs)
    points = points[:: len(points) // 1000] * labels.grid.spacing
    found = np.array([registration.transform.TransformPoint(point[::-1].tolist()) for point in points])[:, ::-1]
    return np.linalg.norm(found - breath(points.T, labels.grid.spacing * labels.grid.shape).T, axis=1)
