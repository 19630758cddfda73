"""Decode a DICOM series into Hounsfield units on an even grid."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

from ...imaging.boxes import Array
from ...imaging.volume import Volume, check_size
from ...support.errors import COVIDSegError, one_line
from .datasets import LAYOUT_TAGS, read_pixels
from .series import Frame, Series, text

_MOST_REPEATS = 8
_GAP_RATIO = 1.5
_EVEN_WITHIN_STEPS = 0.1
_DECODED_BY_ITK = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_PIXEL_TAGS = (*LAYOUT_TAGS, pydicom.tag.Tag("PixelData"))


def read_series(series: Series) -> tuple[Volume, list[str]]:
    """The scan, and what the user should know about how it was read."""
    _check_complete(series)
    first, heights = series.frames[0], series.heights - series.heights[0]
    count = len(heights)
    even = (
        count < 3
        or np.abs(heights - np.linspace(0, heights[-1], count)).max() < _EVEN_WITHIN_STEPS * np.diff(heights).min()
    )
    if not even:
        count = min(round(heights[-1] / np.diff(heights).min()) + 1, _MOST_REPEATS * count)
    shape = (count, int(first.header.Rows), int(first.header.Columns))
    check_size(shape, f"Series {series.label}")
    # From positions, not the normal or the thickness, so that gantry tilt and overlap are right.
    if count > 1:
        step = (series.frames[-1].position - first.position) / (count - 1)
    else:
        step = first.normal * (series.thickness_mm or 1)
    grid = first.grid(count, step, first.position)
    array = np.empty((len(heights), *shape[1:]), np.int16)
    for index, plane in enumerate(hounsfield_planes(series.frames)):
        array[index] = plane
    if even:
        return Volume(array, grid), []
    notice = (
        f"The slices are unevenly spaced, so the results lie on an even grid at {heights[-1] / (count - 1):.3g} mm."
    )
    return Volume(array[source_slices(heights, count)], grid), [notice]


def hounsfield_planes(frames: Sequence[Frame]) -> Iterator[Array]:
    for path, group in groupby(frames, key=lambda frame: frame.path):
        in_file = list(group)
        try:
            stored = _decode(in_file[0])
        except MemoryError:
            raise
        except Exception as error:  # The decoders raise a dozen unrelated types for a broken file.
            raise COVIDSegError(
                f"The DICOM file {path.name} is truncated or damaged ({one_line(error)[:160]}). Copy the series again."
            ) from error
        for frame in in_file:
            plane = stored[frame.number or 0].astype(np.float32)
            plane *= frame.slope
            plane += frame.intercept
            yield np.rint(plane, out=plane).clip(-32768, 32767, out=plane)


def _decode(frame: Frame) -> Array:
    """The stored values of every frame in its file."""
    dataset = read_pixels(frame.path, frame.header, frame.pixels)
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if "PixelData" not in dataset:
        raise ValueError("its pixels are cut off")
    shape = (-1, dataset.Rows, dataset.Columns)
    return (_decoded_by_itk(dataset) if syntax in _DECODED_BY_ITK else dataset.pixel_array).reshape(shape)


def _decoded_by_itk(dataset: pydicom.Dataset) -> Array:
    """ITK has the JPEG decoders that pydicom lacks, but reads only files. It gets one with nothing but the pixels."""
    import SimpleITK

    bare = pydicom.Dataset({tag: dataset[tag] for tag in _PIXEL_TAGS if tag in dataset})
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory(prefix="covidseg-") as folder:
        bare.save_as(path := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return np.asarray(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path, imageIO="GDCMImageIO")))


def _check_complete(series: Series) -> None:
    if len(series.repeats):
        raise COVIDSegError(
            f"Series {series.label} has different images at the same position, so it is several scans in one. "
            "Put one of them in a folder of its own."
        )
    steps = np.diff(series.heights)
    if len(steps) < 2:
        return
    padded = np.pad(steps, 1)
    lone = steps > _GAP_RATIO * np.maximum(padded[:-2], padded[2:])
    numbers = [int(frame.header.get("InstanceNumber") or 0) for frame in series.frames]
    # Gaps side by side pass for a thicker section, unless the image numbers skip in step with them.
    skipped = np.abs(np.diff(numbers))
    in_step = skipped.min() == 1 and np.allclose(steps, skipped * steps.min(), rtol=_EVEN_WITHIN_STEPS)
    for index in np.flatnonzero(lone | (in_step & (skipped > 1)))[:1]:
        before, after = (text(frame.header, "InstanceNumber") for frame in series.frames[index : index + 2])
        raise COVIDSegError(
            f"Slices are missing from series {series.label}: there is a gap of {steps[index]:.4g} mm between images "
            f"{before} and {after} (at {series.heights[index]:.5g} and {series.heights[index + 1]:.5g} mm). "
            "Copy the whole series again."
        )


def source_slices(heights: Array, count: int) -> Array:
    """For each slice of the even grid, the nearest true one, so that it holds real values and keeps its volume."""
    nearest = np.interp(np.linspace(heights[0], heights[-1], count), heights, np.arange(len(heights)))
    return np.asarray(np.rint(nearest), int)
