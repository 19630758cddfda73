"""What the slice views show."""

from typing import Any

from COVIDSegLogic.draft import packed_threshold
from COVIDSegLogic.hounsfield import LUNG_WINDOW_HU
from COVIDSegLogic.volume import Voxel

from .case import Case
from .volumes import world_points

_UNCERTAIN = (0.2, 0.8)


def nodes_of(scene: Any, class_name: str) -> list[Any]:
    return [scene.GetNthNodeByClass(index, class_name) for index in range(scene.GetNumberOfNodesByClass(class_name))]


def show_case(case: Case, *, set_window: bool) -> None:
    """Show the case over its own scan, and no other scan's segmentation with it."""
    volume = case.volume_node
    volume.CreateDefaultDisplayNodes()
    case.node.CreateDefaultDisplayNodes()
    if set_window:
        volume.GetDisplayNode().AutoWindowLevelOff()
        volume.GetDisplayNode().SetWindowLevelMinMax(*LUNG_WINDOW_HU)
    show_volume(volume)
    case.node.GetDisplayNode().SetVisibility(True)


def show_volume(volume: Any) -> None:
    for view in nodes_of(volume.GetScene(), "vtkMRMLSliceCompositeNode"):
        view.SetBackgroundVolumeID(volume.GetID())
    for node in nodes_of(volume.GetScene(), "vtkMRMLSegmentationNode"):
        other = Case(node)
        if other.drafts.node and other.volume_node is not volume:
            node.SetDisplayVisibility(False)
            show_uncertainty(other, False)


def show_uncertainty(case: Case, shown: bool) -> None:
    if not (node := case.drafts.node):
        return
    if shown:
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeMagenta")
        display.AutoWindowLevelOff()
        display.SetWindowLevelMinMax(0, 1)
        display.SetThreshold(*map(packed_threshold, _UNCERTAIN))
        display.ApplyThresholdOn()
    for view in nodes_of(node.GetScene(), "vtkMRMLSliceCompositeNode"):
        if shown:
            view.SetForegroundVolumeID(node.GetID())
            view.SetForegroundOpacity(0.35)
        elif view.GetForegroundVolumeID() == node.GetID():
            view.SetForegroundVolumeID(None)


def jump_to(case: Case, voxel: Voxel) -> None:
    (point,) = world_points(case.volume_node, case.grid, [voxel])
    for view in nodes_of(case.node.GetScene(), "vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*point)
