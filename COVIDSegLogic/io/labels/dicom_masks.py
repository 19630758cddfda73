"""The masks in a DICOM Segmentation."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels.utils import iter_pixels

from ...imaging.boxes import Array, full_box
from ...imaging.volume import Grid, Volume, check_size
from ...masks.kinds import KIND_TAG, Kind, UnknownSegmentError, kind_of
from ...support.errors import COVIDSegError, one_line
from ..dicom.datasets import read_dataset
from ..dicom.pixels import source_slices
from ..dicom.series import Frame, frame_item, frames_of, text
from ..scan import Scan
from .mask import Mask

_SAME_SLICE_MM = 0.1
_ON_LATTICE_STEPS = 0.1


@dataclass(frozen=True)
class _Stack:
    """A grid for the frames, and the slices of it that each frame fills."""

    grid: Grid
    slices: list[Array]


def masks_in_dicom(path: Path, scan: Scan | None) -> list[Mask]:
    try:
        return _masks(read_dataset(path, pixels=True), path, scan)
    except (COVIDSegError, MemoryError):
        raise
    except Exception as error:  # pydicom raises a dozen unrelated types for a broken file.
        raise COVIDSegError(
            f"The segmentation is truncated or damaged ({one_line(error)[:160]}). Export it again."
        ) from error


def _masks(dataset: pydicom.Dataset, path: Path, scan: Scan | None) -> list[Mask]:
    if "SegmentSequence" not in dataset:
        raise COVIDSegError("This DICOM file is no segmentation. Give a DICOM SEG.")
    _check_belongs(dataset, scan)
    frames = frames_of(path, dataset)
    stack = _on_source_slices(frames, scan) or _on_own_slices(frames, scan)
    check_size(stack.grid.shape, "The segmentation")
    is_label_map = dataset.SegmentationType == "LABELMAP"
    images: dict[int, Array] = defaultdict(lambda: np.zeros(stack.grid.shape, np.uint16 if is_label_map else np.uint8))
    # pydicom cannot take frames one by one where they begin in the middle of a byte.
    is_aligned = dataset.Rows * dataset.Columns * dataset.BitsAllocated % 8 == 0
    planes = iter_pixels(dataset) if is_aligned else dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    for index, (plane, slices) in enumerate(zip(planes, stack.slices, strict=True)):
        if is_label_map:
            images[0][slices] = plane
            continue
        if dataset.SegmentationType == "FRACTIONAL" and not np.isin(plane, (0, dataset.MaximumFractionalValue)).all():
            raise COVIDSegError("This segmentation holds probabilities, not labels. Export it as a binary one.")
        images[int(frame_item(dataset, index, "SegmentIdentificationSequence").ReferencedSegmentNumber)][slices] |= (
            plane > 0
        )
    volumes = {number: Volume(image, stack.grid) for number, image in images.items()}
    blank = Volume(np.zeros((1, 1, 1), np.uint8), stack.grid.cropped(full_box((1, 1, 1))))
    return [
        Mask(
            volumes.get(0 if is_label_map else number, blank),
            number if is_label_map else 1,
            text(segment, "SegmentLabel") or str(number),
            number,
            _kind_tag(segment),
        )
        for segment in dataset.SegmentSequence
        if (number := int(segment.SegmentNumber))
    ]


def _check_belongs(dataset: pydicom.Dataset, scan: Scan | None) -> None:
    own = scan.series.shared_uid("FrameOfReferenceUID") if scan and scan.series else ""
    if own and text(dataset, "FrameOfReferenceUID") not in ("", own):
        raise COVIDSegError("This segmentation is of another scan, by its frame of reference. Give its own series.")


def _kind_tag(segment: pydicom.Dataset) -> dict[str, str]:
    """By its codes, where its name says nothing."""
    with suppress(UnknownSegmentError):
        kind_of(text(segment, "SegmentLabel"))
        return {}
    coded = segment.SegmentedPropertyTypeCodeSequence[0]
    modifiers = [item.get("CodeValue") for item in coded.get("SegmentedPropertyTypeModifierCodeSequence", ())]
    for kind in Kind:
        if kind.code.value == coded.get("CodeValue") and modifiers == ([kind.side.value] if kind.side else []):
            return {KIND_TAG: kind.key}
    return {}


def _on_source_slices(frames: list[Frame], scan: Scan | None) -> _Stack | None:
    """If each frame lies on a slice of the series, it goes wherever the scan's grid has that slice."""
    if not (scan and scan.series) or abs(frames[0].normal @ (normal := scan.series.frames[0].normal)) < 0.9999:
        return None
    series, grid = scan.series, scan.volume.grid
    distances = np.abs(np.array([frame.position @ normal for frame in frames])[:, None] - series.heights)
    if distances.min(axis=1).max() > _SAME_SLICE_MM:
        return None
    sources = distances.argmin(axis=1)
    origin = grid.affine[:3, 3] + frames[0].position - series.frames[sources[0]].position
    shown = source_slices(series.heights, grid.shape[0])
    slices = [np.flatnonzero(shown == source) for source in sources]
    return _Stack(frames[0].grid(grid.shape[0], grid.affine[:3, 0], origin), slices)


def _on_own_slices(frames: list[Frame], scan: Scan | None) -> _Stack:
    """Empty frames are usually left out, so the step cannot be read from the positions alone."""
    first = frames[0]
    heights = np.array([frame.position @ first.normal for frame in frames])
    lowest, highest = (frames[index].position for index in (heights.argmin(), heights.argmax()))
    direction = (highest - lowest) / np.ptp(heights) if np.ptp(heights) > _SAME_SLICE_MM else first.normal
    measures, gaps = frame_item(first.header, 0, "PixelMeasuresSequence"), np.diff(np.unique(heights.round(2)))
    # The stated step is often a copy of a wrong one in the source, so the scan's own comes first.
    along_normal = np.abs(first.normal @ scan.volume.grid.affine[:3, :3]) if scan else np.zeros(3)
    stated = [measures.get(keyword) for keyword in ("SpacingBetweenSlices", "SliceThickness")]
    for step in filter(None, (along_normal.max(), stated[0], gaps.min() if len(gaps) else stated[1])):
        indices = (heights - heights.min()) / abs(float(step))
        if np.abs(indices - np.rint(indices)).max() < _ON_LATTICE_STEPS:
            count = round(indices.max()) + 1
            exact = np.ptp(heights) / (count - 1) if count > 1 else abs(float(step))
            return _Stack(first.grid(count, direction * exact, lowest), list(np.rint(indices).astype(int)[:, None]))
    raise COVIDSegError(
        "The frames of this segmentation are unevenly spaced. Give the DICOM series that it was drawn on."
    )
