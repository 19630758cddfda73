"""A copy of a case's segments that holds nothing of Slicer's, so that it can be saved while the reader goes on."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from COVIDSegLogic.imaging.boxes import Array, Box, copied_into_box, full_box, padded_box
from COVIDSegLogic.io.layout import SEGMENTATION_FILE
from COVIDSegLogic.io.seg_nrrd import SegmentEntry, write_segments
from COVIDSegLogic.masks.kinds import ESTIMATED_TAG, SOURCE_TAG
from COVIDSegLogic.masks.labels import Labels, Part, Source
from COVIDSegLogic.masks.lobes import add_lungs_of_lobes

from .case import Case
from .files import write_segmentation
from .labelmaps import labelmap_volume, tags_of

_NO_VOXELS = np.zeros((0, 0, 0), np.uint8), full_box((0, 0, 0))


class Snapshot:
    """Take it just after `Case.sync`. Its methods may then run in another thread."""

    def __init__(self, case: Case) -> None:
        segments = case.segments
        self._grid, found = segments.grid, segments.all()
        images = list(dict.fromkeys(one.image for one in found))
        copies = [self._copy_of(image) for image in images]
        self._layers = [copy for copy in copies if copy]
        self._kinds = [one.kind for one in found]
        self._source, self._is_estimated = Source.from_tag(segments.tag(SOURCE_TAG)), bool(segments.tag(ESTIMATED_TAG))
        self._segments = [
            SegmentEntry(
                one.segment.GetName() or "",
                images.index(one.image),
                one.segment.GetLabelValue(),
                tags_of(one.segment),
                one.identifier,
                one.segment.GetColor(),
            )
            for one in found
        ]
        self._by_slicer: tuple[Labels, bytes] | None = None
        if None in copies:
            with tempfile.TemporaryDirectory() as folder:
                write_segmentation(case.node, path := Path(folder) / SEGMENTATION_FILE)
                self._by_slicer = case.read(), path.read_bytes()

    def labels(self) -> Labels:
        if self._by_slicer:
            return self._by_slicer[0]
        labels = Labels.empty(self._grid)
        labels.source, labels.lobes_are_estimated = self._source, self._is_estimated
        labels.paint_all(
            Part(kind, self._whole_layers[segment.layer], full_box(self._grid.shape), segment.value)
            for segment, kind in zip(self._segments, self._kinds, strict=True)
            if kind
        )
        add_lungs_of_lobes(labels)
        return labels

    def write(self, path: Path) -> None:
        if self._by_slicer:
            path.write_bytes(self._by_slicer[1])
        else:
            write_segments(path, self._grid, self._whole_layers, self._segments)

    @cached_property
    def _whole_layers(self) -> list[Array]:
        return [copied_into_box(array, box, full_box(self._grid.shape)) for array, box in self._layers]

    def _copy_of(self, image: Any) -> tuple[Array, Box] | None:
        """None for a labelmap that does not lie on the scan's voxels, which only Slicer can write whole."""
        if not (volume := labelmap_volume(image)):
            return _NO_VOXELS
        box = volume.grid.box_in(self._grid)
        fits_a_byte = volume.array.dtype == np.uint8 or volume.array.max() <= np.iinfo(np.uint8).max
        if not box or box != padded_box(box, 0, self._grid.shape) or not fits_a_byte:
            return None
        return volume.array.astype(np.uint8), box
