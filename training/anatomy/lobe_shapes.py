"""Read a zip of lobe label maps: NIfTI files numbered 1 to 5 in the order of the lobes."""

import zipfile
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.interpolation import resized
from COVIDSegLogic.imaging.orientation import upright
from COVIDSegLogic.imaging.volume import LPS_TO_RAS, Grid, Volume

from ..data.splits import deal
from .lessons import SHAPE_STEP_MM

_SMALLEST_LOBE_CM3 = 50
_TEST_EVERY = 10


def read_lobe_shapes(path: Path) -> dict[str, Array]:
    """By name, each voxel's share of the five lobes. A chest that lacks a lobe is left out."""
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            image: Any = nibabel.Nifti1Image.from_bytes(archive.read(name))
            grid = Grid.from_ijk(image.shape[::-1], LPS_TO_RAS @ image.affine)
            lobes = upright(Volume(np.asarray(image.dataobj).T, grid))
            shape = tuple(np.rint(lobes.grid.spacing * lobes.grid.shape / SHAPE_STEP_MM).astype(int))
            shares = np.stack([resized(lobes.array == number, shape) for number in range(1, 6)])
            if shares.sum(axis=(1, 2, 3)).min() * SHAPE_STEP_MM**3 / 1000 > _SMALLEST_LOBE_CM3:
                shapes[name] = np.rint(255 * shares).astype(np.uint8)
    return shapes


def learnt_and_tested(shapes: dict[str, Array]) -> tuple[list[Array], list[Array]]:
    """Every tenth by name is kept for testing."""
    fold_of = deal(sorted(shapes), _TEST_EVERY)
    return [shapes[name] for name in fold_of if fold_of[name]], [shapes[name] for name in fold_of if not fold_of[name]]
