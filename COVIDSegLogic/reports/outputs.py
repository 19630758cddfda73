"""Write the outputs that were asked for. The panel and the command line both come through here."""

from dataclasses import dataclass
from pathlib import Path

from ..editing.review import Review
from ..findings.measurements import Figures
from ..imaging.boxes import Array
from ..imaging.volume import Volume
from ..io.scan import Scan
from ..masks.kinds import LAYERS
from ..masks.labels import Labels
from ..support.errors import COVIDSegError


@dataclass(frozen=True)
class Formats:
    report: bool = False
    dicom: bool = False
    nifti: bool = False
    csv: bool = False

    def check(self, scan: Scan) -> None:
        if self.dicom and not scan.series:
            raise COVIDSegError("DICOM output belongs to a study, and this scan is not DICOM. Give the DICOM series.")

    @property
    def file_names(self) -> list[str]:
        return [name for key, names in FILES.items() if getattr(self, key) for name in names]


FILES = {
    "report": ("report.pdf",),
    "dicom": ("segmentation.dcm", "measurements.dcm"),
    "nifti": ("lesion-labels.nii.gz", "lungs-labels.nii.gz"),
    "csv": ("measurements.csv", "lesions.csv", "regions.csv"),
}


def write_outputs(
    folder: Path,
    formats: Formats,
    scan: Scan,
    labels: Labels,
    figures: Figures,
    *,
    review: Review | None = None,
    lobes: Array | None = None,
    voxel_mm3: Array | float | None = None,
    source: Scan | None = None,
) -> list[str]:
    """Returns what the user should know. `source` is the scan as read from DICOM, where Slicer has its own copy."""
    notices: list[str] = []
    source = source or scan
    formats.check(source)
    if formats.report or formats.csv:
        from ..findings.details import find_details

        details = find_details(scan.volume, labels, figures["partial"], lobes, voxel_mm3)
    if formats.report:
        from .pdf import write_report

        signed = (review or Review()).as_of(labels, figures["lesion_cm3"])
        write_report(
            folder / FILES["report"][0], Scan(scan.volume, series=source.series), labels, figures, details, signed
        )
    if formats.csv:
        from .tables import write_tables

        write_tables(folder, figures, details)
    if formats.nifti:
        from ..io.nifti import write_nifti

        for name, layer in zip(FILES["nifti"], LAYERS, strict=True):
            write_nifti(folder / name, Volume(labels.layer(layer), labels.grid))
    if formats.dicom and source.series:
        from .dicom_seg import build_segmentation, source_images
        from .dicom_sr import build_report

        sources, notices = source_images(source.series)
        segmentation = build_segmentation(source, labels, sources)
        for name, dataset in zip(
            FILES["dicom"], (segmentation, build_report(segmentation, sources, labels, figures)), strict=True
        ):
            dataset.SpecificCharacterSet = "ISO_IR 192"
            dataset.save_as(folder / name, enforce_file_format=True)
    return notices


def remove_outputs(folder: Path, but: Formats | None = None) -> None:
    """When a folder's labels change, a report made of the earlier ones must not stay beside them."""
    for name in {name for names in FILES.values() for name in names} - set(but.file_names if but else ()):
        (folder / name).unlink(missing_ok=True)
