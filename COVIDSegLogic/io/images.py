"""Read an image file of any format."""

from pathlib import Path

from ..imaging.volume import Volume
from ..support.errors import COVIDSegError, one_line
from .image_file import ImageFile

_NIFTI = (".nii", ".nii.gz")
_NRRD = (".nrrd", ".nhdr")
_METAIMAGE = (".mha", ".mhd")
_ENDINGS = _NIFTI + _NRRD + _METAIMAGE
DETACHED_HEADERS = (".nhdr", ".mhd")
"""Their voxels are in another file."""


def image_stem(path: Path) -> str | None:
    """The name without its ending, or None if this is not an image file."""
    if path.name.startswith("."):
        return None
    return next((path.name[: -len(end)] for end in _ENDINGS if path.name.lower().endswith(end)), None)


def image_files(folder: Path) -> dict[str, Path]:
    """A folder's images by their lower-case stems."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if (stem := image_stem(path)) and found.setdefault(stem.lower(), path) != path:
            raise COVIDSegError(f"{folder} has both {found[stem.lower()].name} and {path.name}. Keep one of them.")
    return found


def read_image_file(path: Path) -> ImageFile:
    if not path.is_file():
        raise COVIDSegError(f"There is no file {path}. Check the path.")
    name = path.name.lower()
    if not name.endswith(_ENDINGS):
        raise COVIDSegError(f"{path} is not an image file. Give one that ends in {', '.join(_ENDINGS)}.")
    try:
        if name.endswith(_NIFTI):
            from .nifti import read_nifti

            return read_nifti(path)
        if name.endswith(_METAIMAGE):
            from .metaimage import read_metaimage

            return ImageFile(read_metaimage(path))
        from .nrrd import read_nrrd

        return read_nrrd(path)
    except (COVIDSegError, MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:  # The readers raise a dozen unrelated types for a broken file.
        raise COVIDSegError(f"{path} is truncated or damaged ({one_line(error)}). Export it again.") from error


def read_image(path: Path) -> Volume:
    """A scan, which must have one value to a voxel and an orientation."""
    file = read_image_file(path)
    if len(file.layers) != 1:
        raise COVIDSegError(
            f"{path} has {len(file.layers)} values to a voxel, so it is not a CT. Export one 3D volume."
        )
    if not file.has_orientation:
        raise COVIDSegError(f"{path} has no orientation, so left and right are unknown. Convert it from DICOM again.")
    return file.layers[0]
