"""A synthetic chest with known lesions, for the demo and for self-tests. It is not a patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .boxes import Array, box_at, padded_box
from .volume import Grid, Volume

_EXTENT_MM = (280, 360, 360)
_CONSOLIDATION_ABOVE_HU = -200
# Centre and radii as (up, back, left) in mm, and HU.
_LESIONS = (
    ((-20, 62, -88), (42, 30, 36), -480),
    ((38, -8, 106), (28, 32, 20), -500),
    ((-34, 60, 84), (36, 30, 36), -450),
    ((-34, 66, 86), (24, 18, 24), -30),
)


@dataclass(frozen=True)
class Phantom:
    scan: Volume
    left_lung: Array
    right_lung: Array
    lesion: Array
    consolidation: Array


def draw_phantom(shape: Sequence[int], seed: int) -> Phantom:
    random = np.random.default_rng(seed)
    grid = Grid.axial(shape, np.divide(_EXTENT_MM, shape).tolist())
    up, back, left = (
        ((index - (size - 1) / 2) * step).astype(np.float32)
        for index, size, step in zip(np.ogrid[tuple(map(slice, shape))], shape, grid.spacing, strict=True)
    )

    def distance(centre: Sequence[float], radii: Sequence[float]) -> Array:
        """1 on the ellipsoid's surface."""
        squares = [
            ((axis - at) / radius) ** 2 for axis, at, radius in zip((up, back, left), centre, radii, strict=True)
        ]
        return np.asarray(np.sqrt(squares[0] + squares[1] + squares[2]))

    def texture(grain_mm: float) -> Array:
        noise = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), grain_mm / grid.spacing)
        return np.asarray(noise / noise.std())

    hu = np.full(shape, -1000, np.float32)
    trunk, cage = distance((0, 8, 0), (900, 122, 168)), distance((-50, 8, 0), (260, 98, 140))
    hu[trunk < 1] = -100
    hu[trunk < 0.92] = 45
    hu[(np.abs(cage - 1.04) < 0.03) & (np.sin((up - 0.35 * back) / 4.5) > 0.1)] = 500
    heart, spine = distance((-35, -28, 16), (62, 50, 60)), distance((0, 68, 0), (900, 20, 19))
    mediastinum = (heart < 1) | (distance((0, 0, 2), (900, 130, 21)) < 1) | (spine < 1.3)

    sides = []
    for side in (1, -1):
        diaphragm = distance((-135 - 6 * side, -12, 55 * side), (70, 92, 92))
        lung = (distance((-50, 8, 58 * side), (172, 94, 84)) < 1) & (cage < 1) & (left * side > 0)
        sides.append(lung & (diaphragm > 1) & (up > -122) & ~mediastinum)
    lungs = sides[0] | sides[1]
    hu[lungs] = (-860 + 18 * texture(1.5))[lungs]
    ragged, mottled = 0.07 * texture(5), texture(1.5)
    lesions, consolidation = np.zeros(shape, bool), np.zeros(shape, bool)
    for centre, radii, density in _LESIONS:
        lesion = lungs & (distance(centre, radii) + ragged < 1)
        hu[lesion] = density + 50 * mottled[lesion]
        lesions |= lesion
        consolidation[lesion] = density > _CONSOLIDATION_ABOVE_HU
    hu += (40 - hu) * _vessels(grid, random) * lungs
    hu[spine < 1] = 300
    hu[(distance((0, 4, 0), (900, 9, 8)) < 1) & (up > 35)] = -1000
    hu = ndimage.gaussian_filter(hu, 0.7 / grid.spacing) + 12 * random.standard_normal(shape, np.float32)
    return Phantom(Volume(hu.astype(np.int16), grid), sides[0], sides[1], lesions, consolidation)


def _vessels(grid: Grid, random: np.random.Generator) -> Array:
    """Trees that fork outwards from each hilum, as the share of each voxel that is vessel."""
    share = np.zeros(grid.shape, np.float32)
    middle = np.array(_EXTENT_MM) / 2
    branches = [
        (middle + np.array([5, 12, 38 * side]), random.normal([0, 0, 0.7 * side], [1, 0.8, 0.3]), 2.8)
        for side in (1, -1)
        for _ in range(9)
    ]
    while branches:
        start, heading, radius = branches.pop()
        heading = heading / np.linalg.norm(heading)
        length = 10 + 8 * radius
        centre = (start + heading * length / 2) / grid.spacing
        box = padded_box(box_at(centre), (length / 2 + radius) / grid.spacing, grid.shape)
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * grid.spacing - start
        along = np.clip(offsets @ heading, 0, length)
        outside = np.linalg.norm(offsets - along[..., None] * heading, axis=-1) - radius
        share[box] = np.maximum(share[box], np.clip(0.3 - outside / 1.5, 0, 1))
        if radius > 0.8:
            branches += [
                (start + heading * length, heading + random.normal(0, 0.45, 3), radius * 0.7) for _ in range(2)
            ]
    return share
