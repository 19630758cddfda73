"""Which files in a case's or a result's folder hold its labels."""

from pathlib import Path

from ...support.errors import COVIDSegError
from ..images import image_files

_MASKS = ("lesion", "pattern", "lungs")

_NOT_LABELS = ("ct", "lobes", "probabilities", "lesion-labels", "lungs-labels")


def label_files(folder: Path) -> list[Path]:
    """The labels in a case's or a result's folder."""
    images = {stem: path for stem, path in image_files(folder).items() if stem not in _NOT_LABELS}
    segmentations = [path for stem, path in images.items() if stem.endswith(".seg")]
    masks = [images[stem] for stem in _MASKS if stem in images]
    others = [path for stem, path in images.items() if stem not in _MASKS]
    chosen = segmentations or ([] if images.keys() & {"lesion", "pattern"} else others)
    if not (chosen or masks):
        from ..dicom.datasets import is_segmentation  # pydicom is slow to import.

        chosen = [path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".dcm" and is_segmentation(path)]
    if len(chosen) > 1:
        raise COVIDSegError(f"{folder} has several label files: {', '.join(path.name for path in chosen)}. Keep one.")
    return segmentations or chosen + masks
