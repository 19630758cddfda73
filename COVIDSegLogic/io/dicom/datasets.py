"""Parse one DICOM file."""

import copy
import itertools
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO, cast

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from .files import File, is_dicom

_DECIMAL_TAGS = tuple(
    map(
        Tag,
        (
            *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
            *("SpacingBetweenSlices", "RescaleSlope", "RescaleIntercept", "PatientWeight", "PatientSize"),
        ),
    )
)
_LAYOUT_KEYWORDS = "SamplesPerPixel NumberOfFrames Rows Columns BitsAllocated BitsStored HighBit PixelRepresentation"
LAYOUT_TAGS = tuple(map(Tag, _LAYOUT_KEYWORDS.split()))
_DECODING_TAGS = (
    *LAYOUT_TAGS,
    *map(Tag, ("PhotometricInterpretation", "ExtendedOffsetTable", "ExtendedOffsetTableLengths")),
)


@dataclass(frozen=True)
class PixelPlace:
    """Where a file's pixels begin, so that they can be read without parsing its header again."""

    offset: int
    is_implicit_vr: bool
    is_little_endian: bool


def read_dataset(file: File, *, pixels: bool) -> pydicom.Dataset:
    with file.open("rb") as stream:
        return _parsed(stream, pixels=pixels)


def read_header(file: File) -> tuple[pydicom.Dataset, PixelPlace | None]:
    """A deflated file's pixels have no place of their own."""
    with file.open("rb") as stream:
        header, offset = _parsed(stream, pixels=False), stream.tell()
    # An element knows how it was really written, which is not always as its file declares.
    rows = header.get_item("Rows")
    is_deflated = header.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
    if is_deflated or not isinstance(rows, RawDataElement):
        return header, None
    return header, PixelPlace(offset, rows.is_implicit_VR, rows.is_little_endian)


def read_pixels(file: File, header: pydicom.Dataset, place: PixelPlace | None) -> pydicom.Dataset:
    """The pixels, and what it takes to decode them."""
    if place is None:
        return read_dataset(file, pixels=True)
    dataset = pydicom.Dataset({tag: header[tag] for tag in _DECODING_TAGS if tag in header})
    dataset.file_meta = copy.copy(header.file_meta)
    with file.open("rb") as stream:
        stream.seek(place.offset)
        elements = data_element_generator(cast("BinaryIO", stream), place.is_implicit_vr, place.is_little_endian)
        dataset.update({element.tag: element for element in itertools.islice(elements, 1)})
    return dataset


def _parsed(stream: IO[bytes], *, pixels: bool) -> pydicom.Dataset:
    dataset = pydicom.dcmread(cast("BinaryIO", stream), force=True, stop_before_pixels=not pixels)
    # Scanners set to a European locale write "0,7". pydicom has not parsed the values yet.
    for tag in _DECIMAL_TAGS:
        if isinstance(raw := dataset.get_item(tag), RawDataElement) and raw.value and b"," in raw.value:
            dataset[tag] = raw._replace(value=raw.value.replace(b",", b"."))
    return dataset


def is_segmentation(path: Path) -> bool:
    with suppress(Exception):  # pydicom raises a dozen unrelated types for a broken file.
        return is_dicom(path) and "SegmentSequence" in read_dataset(path, pixels=False)
    return False
