"""A segmentation node, with the draft under it and the edits on it.

The edits live in a tag on the segments. Slicer's Undo restores tags with the voxels, and its files keep them, so the
two never part. Whatever differs from what the tag describes is a new edit, whichever tool made it.
"""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from COVIDSegLogic.editing.pins import Pins, flat_indices
from COVIDSegLogic.editing.revision import EDITS_TAG, Revision
from COVIDSegLogic.editing.sign_off import Review, ReviewState
from COVIDSegLogic.findings.measurements import Measurements, as_reviewed, measure_labels
from COVIDSegLogic.imaging.boxes import Array, Voxel, bounding_box
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.regrid import labels_on_grid
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.kinds import SOURCE_TAG, Kind, Layer
from COVIDSegLogic.masks.labels import Labels, Source
from COVIDSegLogic.support.errors import COVIDSegError

from .drafts import Drafts
from .segments import Segments, is_drafted, labelmap_volume, own_grid
from .volumes import linear_transform, volume_of, voxel_at, voxel_volumes

_REVIEW_ATTRIBUTE = "COVIDSeg.Review"

type Click = Callable[[Revision, Volume, Voxel], Revision]


class Case:
    def __init__(self, node: Any) -> None:
        self.node = node
        self.drafts = Drafts(node)
        self.before_change: Callable[[], Any] = lambda: None
        """Saves the state for Undo."""
        self.is_writing = False
        self.comment = ""
        """What the reader has typed for their next signature."""
        self._revision: tuple[str, Revision] | None = None
        self._brushed: list[tuple[Layer, Array]] = []

    @property
    def volume_node(self) -> Any:
        return self.node.GetNodeReference(self.node.GetReferenceImageGeometryReferenceRole())

    @property
    def grid(self) -> Grid:
        return volume_of(self.volume_node).grid if self.volume_node else own_grid(self.node)

    @property
    def segments(self) -> Segments:
        return Segments(self.node, self.grid)

    def check_fits(self, volume_node: Any) -> None:
        own = self.volume_node
        if own and own is not volume_node:
            first, second = volume_of(own), volume_of(volume_node)
            if not first.grid.matches(second.grid) or fingerprint(first) != fingerprint(second):
                raise COVIDSegError("That segmentation belongs to another volume. Choose its own, or a new one.")

    def attach(self, volume_node: Any) -> None:
        """Make the segmentation lie on the volume's grid, under the volume's transform."""
        self.check_fits(volume_node)
        if self.node.GetTransformNodeID() != volume_node.GetTransformNodeID():
            if any(labelmap_volume(found.image) for found in Segments(self.node, volume_of(volume_node).grid).all()):
                self._move_under_transform_of(volume_node)
            self.node.SetAndObserveTransformNodeID(volume_node.GetTransformNodeID())
        self.node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)

    def _move_under_transform_of(self, volume_node: Any) -> None:
        """Labels drawn on the volume's own lattice follow it. Others stay where the views show them."""
        if own_grid(self.node).box_in(volume_of(volume_node).grid) is not None:
            return
        if linear_transform(self.node, volume_node) is None:
            raise COVIDSegError("The segmentation and the volume are under different warps. Harden both first.")
        between = vtk.vtkGeneralTransform()
        parents = (node.GetParentTransformNode() for node in (self.node, volume_node))
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, between)
        self.node.ApplyTransform(between)

    @property
    def revision(self) -> Revision | None:
        """As last recorded. None if the probabilities are not in the scene."""
        segments = self.segments
        draft = self.drafts.find(Source.from_tag(segments.tag(SOURCE_TAG)), segments.grid)
        if draft is None:
            return None
        tag = segments.tag(EDITS_TAG)
        if self._revision is None or self._revision[0] != tag or self._revision[1].draft is not draft:
            self._revision = tag, Revision.from_tag(tag, draft)
        return self._revision[1]

    def read(self) -> Labels:
        revision = self.revision
        return self.segments.read(revision.labels if revision else None)

    def measure(self, labels: Labels | None = None) -> Measurements:
        labels = labels or self.read()
        if not labels.kinds_in(Layer.LESION):
            raise COVIDSegError("This segmentation has no lesion segment. Segment the scan, or name one 'Lesion'.")
        scan = volume_of(self.volume_node) if self.volume_node else None
        measurements = measure_labels(labels, voxel_volumes(self.volume_node or self.node, labels.grid), scan=scan)
        return dataclasses.replace(as_reviewed(measurements, self.review), not_counted=self.segments.not_counted())

    def note_stroke(self, stroke: Any, segment_id: str) -> None:
        """What the brush covered is decided, even where it agreed with the model."""
        kind = next((found.kind for found in self.segments.all() if found.identifier == segment_id), None)
        volume = labelmap_volume(stroke)
        if kind and volume and (filled := bounding_box(volume.array)):
            array, box = labels_on_grid(volume.cropped(filled), self.grid)
            self._brushed.append((kind.layer, flat_indices(array > 0, box, self.grid.shape)))

    def sync(self) -> Labels:
        """Record new edits, and return the labels as they now stand."""
        recorded, (revision, shown) = self.revision, self._absorbed()
        if revision is None:
            return shown
        if revision is not recorded or any(self.segments.is_split(layer) for layer in Layer):
            self._show(revision, shown, restore_segments=False)
            return dataclasses.replace(revision.labels, kinds=shown.kinds | self._kinds_shown())
        self.drafts.store(revision.draft)
        return shown

    def take(self, draft: Draft) -> Labels:
        """Put a new draft under the edits."""
        self.drafts.add(draft)
        revision, shown = self._absorbed()
        revision = dataclasses.replace(revision, draft=draft) if revision else Revision.keeping(draft, shown)
        if shown.kinds:
            self.before_change()
        self._show(revision, shown)
        self.review = self.review.drafted(revision.labels, self.measure(revision.labels).lesion_cm3)
        return revision.labels

    def change(self, how: Callable[[Revision], Revision]) -> Labels:
        """One step for Undo."""
        revision, shown = self._absorbed()
        if revision is None:
            raise COVIDSegError("The model's probabilities are not in this scene. Click Segment; your edits will stay.")
        changed = how(revision)
        self.before_change()
        self._show(changed, shown)
        return changed.labels

    def set_threshold(self, threshold: float) -> Labels:
        return self.change(lambda revision: dataclasses.replace(revision, threshold=threshold))

    def start_over(self) -> Labels:
        return self.change(lambda revision: Revision(revision.draft))

    def click(self, tool: Click, ras: Sequence[float]) -> Labels:
        scan = volume_of(self.volume_node)
        return self.change(lambda revision: tool(revision, scan, voxel_at(self.node, scan.grid, ras)))

    @property
    def review_text(self) -> str:
        return self.node.GetAttribute(_REVIEW_ATTRIBUTE) or ""

    @property
    def review(self) -> Review:
        text = self.review_text
        return Review.from_record(json.loads(text), "This segmentation's sign-off record") if text else Review()

    @review.setter
    def review(self, review: Review) -> None:
        self.node.SetAttribute(_REVIEW_ATTRIBUTE, json.dumps(review.to_record()))

    def is_signed(self) -> bool:
        review = self.review
        return review.state != ReviewState.DRAFT and review.is_signed_for(self.read().digest())

    def _kinds_shown(self) -> set[Kind]:
        return {found.kind for found in self.segments.all() if found.kind}

    def _absorbed(self) -> tuple[Revision | None, Labels]:
        revision, shown = self.revision, self.read()
        brushed, self._brushed = self._brushed, []
        if revision:
            revision = revision.absorbing(shown)
            for layer, indices in brushed:
                revision = revision.pinning(**{layer: Pins.holding(shown.layer(layer), indices)})
        return revision, shown

    def _show(self, revision: Revision, shown: Labels, *, restore_segments: bool = True) -> None:
        labels, segments = revision.labels, self.segments
        self.is_writing = True
        modifying = self.node.StartModify()
        try:
            for layer in Layer:
                other_kinds = restore_segments and labels.kinds_in(layer) != shown.kinds_in(layer)
                same = all(map(np.array_equal, labels.layer(layer), shown.layer(layer)))
                if other_kinds or not same or segments.is_split(layer):
                    segments.write(labels, layer)
            if not shown.kinds_in(Layer.LUNGS):
                segments.outline_lungs()
            if not shown.kinds_in(Layer.LOBES):
                segments.show_lobes(False)
            self._revision = revision.to_tag(), revision
            segments.set_tags({SOURCE_TAG: revision.draft.source.to_tag(), EDITS_TAG: self._revision[0]})
            self.drafts.store(revision.draft)
        finally:
            self.node.EndModify(modifying)
            self.is_writing = False


_cases: list[Case] = []


def case_of(node: Any) -> Case:
    if not (node and node.IsA("vtkMRMLSegmentationNode") and in_scene(node)):
        raise COVIDSegError("This is not a segmentation in the scene. Give the node that segmenting returned.")
    forget_removed_cases()
    if not any(case.node is node for case in _cases):
        _cases.append(Case(node))
    return next(case for case in _cases if case.node is node)


def is_case(node: Any) -> bool:
    """Whether a model drafted this segmentation, or the reader has worked on it here."""
    return is_drafted(node) or any(case.node is node for case in _cases)


def forget_removed_cases() -> None:
    _cases[:] = [case for case in _cases if in_scene(case.node)]


def in_scene(node: Any) -> bool:
    return bool(node.GetScene() and node.GetScene().IsNodePresent(node))
