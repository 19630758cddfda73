"""Make the outputs. The panel and the command line both come through here."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..editing.sign_off import Review
from ..findings.details import Details, find_details
from ..findings.measurements import Measurements
from ..imaging.boxes import Array
from ..imaging.volume import Volume
from ..io.layout import Output
from ..io.scan import Scan
from ..masks.kinds import DRAWN_LAYERS
from ..masks.labels import Labels
from ..support.errors import COVIDSegError


@dataclass(frozen=True)
class Reportable:
    """All that the outputs show."""

    scan: Scan
    labels: Labels
    measurements: Measurements
    review: Review = field(default_factory=Review)
    voxel_mm3: Array | float | None = None
    as_read: Scan | None = None
    """The scan as read from DICOM, where Slicer has its own copy."""

    @cached_property
    def details(self) -> Details:
        return find_details(self.scan.volume, self.labels, self.measurements.partial, self.voxel_mm3)


def check_outputs_suit(scan: Scan, outputs: Collection[Output]) -> None:
    if Output.DICOM in outputs and not scan.series:
        raise COVIDSegError("DICOM output belongs to a study, and this scan is not DICOM. Give the DICOM series.")


def write_output(output: Output, folder: Path, case: Reportable) -> list[str]:
    """Returns what the user should know. Each writer's libraries are slow to import, so they wait until needed."""
    paths = [folder / name for name in output.file_names]
    match output:
        case Output.REPORT:
            from .pdf import write_report

            write_report(paths[0], case.scan, case.labels, case.measurements, case.details, case.review)
        case Output.CSV:
            from .tables import write_tables

            write_tables(paths, case.measurements, case.details)
        case Output.NIFTI:
            from ..io.nifti import write_nifti

            for path, layer in zip(paths, DRAWN_LAYERS, strict=True):
                write_nifti(path, Volume(case.labels.layer(layer), case.labels.grid))
        case Output.DICOM:
            return _write_dicom(paths, case)
    return []


def _write_dicom(paths: list[Path], case: Reportable) -> list[str]:
    from .dicom_seg import build_segmentation
    from .dicom_sources import source_images
    from .dicom_sr import build_report

    scan = case.as_read or case.scan
    assert scan.series
    sources, notices = source_images(scan.series)
    segmentation = build_segmentation(scan, case.labels, sources)
    report = build_report(segmentation, sources, case.labels, case.measurements)
    for path, dataset in zip(paths, (segmentation, report), strict=True):
        dataset.SpecificCharacterSet = "ISO_IR 192"
        dataset.save_as(path, enforce_file_format=True)
    return notices
