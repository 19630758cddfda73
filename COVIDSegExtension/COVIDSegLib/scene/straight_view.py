"""Show a tilted or unevenly spaced scan without its transform, for as long as the reader paints.

Slicer puts such DICOM under a grid transform, which the Segment Editor's effects ignore: a stroke would land away
from the mouse. The user's own volume is never changed, so the figures stay those of the patient.
"""

from typing import Any

from .case import Case, in_scene
from .display import STANDS_FOR_ROLE, nodes_of, view_of
from .volumes import linear_transform, to_world


class StraightView:
    @staticmethod
    def is_needed(case: Case) -> bool:
        return linear_transform(case.volume_node) is None

    def __init__(self, case: Case) -> None:
        self._case, self._scan = case, case.volume_node
        self._scene = self._scan.GetScene()
        self.volume = self._scene.CreateNodeByClass("vtkMRMLScalarVolumeNode")
        self.volume.UnRegister(None)
        self.volume.SetName(f"{self._scan.GetName()} (straightened for painting)")
        self.volume.SetHideFromEditors(True)
        self.volume.SetSaveWithScene(False)
        self.volume.CopyOrientation(self._scan)
        self.volume.SetAndObserveImageData(self._scan.GetImageData())
        self._scene.AddNode(self.volume)
        self.volume.SetNodeReferenceID(STANDS_FOR_ROLE, self._scan.GetID())
        self.volume.CreateDefaultDisplayNodes()
        self.volume.GetDisplayNode().SetSaveWithScene(False)
        self._swap(self._scan, self.volume, to_world(self._scan).GetInverse())
        self.hold()

    def hold(self) -> None:
        """Segmenting again puts the mask back under the scan's transform."""
        if self._case.node.GetTransformNodeID():
            self._place_case(None)

    def close(self) -> None:
        self._place_case(self._scan.GetTransformNodeID())
        if in_scene(self._scan):
            self._swap(self.volume, self._scan, to_world(self._scan))
        self._scene.RemoveNode(self.volume)

    def _place_case(self, transform_id: str | None) -> None:
        for node in filter(None, (self._case.node, self._case.drafts.node)):
            node.SetAndObserveTransformNodeID(transform_id)

    def _swap(self, old: Any, new: Any, old_to_new: Any) -> None:
        """Each view keeps its window, and the voxel at its centre."""
        new.GetDisplayNode().CopyContent(old.GetDisplayNode())
        for layers in nodes_of(self._scene, "vtkMRMLSliceCompositeNode"):
            if layers.GetBackgroundVolumeID() == old.GetID():
                layers.SetBackgroundVolumeID(new.GetID())
                if view := view_of(layers):
                    centre = [view.GetSliceToRAS().GetElement(axis, 3) for axis in range(3)]
                    view.JumpSliceByOffsetting(*old_to_new.TransformPoint(centre))
