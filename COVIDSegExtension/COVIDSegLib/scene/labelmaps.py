"""One segment's labelmap and tags, in the engine's terms."""

import re
from typing import Any

import slicer
import vtk

from COVIDSegLogic.imaging.boxes import Array, Box
from COVIDSegLogic.imaging.volume import Grid, Volume

from .volumes import hand_over, ijk_to_ras, image_array, image_grid

LABELMAP = "Binary labelmap"


def labelmap_volume(image: Any) -> Volume | None:
    if image is None or not image_array(image).size:
        return None
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return Volume(image_array(image), image_grid(image, matrix))


def new_labelmap(voxels: Array, box: Box, grid: Grid) -> Any:
    """It takes `voxels`, which fill `box`, for its own."""
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(ijk_to_ras(grid))
    image.SetExtent([end for side in reversed(box) for end in (side.start, side.stop - 1)])
    hand_over(voxels, image)
    return image


def discard_voxels(node: Any) -> None:
    """For a segmentation that has left the scene. Slicer would first part its segments, which takes over a second."""
    segmentation = node.GetSegmentation()
    for identifier in segmentation.GetSegmentIDs():
        if image := segmentation.GetSegment(identifier).GetRepresentation(LABELMAP):
            image.Initialize()


def tag_of(segment: Any, name: str) -> str:
    value = vtk.reference("")
    return str(value.get()) if segment.GetTag(name, value) else ""


def tags_of(segment: Any) -> dict[str, str]:
    """`GetTags` is not wrapped for Python, but a segment prints its tags' names."""
    names = re.findall(r"^ {6}(.+?): ", str(segment).rpartition("\n  Tags:\n")[2], re.MULTILINE)
    return {name: tag_of(segment, name) for name in names if segment.HasTag(name)}
