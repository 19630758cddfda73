"""A small copy of the CT round the lungs. A result keeps it, so that a follow-up needs only the two results."""

import itertools
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..imaging.boxes import box_round, padded_box
from ..imaging.hounsfield import LUNG_WINDOW_HU, in_lung_window
from ..imaging.orientation import upright
from ..imaging.volume import Grid, Volume
from ..masks.labels import Labels
from ..support.errors import COVIDSegError
from ..support.records import check_version

REDUCED_CT_VERSION = 1
_MARGIN_MM = 15
_SLICE_MM, _PIXEL_MM = 2.5, 1.4


def reduced_ct(scan: Volume, labels: Labels) -> Volume:
    """As it would be read back."""
    return _in_hu(_reduced(scan, labels))


def _in_hu(grey: Volume) -> Volume:
    return Volume(np.linspace(*LUNG_WINDOW_HU, 256).round().astype(np.int16)[grey.array], grey.grid)


def _reduced(scan: Volume, labels: Labels) -> Volume:
    """Grey levels in the lung window, of some slices, with neighbouring pixels averaged."""
    box = padded_box(box_round(labels.lungs, labels.lesion), _MARGIN_MM / scan.grid.spacing, scan.grid.shape)
    chest = upright(scan.cropped(box))
    wanted = np.rint(np.divide((_SLICE_MM, _PIXEL_MM, _PIXEL_MM), chest.grid.spacing))
    step, down, across = np.clip(wanted, 1, chest.grid.shape).astype(int).tolist()
    planes = chest.array[::step]
    grey = np.empty((len(planes), planes.shape[1] // down, planes.shape[2] // across), np.uint8)
    for target, plane in zip(grey, planes, strict=True):
        total = np.zeros(target.shape, np.float32)
        for row, column in itertools.product(range(down), range(across)):
            total += plane[row::down, column::across][: len(total), : total.shape[1]]
        target[:] = in_lung_window(total / (down * across))
    to_chest = np.diag([step, down, across, 1.0])
    to_chest[1:3, 3] = (down - 1) / 2, (across - 1) / 2
    return Volume(grey, Grid(grey.shape, chest.grid.affine @ to_chest))


def write_reduced_ct(path: Path, scan: Volume, labels: Labels) -> None:
    """In no image format, so that no program takes it for a scan or for labels."""
    reduced = _reduced(scan, labels)
    np.savez(path, format_version=REDUCED_CT_VERSION, grey=reduced.array, affine=reduced.grid.affine)


def read_reduced_ct(path: Path) -> Volume:
    """In HU, as far as the lung window reaches."""
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            check_version({"format_version": int(stored["format_version"])}, REDUCED_CT_VERSION, str(path))
            return _in_hu(Volume(grey := stored["grey"], Grid(grey.shape, stored["affine"])))
    except (ValueError, LookupError, EOFError, BadZipFile) as error:
        raise COVIDSegError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
