"""Volume nodes and transforms, in the engine's terms."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util import numpy_support

from COVIDSegLogic.imaging.boxes import Array, Voxel, box_shape
from COVIDSegLogic.imaging.volume import LPS_TO_RAS, Grid, Volume
from COVIDSegLogic.support.errors import COVIDSegError

_EVEN_WITHIN = 0.01
_SAME_PLACE_MM = 0.05


def image_array(image: Any) -> Array:
    """A view of a vtkImageData's voxels."""
    scalars = image.GetPointData().GetScalars()
    if scalars is None or image.GetNumberOfPoints() == 0:
        return np.zeros((0, 0, 0), np.uint8)
    return np.asarray(numpy_support.vtk_to_numpy(scalars).reshape(image.GetDimensions()[::-1]))


def image_grid(image: Any, ijk_to_ras: Any) -> Grid:
    return _grid(image.GetExtent(), ijk_to_ras.GetData())


@functools.lru_cache(32)
def _grid(extent: tuple[int, ...], ijk_to_ras: tuple[float, ...]) -> Grid:
    """One edit asks for the same few grids dozens of times."""
    box = tuple(slice(extent[first], extent[first + 1] + 1) for first in (4, 2, 0))
    return Grid.from_ijk(box_shape(box), LPS_TO_RAS @ np.reshape(ijk_to_ras, (4, 4))).cropped(box)


def ijk_to_ras(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray(LPS_TO_RAS @ grid.ijk_to_lps)


def volume_of(node: Any) -> Volume:
    """A view of the node's voxels, placed as the node itself places them, before any transform."""
    image = node.GetImageData() if node and node.IsA("vtkMRMLScalarVolumeNode") else None
    if image is None or image.GetNumberOfPoints() == 0 or image.GetNumberOfScalarComponents() != 1:
        raise COVIDSegError("This is not a volume with one value to a voxel. Choose a chest CT.")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return Volume(image_array(image), image_grid(image, matrix))


def fill_volume(node: Any, volume: Volume) -> None:
    """The node takes the array for its own."""
    image = vtk.vtkImageData()
    image.SetDimensions(volume.grid.shape[::-1])
    hand_over(volume.array, image)
    node.SetIJKToRASMatrix(ijk_to_ras(volume.grid))
    node.SetAndObserveImageData(image)


def hand_over(array: Array, image: Any) -> None:
    """A copy takes a second for a large scan. VTK's wrapper keeps the array for as long as it is used."""
    voxels = np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "WRITEABLE"])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.ravel()))


def linear_transform(source: Any, target: Any = None) -> Array | None:
    """From the LPS coordinates of one node to those of another, or of the world. None if it is not linear."""
    parents = [node.GetParentTransformNode() if node else None for node in (source, target)]
    if parents[0] is parents[1]:
        return np.eye(4)
    general, linear = vtk.vtkGeneralTransform(), vtk.vtkTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, general)
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(general, linear):
        return None
    return np.asarray(LPS_TO_RAS @ slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ LPS_TO_RAS)


def patient_grid(node: Any, grid: Grid) -> Grid:
    """A rigid transform only moves the patient about. One that scales, shears or mirrors corrects the scan."""
    matrix = linear_transform(node)
    if matrix is None:
        return _evenly_warped(node, grid) or grid
    if np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=1e-4) and np.linalg.det(matrix) > 0:
        return grid
    return Grid(grid.shape, matrix @ grid.affine)


def _evenly_warped(node: Any, grid: Grid) -> Grid | None:
    """Slicer describes a tilted gantry by a warp, although it is only a shear."""
    count, rows, columns = grid.shape
    indices = np.array(list(itertools.product(range(count), (0, rows - 1), (0, columns - 1))))
    points = world_points(node, grid, indices) @ LPS_TO_RAS[:3, :3]
    solution, _, rank, _ = np.linalg.lstsq(np.column_stack([indices, np.ones(len(indices))]), points)
    if rank < 4:
        return None
    fitted = Grid(grid.shape, np.vstack([solution.T, [0, 0, 0, 1]]))
    return fitted if np.allclose(fitted.to_lps(indices), points, rtol=0, atol=_SAME_PLACE_MM) else None


def to_world(node: Any) -> Any:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def world_points(node: Any, grid: Grid, indices: Any) -> Array:
    """RAS positions in the views."""
    transform = to_world(node)
    return np.array([transform.TransformPoint(point) for point in grid.to_lps(indices) @ LPS_TO_RAS[:3, :3]])


def index_at(node: Any, grid: Grid, ras: Sequence[float]) -> Array:
    """With fractions, and perhaps outside the grid."""
    return grid.to_index(LPS_TO_RAS[:3, :3] @ to_world(node).GetInverse().TransformPoint(list(ras)))


def voxel_at(node: Any, grid: Grid, ras: Sequence[float]) -> Voxel:
    index = np.rint(index_at(node, grid, ras)).astype(int)
    if (index < 0).any() or (index >= grid.shape).any():
        raise COVIDSegError("That point is outside the scan.")
    return tuple(index.tolist())


def voxel_volumes(node: Any, grid: Grid) -> Array | float:
    """In mm³. Slicer puts unevenly spaced DICOM under a non-linear transform, so each slice then has its own."""
    if linear_transform(node) is not None:
        return patient_grid(node, grid).voxel_mm3
    count, rows, columns = grid.shape
    estimates = []
    for row, column in (
        (rows / 2, columns / 2),
        (rows / 4, columns / 4),
        (rows * 0.75, columns / 3),
        (rows / 3, columns * 0.75),
    ):
        line = np.column_stack([np.arange(count), np.full(count, row), np.full(count, column)])
        centre, down, across = (world_points(node, grid, line + step) for step in ([0, 0, 0], [0, 1, 0], [0, 0, 1]))
        onward = (
            np.gradient(centre, axis=0) if count > 1 else world_points(node, grid, line + np.array([1, 0, 0])) - centre
        )
        estimates.append(np.abs(np.linalg.det(np.stack([onward, down - centre, across - centre], axis=1))))
    if not np.allclose(estimates, estimates[0], rtol=_EVEN_WITHIN):
        raise COVIDSegError("A transform warps this scan, so its voxels have no one volume. Harden or remove it.")
    return np.asarray(estimates[0])
