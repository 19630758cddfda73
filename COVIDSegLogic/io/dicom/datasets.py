"""Parse one DICOM file."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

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


def read_dataset(file: File, *, pixels: bool) -> pydicom.Dataset:
    with file.open("rb") as stream:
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
