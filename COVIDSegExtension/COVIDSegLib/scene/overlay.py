"""Voxels drawn over a case for a while. They are no part of it, and are never saved."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from COVIDSegLogic.imaging.boxes import Array, box_shape, full_box
from COVIDSegLogic.imaging.flat import box_of, indices_within, union

from .case import Case, in_scene
from .labelmaps import LABELMAP, new_labelmap


class Overlay:
    def __init__(self, case: Case, colours: Sequence[tuple[float, float, float]], fill_opacity: float) -> None:
        self._case, scene = case, case.node.GetScene()
        self.node: Any = scene.CreateNodeByClass("vtkMRMLSegmentationNode")
        self.node.UnRegister(None)
        self.node.SetName("COVIDSeg overlay")
        self.node.SetHideFromEditors(True)
        self.node.SetSaveWithScene(False)
        scene.AddNode(self.node)
        # Slicer gives a hidden node no item in its tree of data, and then logs an error for each change to it.
        tree = scene.GetSubjectHierarchyNode()
        tree.CreateItem(tree.GetSceneItemID(), self.node)
        self._image = new_labelmap(np.zeros((1, 1, 1), np.uint8), full_box((1, 1, 1)), case.grid)
        for value, colour in enumerate(colours, 1):
            segment = slicer.vtkSegment()
            segment.SetColor(*colour)
            segment.SetLabelValue(value)
            segment.AddRepresentation(LABELMAP, self._image)
            self.node.GetSegmentation().AddSegment(segment, str(value))
        self.node.CreateDefaultDisplayNodes()
        display = self.node.GetDisplayNode()
        display.SetSaveWithScene(False)
        display.SetOpacity2DFill(fill_opacity)
        display.SetSliceIntersectionThickness(2)

    def show(self, sets: Sequence[Array]) -> None:
        """One set of flat indices for each colour. With none, it shows nothing."""
        grid, everything = self._case.grid, union(*sets)
        box = box_of(everything, grid.shape) if len(everything) else full_box((1, 1, 1))
        voxels = np.zeros(box_shape(box), np.uint8)
        for value, indices in enumerate(sets, 1):
            voxels.ravel()[indices_within(indices, box, grid.shape)[1]] = value
        self._image.ShallowCopy(new_labelmap(voxels, box, grid))
        # The views watch the segments, and not their image.
        self.node.GetSegmentation().GetNthSegment(0).Modified()
        self.follow_case()

    def follow_case(self) -> None:
        """Lie where the case lies, and show only in its views, so never over another patient."""
        own, cases = self.node.GetDisplayNode(), self._case.node.GetDisplayNode()
        if not (own and cases):
            return
        if self.node.GetTransformNodeID() != self._case.node.GetTransformNodeID():
            self.node.SetAndObserveTransformNodeID(self._case.node.GetTransformNodeID())
        own.SetVisibility(cases.GetVisibility())
        if own.GetViewNodeIDs() != cases.GetViewNodeIDs():
            own.SetViewNodeIDs(cases.GetViewNodeIDs())

    def remove(self) -> None:
        if in_scene(self.node):
            scene = self.node.GetScene()
            tree = scene.GetSubjectHierarchyNode()
            if item := tree.GetItemByDataNode(self.node):
                tree.RemoveItem(item, False)
            scene.RemoveNode(self.node)
