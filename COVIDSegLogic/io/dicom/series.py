"""Sort a heap of files into DICOM series, from their headers."""

from __future__ import annotations

import itertools
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from ...imaging.boxes import Array
from ...imaging.volume import Grid
from .datasets import PixelPlace, read_dataset, read_header
from .files import File, is_dicom

# pydicom quotes malformed values in its warnings, and those may be the patient's. They come whenever a value is first
# used, in any thread, so a context manager cannot hold them.
warnings.filterwarnings("ignore", module="pydicom")

_SAME_POSITION_MM = 0.01
_SHORTEST_SWEEP = 5
_SAME_PLANE = 0.002
_GROUPS_WITH_TAGS = (
    "PixelMeasuresSequence",
    "CTReconstructionSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)
_SERIES_UIDS = ("SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: a file, or one frame of an enhanced file."""

    path: File
    header: Dataset
    number: int | None
    position: Array
    cosines: Array
    pixel_mm: tuple[float, ...]
    slope: float
    intercept: float
    pixels: PixelPlace | None

    @property
    def normal(self) -> Array:
        return np.asarray(np.cross(self.cosines[:3], self.cosines[3:]))

    def grid(self, count: int, step: Array, origin: Array) -> Grid:
        """For `count` planes like this one."""
        affine = np.eye(4)
        affine[:3] = np.column_stack(
            [step, self.cosines[3:] * self.pixel_mm[0], self.cosines[:3] * self.pixel_mm[1], origin]
        )
        return Grid((count, int(self.header.Rows), int(self.header.Columns)), affine)


@dataclass
class Series:
    frames: list[Frame]
    label: str = ""
    """What --series takes to choose it."""
    heights: Array = field(init=False)

    def __post_init__(self) -> None:
        heights = np.array([frame.position for frame in self.frames]) @ self.frames[0].normal
        order = np.argsort(heights, kind="stable")
        self.frames, self.heights = [self.frames[index] for index in order], heights[order]

    @property
    def header(self) -> Dataset:
        return self.frames[0].header

    def tag(self, keyword: str) -> str:
        """Also from where an enhanced or a converted multi-frame file keeps it."""
        places = (frame_item(self.header, self.frames[0].number or 0, name) for name in _GROUPS_WITH_TAGS)
        return text(self.header, keyword) or next(filter(None, (text(place, keyword) for place in places)), "")

    def shared_uid(self, keyword: str) -> str:
        """Empty unless it is valid and the same on every slice."""
        uid = self.tag(keyword)
        return uid if is_valid_uid(uid) and all(text(frame.header, keyword) == uid for frame in self.frames) else ""

    @property
    def patient_id(self) -> str:
        return text(self.header, "PatientID")

    @property
    def kernel(self) -> str:
        return self.tag("ConvolutionKernel")

    @property
    def thickness_mm(self) -> float:
        return float(self.tag("SliceThickness") or 0)

    @property
    def is_axial(self) -> bool:
        return bool(abs(self.frames[0].normal[2]) > 0.7)

    @property
    def step_mm(self) -> float:
        return float(np.median(np.diff(self.heights))) if len(self.frames) > 1 else self.thickness_mm

    @property
    def repeats(self) -> Array:
        return np.flatnonzero(np.diff(self.heights) < _SAME_POSITION_MM)

    def __str__(self) -> str:
        step = f" at {self.step_mm:.3g} mm" if len(self.frames) > 1 else ""
        kernel = self.kernel and f", kernel {self.kernel}"
        return f"{self.label} ({len(self.frames)} {'axial ' * self.is_axial}slices{step}{kernel})"


@dataclass
class Contents:
    series: list[Series] = field(default_factory=list)
    other_kinds: set[str] = field(default_factory=set)
    broken: list[tuple[File, str]] = field(default_factory=list)
    """Each with its series UID, where that could be read."""


def text(header: Dataset, keyword: str) -> str:
    value = header.get(keyword)
    if isinstance(value, pydicom.multival.MultiValue):
        return "/".join(map(str, value))
    return "" if value is None else str(value).strip()


def is_valid_uid(value: str) -> bool:
    return pydicom.uid.UID(value, validation_mode=pydicom.config.IGNORE).is_valid


def frame_item(header: Dataset, number: int, sequence: str) -> Dataset:
    """A frame's own item of this functional group, or else the shared one, or else the header itself."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [Dataset()])[number]
    shared = (header.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    item: Dataset = (own.get(sequence) or shared.get(sequence) or [header])[0]
    return item


def survey(files: Iterable[File]) -> Contents:
    contents = Contents()
    frames: list[Frame] = []
    for path in filter(is_dicom, files):
        header = Dataset()
        try:
            header, pixels = read_header(path)
            if kind := _other_kind(header):
                contents.other_kinds.add(kind)
                continue
            frames += frames_of(path, header, pixels)
        except Exception:  # pydicom raises a dozen unrelated types for a broken file.
            contents.broken.append((path, text(header, "SeriesInstanceUID")))
    contents.series = [series for group in _grouped(frames) for series in _separate(group)]
    _label(contents.series)
    return contents


def _other_kind(header: Dataset) -> str:
    """What this is, if not a CT slice."""
    if "DirectoryRecordSequence" in header:
        return "DICOMDIR"
    storage = header.get("SOPClassUID")
    # Anonymisers drop the modality, and then the kind of object tells.
    modality = text(header, "Modality") or ("CT" if not storage or "CT Image" in storage.name else storage.name)
    if modality != "CT":
        return modality
    if "LOCALIZER" in text(header, "ImageType"):
        return "a scout"
    is_picture = storage and "Secondary Capture" in storage.name and "ImagePositionPatient" not in header
    if is_picture or header.get("SamplesPerPixel", 1) > 1 or (storage and "Raw Data" in storage.name):
        return "a screen capture"
    return ""


def frames_of(path: File, header: Dataset, pixels: PixelPlace | None = None) -> list[Frame]:
    if not header.Rows or not header.BitsAllocated:
        raise ValueError("no image")
    count = len(header.get("PerFrameFunctionalGroupsSequence") or [None])
    frames = []
    for number in range(count):
        item = partial(frame_item, header, number)
        rescales = map(item, ("PixelValueTransformationSequence", *_GROUPS_WITH_TAGS[2:]))
        rescale = next((one for one in rescales if "RescaleIntercept" in one), header)
        frames.append(
            Frame(
                path,
                header,
                number if count > 1 else None,
                np.array(item("PlanePositionSequence").ImagePositionPatient, float).reshape(3),
                np.array(item("PlaneOrientationSequence").ImageOrientationPatient, float).reshape(6),
                tuple(map(float, item("PixelMeasuresSequence").PixelSpacing)),
                float(rescale.get("RescaleSlope") or 1),
                float(rescale.get("RescaleIntercept") or 0),
                pixels,
            )
        )
    return frames


def _grouped(frames: list[Frame]) -> list[list[Frame]]:
    """By series, and by the plane's geometry. A UID that only one slice has is an anonymiser's, and tells nothing."""
    uids = [[text(frame.header, keyword) for keyword in _SERIES_UIDS] for frame in frames]
    uses = Counter(uid for own in uids for uid in own)
    keywords = ("PatientID", "SeriesNumber", "ConvolutionKernel", "Rows", "Columns")
    groups: dict[tuple[str, ...], list[tuple[Array, list[Frame]]]] = defaultdict(list)
    for frame, own in zip(frames, uids, strict=True):
        key = (*(text(frame.header, keyword) for keyword in keywords), *(uid if uses[uid] > 1 else "" for uid in own))
        plane = np.array([*frame.cosines, *frame.pixel_mm])
        # Not by rounding, which would part two values that differ by 1e-6 across a boundary.
        if not (
            alike := next((group for first, group in groups[key] if np.abs(first - plane).max() < _SAME_PLANE), [])
        ):
            groups[key].append((plane, alike))
        alike.append(frame)
    return [group for by_plane in groups.values() for _, group in by_plane]


def _separate(frames: list[Frame]) -> list[Series]:
    """Drop copies of files, and part acquisitions that cover the same anatomy twice."""
    series = Series(frames)
    copies = {index + 1 for index in series.repeats if _same_image(*series.frames[index : index + 2])}
    frames = [frame for index, frame in enumerate(series.frames) if index not in copies]
    parts = sorted(map(Series, _acquisitions(frames)), key=lambda part: part.heights[0])
    # Step-and-shoot scanners number each rotation, and those belong together.
    if any(after.heights[0] < before.heights[-1] + _SAME_POSITION_MM for before, after in itertools.pairwise(parts)):
        return [found for part in parts for found in _separate(part.frames)]
    return [Series(frames)]


def _acquisitions(frames: list[Frame]) -> list[list[Frame]]:
    """By their numbers, or else where the table turns back in the order of the images."""
    numbered = defaultdict(list)
    for frame in frames:
        numbered[text(frame.header, "AcquisitionNumber")].append(frame)
    images = {frame.header.get("InstanceNumber") or 0: frame for frame in frames}
    if len(numbered) > 1 or len(images) < len(frames):
        return list(numbered.values())
    ordered = [images[number] for number in sorted(images)]
    steps = np.diff(np.array([frame.position for frame in ordered]) @ ordered[0].normal)
    edges = [0, *(np.flatnonzero(steps * np.sign(steps).sum() < 0) + 1), len(ordered)]
    sweeps = [ordered[start:stop] for start, stop in itertools.pairwise(edges)]
    # Shuffled numbers also turn back, but every few slices.
    return sweeps if min(map(len, sweeps)) >= _SHORTEST_SWEEP else [frames]


def _same_image(first: Frame, second: Frame) -> bool:
    if first.number != second.number:
        return False
    return bool(read_dataset(first.path, pixels=True).PixelData == read_dataset(second.path, pixels=True).PixelData)


def _label(found: list[Series]) -> None:
    numbers = [text(series.header, "SeriesNumber") or "0" for series in found]
    for index, (series, number) in enumerate(zip(found, numbers, strict=True)):
        series.label = number if numbers.count(number) == 1 else f"{number}.{numbers[: index + 1].count(number)}"
