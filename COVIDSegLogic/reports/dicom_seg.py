"""A DICOM Segmentation of the source series."""

from typing import Any

import highdicom
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from .. import __version__
from ..imaging.boxes import Array, copied_into_box, full_box
from ..imaging.orientation import Orientation
from ..imaging.regrid import labels_on_grid
from ..imaging.volume import Volume
from ..io.dicom.series import Series
from ..io.scan import Scan
from ..masks.kinds import DRAWN_LAYERS, LUNG_CODE, Code, Kind, Layer
from ..masks.labels import Labels
from .dicom_sources import work_uids
from .reportable import Reportable

EQUIPMENT: dict[str, Any] = {
    "manufacturer": "COVIDSeg",
    "manufacturer_model_name": "COVIDSeg",
    "software_versions": __version__,
    "device_serial_number": "1",
}


def concept(code: Code) -> highdicom.sr.CodedConcept:
    return highdicom.sr.CodedConcept(code.value, code.scheme, code.meaning)


def segment_kinds(labels: Labels) -> list[Kind]:
    """In the order of their segment numbers."""
    return [kind for layer in DRAWN_LAYERS for kind in labels.kinds_in(layer)]


def algorithm_type(case: Reportable) -> str:
    return "MANUAL" if not case.labels.source else "AUTOMATIC" if case.is_untouched_draft else "SEMIAUTOMATIC"


def build_segmentation(case: Reportable, sources: list[Dataset]) -> highdicom.seg.Segmentation:
    scan, labels = case.source, case.labels
    assert scan.series
    kinds, how = segment_kinds(labels), algorithm_type(case)
    model = f"model {labels.source.model_hash[:12]}" if labels.source else None
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "COVIDSeg", codes.cid7162.ArtificialIntelligence, __version__, model
    )
    layers = {layer: _on_source_frames(scan, labels, layer) for layer in DRAWN_LAYERS}
    descriptions = []
    for number, kind in enumerate(kinds, 1):
        description = highdicom.seg.SegmentDescription(
            number,
            kind.title,
            concept(kind.category),
            concept(kind.code),
            how,
            algorithm if labels.source else None,
            anatomic_regions=[concept(LUNG_CODE)] if kind.layer == Layer.LESION else None,
            display_color=highdicom.color.CIELabColor.from_rgb(*(round(255 * part) for part in kind.colour)),
        )
        if kind.side:
            description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [
                concept(kind.side)
            ]
        descriptions.append(description)
    # highdicom would take gigabytes for the masks, so it lays out stand-ins, whose pixels are then replaced.
    planes = [(plane, kind.label) for kind in kinds for plane in layers[kind.layer]]
    packed = [np.packbits(plane == label, bitorder="little") for plane, label in planes]
    numbers = np.array([number * bits.any() for number, bits in enumerate(packed, 1)], "<u4").reshape(len(kinds), -1, 1)
    segmentation = highdicom.seg.Segmentation(
        list(map(_with_one_row_of_32, sources)),
        np.moveaxis(np.unpackbits(numbers.view(np.uint8), axis=-1, bitorder="little"), 0, -1)[:, None],
        "BINARY",
        descriptions,
        **work_uids("SEG", sources[0], f"{case.digest_without_lobes} {how} {model} {kinds}"),
        series_number=900,
        instance_number=1,
        content_label="COVIDSEG",
        series_description="COVIDSeg segmentation (research use)",
        **EQUIPMENT,
    )
    # With nothing drawn at all, highdicom keeps frames that are numbered 0, and any plane's zeros serve for them.
    frames = [packed[number - 1] for number in np.frombuffer(segmentation.PixelData, "<u4").tolist()]
    segmentation.Rows, segmentation.Columns = sources[0].Rows, sources[0].Columns
    segmentation.PixelData = _joined(frames, sources[0].Rows * sources[0].Columns)
    overlap = any(lesion[lungs > 0].any() for lesion, lungs in zip(*layers.values(), strict=True))
    segmentation.SegmentsOverlap = "YES" if overlap else "NO"
    # Afterwards, because highdicom puts the source's in place of any that it is given.
    segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence = _pixel_measures(scan.series)
    return segmentation


def _with_one_row_of_32(source: Dataset) -> Dataset:
    """Room for a stand-in, whose bits are the number of its true frame, or 0 if that is empty."""
    narrow = Dataset(dict(source.items()))
    narrow.file_meta = source.file_meta
    narrow.add_new("Rows", "US", 1)
    narrow.add_new("Columns", "US", 32)
    return narrow


def _joined(frames: list[Array], pixels: int) -> bytes:
    """DICOM has no padding between frames of single bits, and an even length."""
    if pixels % 8:
        bits = np.concatenate([np.unpackbits(frame, count=pixels, bitorder="little") for frame in frames])
        frames = [np.packbits(bits, bitorder="little")]
    return b"".join([*(frame.data for frame in frames), bytes(sum(map(len, frames)) % 2)])


def _pixel_measures(series: Series) -> highdicom.PixelMeasuresSequence:
    """Readers take a voxel's volume from these, so they give the true step, whatever the source says of itself."""
    step_mm = round(series.step_mm or 1, 6)
    return highdicom.PixelMeasuresSequence(series.frames[0].pixel_mm, step_mm, step_mm)


def _on_source_frames(scan: Scan, labels: Labels, layer: Layer) -> Array:
    """One plane for each of the source's frames, in the order of `source_images`."""
    assert scan.series
    grid, frames, heights = scan.volume.grid, scan.series.frames, scan.series.heights
    volume = Orientation.of(labels.grid, like=grid).turn(Volume(labels.layer(layer), labels.grid))
    if volume.grid.box_in(grid) is None and volume.grid.shape == (len(frames), *grid.shape[1:]):
        # Slicer keeps a tilted or uneven series slice for slice, and mends its geometry with a transform.
        planes = volume.array
    else:
        planes = (
            volume.array
            if volume.grid.matches(grid)
            else copied_into_box(*labels_on_grid(volume, grid), full_box(grid.shape))
        )
        if len(planes) != len(frames):
            planes = planes[np.rint((heights - heights[0]) / np.ptp(heights) * (len(planes) - 1)).astype(int)]
    return planes if frames[0].number is None else planes[np.argsort([frame.number or 0 for frame in frames])]
