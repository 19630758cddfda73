"""Keep a case's probabilities in the scene, so that they are saved with it."""

from contextlib import suppress
from typing import Any

from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.kinds import SOURCE_TAG
from COVIDSegLogic.masks.labels import Source
from COVIDSegLogic.support.errors import COVIDSegError

from .volumes import fill_volume, volume_of

_ROLE = "COVIDSegProbabilities"
_KEPT_FOR_UNDO = 3


class Drafts:
    """The newest few drafts of one segmentation: Undo can lead back to an earlier model's."""

    def __init__(self, segmentation_node: Any) -> None:
        self._owner = segmentation_node
        self._recent: list[Draft] = []

    @property
    def node(self) -> Any:
        return self._owner.GetNodeReference(_ROLE)

    def add(self, draft: Draft) -> None:
        self._recent = [draft, *(other for other in self._recent if other.source != draft.source)][:_KEPT_FOR_UNDO]

    def find(self, source: Source | None, grid: Grid) -> Draft | None:
        for draft in self._recent:
            if draft.source == source and draft.grid.matches(grid):
                return draft
        if source and self.node and self.node.GetAttribute(SOURCE_TAG) == source.to_tag():
            # Hardening a transform on the scan alone leaves its probabilities behind.
            with suppress(COVIDSegError):
                stored = volume_of(self.node)
                self.add(Draft.from_volume(Volume(stored.array.copy(), stored.grid), grid, source))
                return self._recent[0]
        return None

    def store(self, draft: Draft) -> None:
        node = self.node
        if node is None:
            # Not hidden from editors: Slicer's Save dialog leaves hidden nodes out.
            node = self._owner.GetScene().AddNewNodeByClass("vtkMRMLScalarVolumeNode", "COVIDSeg probabilities")
            self._owner.SetNodeReferenceID(_ROLE, node.GetID())
        if node.GetAttribute(SOURCE_TAG) != draft.source.to_tag() or not volume_of(node).grid.matches(
            draft.volume.grid
        ):
            node.SetAttribute(SOURCE_TAG, draft.source.to_tag())
            fill_volume(node, Volume(draft.packed.copy(), draft.volume.grid))
        node.SetAndObserveTransformNodeID(self._owner.GetTransformNodeID())


def is_probabilities(node: Any) -> bool:
    return node.GetAttribute(SOURCE_TAG) is not None
