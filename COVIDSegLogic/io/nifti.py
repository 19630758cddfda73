"""NIfTI files. nibabel reads them, because it keeps a sheared affine that ITK refuses."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from ..imaging.boxes import Array
from ..imaging.volume import LPS_TO_RAS, Grid, Volume, check_size
from ..support.errors import COVIDSegError
from .image_file import ImageFile

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_SLAB = 8
_GZIP_MAGIC = b"\x1f\x8b"
_SCANNER_CODE = 1
_NIFTI_2_HEADER_BYTES = 540


def read_nifti(path: Path) -> ImageFile:
    with path.open("rb") as file:
        # Files are often renamed without being packed or unpacked, so the ending says little.
        is_packed = file.peek(2)[:2] == _GZIP_MAGIC
        # isal inflates several times as fast as zlib.
        stream: Any = igzip.open(file) if is_packed else file
        is_version_2 = nibabel.Nifti2Header.may_contain_header(stream.read(_NIFTI_2_HEADER_BYTES))
        stream.seek(0)
        image: Any = (nibabel.Nifti2Image if is_version_2 else nibabel.Nifti1Image).from_stream(stream)
        check_size(image.shape, str(path))
        if image.get_data_dtype().kind not in "iuf":
            raise COVIDSegError(f"{path} holds colours or complex numbers. Export one 3D volume.")
        size = (*image.shape, 1, 1)[:3]
        affine = _affine(image.header)
        grid = Grid.from_ijk(size[::-1], np.eye(4) if affine is None else affine)
        stored = image.dataobj.reshape((*size, -1))
        layers = [Volume(_voxels(stored, layer), grid) for layer in range(stored.shape[3])]
        stream.read(1)  # Reaching the end makes gzip verify its checksum.
    return ImageFile(layers, has_orientation=affine is not None)


def _affine(header: Any) -> Array | None:
    """By ITK's rule, so that Slicer puts the image in the same place: the sform if it is the scanner's or is alone."""
    if not (header["sform_code"] or header["qform_code"]):
        return None
    takes_sform = header["sform_code"] == _SCANNER_CODE or not header["qform_code"]
    scale = _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    to_ras = header.get_sform() if takes_sform else header.get_qform()
    return np.asarray(np.diag([scale, scale, scale, 1]) @ LPS_TO_RAS @ to_ras)


def _voxels(stored: Any, layer: int) -> Array:
    """In slabs, which keeps rescaling from doubling the memory."""
    plain = stored.slope == 1 and stored.inter == 0
    array = np.empty(stored.shape[2::-1], stored.dtype.newbyteorder("=") if plain else np.float32)
    for start in range(0, len(array), _SLAB):
        array[start : start + _SLAB] = stored[:, :, start : start + _SLAB, layer].T
    return array


def write_nifti(path: Path, volume: Volume) -> None:
    image = nibabel.Nifti1Image(volume.array.T, LPS_TO_RAS @ volume.grid.ijk_to_lps)
    image.header.set_xyzt_units("mm")
    affine = image.affine.copy()
    image.set_qform(affine, "scanner")
    # A qform cannot hold a shear, and a reader that took it would put the voxels elsewhere.
    if not np.allclose(image.get_qform(), affine, atol=1e-3):
        image.set_qform(None, "unknown")
    image.set_sform(affine, "scanner")
    with igzip.open(path, "wb", compresslevel=1) as stream:
        stream.write(image.to_bytes())
