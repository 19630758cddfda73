"""NIfTI files. nibabel reads them, because it keeps a sheared affine that ITK refuses."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from ..imaging.volume import LPS_TO_RAS, Grid, Volume, check_size
from ..support.errors import COVIDSegError

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_SLAB = 8


def read_nifti(path: Path) -> Volume:
    image: Any = nibabel.load(path)
    check_size(image.shape, str(path))
    if np.prod(image.shape[3:]) > 1 or image.get_data_dtype().kind not in "iuf":
        raise COVIDSegError(f"{path} has several values to a voxel (colours or time points). Export one 3D volume.")
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise COVIDSegError(f"{path} has no orientation, so left and right are unknown. Convert it from DICOM again.")
    scale = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    size = (*image.shape, 1, 1)[:3]
    grid = Grid.from_ijk(size[::-1], np.diag([scale, scale, scale, 1]) @ LPS_TO_RAS @ image.affine)
    # isal inflates several times as fast as zlib, and slabs keep rescaling from doubling the memory.
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        stored = type(image).from_stream(stream).dataobj.reshape(size)
        plain = stored.slope == 1 and stored.inter == 0
        array = np.empty(grid.shape, stored.dtype.newbyteorder("=") if plain else np.float32)
        for start in range(0, len(array), _SLAB):
            array[start : start + _SLAB] = stored[:, :, start : start + _SLAB].T
        stream.read(1)  # Reaching the end makes gzip verify its checksum.
    return Volume(array, grid)


def write_nifti(path: Path, volume: Volume) -> None:
    image = nibabel.Nifti1Image(volume.array.T, LPS_TO_RAS @ volume.grid.ijk_to_lps)
    image.header.set_xyzt_units("mm")
    image.set_sform(image.affine, "scanner")
    image.set_qform(image.affine, "scanner")
    with igzip.open(path, "wb", compresslevel=1) as stream:
        stream.write(image.to_bytes())
