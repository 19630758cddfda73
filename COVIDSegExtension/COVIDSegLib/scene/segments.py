"""Read and write a segmentation node's segments through their own arrays; slicer.util is too slow to follow a brush."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk

from COVIDSegLogic.editing.pins import Pins
from COVIDSegLogic.imaging.boxes import Array, Box, bounding_box, copied_into_box, full_box, padded_box
from COVIDSegLogic.imaging.flat import indices_within
from COVIDSegLogic.imaging.regrid import labels_on_grid, outside_cm3
from COVIDSegLogic.imaging.volume import Grid
from COVIDSegLogic.masks.kinds import ESTIMATED_TAG, KIND_TAG, SOURCE_TAG, Kind, Layer, UnknownSegmentError, kind_of
from COVIDSegLogic.masks.labels import Labels, Source, segment_tags
from COVIDSegLogic.masks.lobes import add_lungs_of_lobes
from COVIDSegLogic.support.errors import COVIDSegError

from .labelmaps import LABELMAP, labelmap_volume, new_labelmap, tag_of
from .volumes import image_grid

_SURFACE = "Closed surface"
_LUNG_FILL_OPACITY = 0.0


@dataclass(frozen=True)
class SceneSegment:
    identifier: str
    segment: Any
    kind: Kind | None
    is_unknown: bool = False

    @property
    def image(self) -> Any:
        return self.segment.GetRepresentation(LABELMAP)


def is_drafted(node: Any) -> bool:
    segmentation = node.GetSegmentation()
    return any(tag_of(segmentation.GetSegment(identifier), SOURCE_TAG) for identifier in segmentation.GetSegmentIDs())


class Segments:
    """The segments of `node`, on `grid`."""

    def __init__(self, node: Any, grid: Grid) -> None:
        self.node = node
        self.grid = grid

    def all(self) -> list[SceneSegment]:
        segmentation = self.node.GetSegmentation()
        found = []
        for identifier in segmentation.GetSegmentIDs():
            segment = segmentation.GetSegment(identifier)
            try:
                found.append(
                    SceneSegment(identifier, segment, kind_of(segment.GetName() or "", tag_of(segment, KIND_TAG)))
                )
            except UnknownSegmentError:
                found.append(SceneSegment(identifier, segment, None, is_unknown=True))
        return found

    def of_layer(self, layer: Layer) -> list[SceneSegment]:
        return [found for found in self.all() if found.kind and found.kind.layer == layer]

    def tag(self, name: str) -> str:
        return next(filter(None, (tag_of(found.segment, name) for found in self.all() if found.kind)), "")

    def set_tags(self, tags: dict[str, str]) -> None:
        """On every segment, so that they outlive the deletion of any one."""
        for found in self.all():
            for name, value in tags.items() if found.kind else ():
                found.segment.SetTag(name, value)
            # Even with nothing changed, or Undo would skip this step and take back the reader's last stroke.
            found.segment.Modified()

    def not_counted(self) -> list[str]:
        """The names of segments with voxels that may or may not be lesions."""
        return [found.segment.GetName() for found in self.all() if found.is_unknown and self._mask(found)[0].any()]

    def kinds(self) -> set[Kind]:
        return {found.kind for found in self.all() if found.kind}

    def read(self, before: Labels | None = None, layers: Iterable[Layer] = Layer) -> Labels:
        """In new arrays."""
        self._use_labelmaps()
        labels = Labels.empty(self.grid)
        labels.source = Source.from_tag(self.tag(SOURCE_TAG))
        for layer in layers:
            contested = before if self.is_split(layer) else None
            segments = self.of_layer(layer)
            for kind in Kind:
                for found in (found for found in segments if found.kind == kind):
                    labels.paint(kind, *self._placed(found), found.segment.GetLabelValue(), contested)
        labels.lobes_are_estimated = bool(self.tag(ESTIMATED_TAG))
        add_lungs_of_lobes(labels)
        return labels

    def mark(self, layer: Layer) -> list[Any]:
        """Changes when Slicer is told that the layer's voxels have."""
        return [
            (found.kind, found.segment.GetLabelValue(), found.image and found.image.GetMTime())
            for found in self.of_layer(layer)
        ]

    def differences(self, labels: Labels, layer: Layer) -> Pins:
        """The voxels at which the segments are unlike `labels`, as the segments have them."""
        self._use_labelmaps()
        if plain := self._plain(layer):
            found = Pins.where_different(self._planes(*plain), labels.layer(layer))
            # A deleted segment may have left its voxels in the labelmap.
            if np.isin(found.values, [0, *(kind.label for kind in self.kinds() if kind.layer == layer)]).all():
                return found
        return Pins.where_different(self.read(labels, [layer]).layer(layer), labels.layer(layer))

    def update(self, labels: Labels, layer: Layer, indices: Array) -> None:
        """As `write`, where the segments can differ from `labels` only at these voxels."""
        if plain := self._plain(layer):
            array, box = plain
            values = labels.layer(layer).ravel()[indices]
            inside, local = indices_within(indices, box, self.grid.shape)
            shown = [kind.label for kind in self.kinds() if kind.layer == layer]
            missing = (kind.label for kind in labels.kinds_in(layer) if kind.label not in shown)
            if not values[~inside].any() and not any((values == label).any() for label in missing):
                array.ravel()[local] = values[inside]
                self._announce(self.of_layer(layer)[0].image, self._has_surfaces())
                return
        self.write(labels, layer)

    def _plain(self, layer: Layer) -> tuple[Array, Box] | None:
        """The layer's one labelmap and its box, if it is laid out as `write` leaves it."""
        ours = self.of_layer(layer)
        image = ours[0].image if ours else None
        sharing = [found for found in self.all() if found.image is image]
        if not (volume := labelmap_volume(image)) or sharing != ours or volume.array.dtype != np.uint8:
            return None
        box = volume.grid.box_in(self.grid)
        has_own_values = all(found.kind and found.segment.GetLabelValue() == found.kind.label for found in ours)
        return (volume.array, box) if has_own_values and box and box == padded_box(box, 0, self.grid.shape) else None

    def _planes(self, array: Array, box: Box) -> Iterator[Array]:
        """Each slice of the whole grid, in one buffer that stays in the cache."""
        plane = np.zeros(self.grid.shape[1:], np.uint8)
        for number in range(self.grid.shape[0]):
            if box[0].start <= number <= box[0].stop:
                plane[box[1:]] = array[number - box[0].start] if number < box[0].stop else 0
            yield plane

    def is_split(self, layer: Layer) -> bool:
        """Slicer moves a segment to a labelmap of its own when it is painted over its neighbour."""
        return len({found.image for found in self.of_layer(layer)}) > 1

    def write(self, labels: Labels, layer: Layer) -> None:
        """Put all of a layer's segments on one new labelmap, keeping their names, colours and identifiers."""
        segmentation = self.node.GetSegmentation()
        self._use_labelmaps()
        had_surfaces = self._has_surfaces()
        self._part_from_others(layer)
        box = bounding_box(labels.layer(layer)) or full_box((1, 1, 1))
        array = labels.layer(layer)[box].copy()
        values = self._label_values(labels, layer, array, box)
        image = new_labelmap(array, box, self.grid)
        for identifier, value in values.items():
            segment = segmentation.GetSegment(identifier)
            segment.SetLabelValue(value)
            segment.AddRepresentation(LABELMAP, image)
        for kind in labels.kinds_in(layer):
            if kind.label not in values.values():
                self._add(kind, image, segment_tags(kind, labels))
        for found in self.of_layer(layer):
            if found.identifier not in values and found.image is not image:
                segmentation.RemoveSegment(found.identifier)
        self._announce(image, had_surfaces)

    def _has_surfaces(self) -> bool:
        return bool(self.node.GetSegmentation().ContainsRepresentation(_SURFACE))

    def _announce(self, image: Any, with_surfaces: bool) -> None:
        image.GetPointData().GetScalars().Modified()
        image.Modified()
        if with_surfaces:
            self.node.GetSegmentation().CreateRepresentation(_SURFACE, True)

    def _label_values(self, labels: Labels, layer: Layer, array: Array, box: Box) -> dict[str, int]:
        """A second segment of one kind keeps those of its voxels that are still of that kind."""
        values: dict[str, int] = {}
        for number, found in enumerate(self.of_layer(layer), len(Kind)):
            if found.kind not in labels.kinds or found.kind is None:
                continue
            if found.kind.label in values.values():
                array[copied_into_box(*self._mask(found), box) & (array == found.kind.label)] = values[
                    found.identifier
                ] = number
            else:
                values[found.identifier] = found.kind.label
        return values

    def _part_from_others(self, layer: Layer) -> None:
        ours = self.of_layer(layer)
        for found in self.all():
            if found not in ours and any(found.image is one.image for one in ours):
                self.node.GetSegmentation().SeparateSegmentLabelmap(found.identifier)

    def _add(self, kind: Kind, image: Any, tags: dict[str, str]) -> None:
        segmentation = self.node.GetSegmentation()
        segment = slicer.vtkSegment()
        segment.SetName(kind.title)
        segment.SetColor(*kind.colour)
        for name, value in tags.items():
            segment.SetTag(name, value)
        segment.SetLabelValue(kind.label)
        segment.AddRepresentation(LABELMAP, image)
        later = [found for layer in list(Layer)[list(Layer).index(kind.layer) + 1 :] for found in self.of_layer(layer)]
        identifier = segmentation.GenerateUniqueSegmentID() if segmentation.GetSegment(kind.key) else kind.key
        segmentation.AddSegment(segment, identifier, later[0].identifier if later else "")

    def outline_lungs(self) -> None:
        """A tint over the lungs would hide the faint ground-glass that the reader is looking for."""
        self.node.CreateDefaultDisplayNodes()
        for found in self.of_layer(Layer.LUNGS):
            self.node.GetDisplayNode().SetSegmentOpacity2DFill(found.identifier, _LUNG_FILL_OPACITY)
            self.node.GetDisplayNode().SetSegmentOpacity3D(found.identifier, 0.15)

    def show_lobes(self, shown: bool) -> None:
        self.node.CreateDefaultDisplayNodes()
        display = self.node.GetDisplayNode()
        for found in self.of_layer(Layer.LOBES):
            display.SetSegmentVisibility(found.identifier, shown)
            display.SetSegmentOpacity2DFill(found.identifier, _LUNG_FILL_OPACITY)

    def are_lobes_shown(self) -> bool:
        display = self.node.GetDisplayNode()
        return bool(display) and any(display.GetSegmentVisibility(one.identifier) for one in self.of_layer(Layer.LOBES))

    def _placed(self, found: SceneSegment) -> tuple[Array, Box]:
        volume = labelmap_volume(found.image)
        if found.kind and volume and (cm3 := outside_cm3(volume, found.segment.GetLabelValue(), self.grid)):
            raise COVIDSegError(
                f"{cm3:.3g} cm³ of {found.segment.GetName()!r} lies outside the scan. "
                "Check that both are of the same examination, or erase that part in the Segment Editor."
            )
        return labels_on_grid(volume, self.grid) if volume else (np.zeros((0, 0, 0), np.uint8), full_box((0, 0, 0)))

    def _mask(self, found: SceneSegment) -> tuple[Array, Box]:
        array, box = self._placed(found)
        return array == found.segment.GetLabelValue(), box

    def _use_labelmaps(self) -> None:
        if self.node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
            if not self.node.CreateBinaryLabelmapRepresentation():
                raise COVIDSegError("This segmentation cannot be turned into a labelmap. Choose another.")
            self.node.SetSourceRepresentationToBinaryLabelmap()


def own_grid(node: Any) -> Grid:
    """For a segmentation that names no volume."""
    segmentation = node.GetSegmentation()
    geometry = segmentation.DetermineCommonLabelmapGeometry(
        segmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_AND_REFERENCE_GEOMETRY, None
    )
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    if not geometry or not slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, image, False):
        raise COVIDSegError("This segmentation is empty. Segment a chest CT first.")
    image.GetImageToWorldMatrix(matrix)
    return image_grid(image, matrix)
