"""Read an image file of either format."""

from pathlib import Path
from typing import Any

from ..imaging.volume import Volume
from ..support.errors import COVIDSegError, one_line

_NIFTI = (".nii", ".nii.gz")
_NRRD = (".nrrd", ".nhdr")


def image_stem(path: Path) -> str | None:
    """The name without its ending, or None if this is not a NIfTI or NRRD file."""
    if path.name.startswith("."):
        return None
    return next((path.name[: -len(end)] for end in _NIFTI + _NRRD if path.name.lower().endswith(end)), None)


def image_files(folder: Path) -> dict[str, Path]:
    """A folder's images by their lower-case stems."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if (stem := image_stem(path)) and found.setdefault(stem.lower(), path) != path:
            raise COVIDSegError(f"{folder} has both {found[stem.lower()].name} and {path.name}. Keep one of them.")
    return found


def read_layers(path: Path) -> tuple[list[Volume], dict[str, Any]]:
    """An image's layers, and its header if it is a NRRD file."""
    if not path.is_file():
        raise COVIDSegError(f"There is no file {path}. Check the path.")
    if not path.name.lower().endswith(_NIFTI + _NRRD):
        raise COVIDSegError(f"{path} is not a NIfTI or NRRD file. Give one that ends in {', '.join(_NIFTI + _NRRD)}.")
    try:
        if path.name.lower().endswith(_NIFTI):
            from .nifti import read_nifti

            return [read_nifti(path)], {}
        from .nrrd import read_nrrd

        return read_nrrd(path)
    except (COVIDSegError, MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:  # The readers raise a dozen unrelated types for a broken file.
        raise COVIDSegError(f"{path} is truncated or damaged ({one_line(error)}). Export it again.") from error


def read_image(path: Path) -> Volume:
    layers, _ = read_layers(path)
    if len(layers) > 1:
        raise COVIDSegError(f"{path} has {len(layers)} values to a voxel, so it is not a CT. Export one 3D volume.")
    return layers[0]
