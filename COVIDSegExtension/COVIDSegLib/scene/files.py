"""A segmentation node to and from a file."""

from pathlib import Path
from typing import Any

import slicer

from COVIDSegLogic.support.errors import COVIDSegError


def write_segmentation(node: Any, path: Path) -> None:
    """Through Slicer's own storage node, so that the reader's own segments, names and colours are kept."""
    if not _storage_at(path).WriteData(node):
        raise COVIDSegError(f"{path} could not be written: the disk may be full.")


def read_segmentation(node: Any, path: Path) -> None:
    if not _storage_at(path).ReadData(node):
        raise COVIDSegError(f"{path} could not be read: it is damaged, so restore it from a copy.")


def _storage_at(path: Path) -> Any:
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path))
    return storage
