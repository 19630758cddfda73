"""Make the outputs. The panel and the command line both come through here."""

import warnings
from collections.abc import Collection
from pathlib import Path

from ..imaging.volume import Volume
from ..io.layout import Output
from ..io.scan import Scan
from ..masks.kinds import DRAWN_LAYERS
from ..support.errors import COVIDSegError
from .reportable import Reportable


def check_outputs_suit(scan: Scan, outputs: Collection[Output]) -> None:
    if Output.DICOM in outputs and not scan.series:
        raise COVIDSegError("DICOM output belongs to a study, and this scan is not DICOM. Give the DICOM series.")


def write_output(output: Output, folder: Path, case: Reportable) -> list[str]:
    """Returns what the user should know. Each writer's libraries are slow to import, so they wait until needed."""
    paths = [folder / name for name in output.file_names]
    match output:
        case Output.REPORT:
            paths[0].write_bytes(_report(folder, case))
        case Output.CSV:
            from .tables import write_tables

            write_tables(paths, case.measurements, case.details)
        case Output.NIFTI:
            from ..io.nifti import write_nifti

            for path, layer in zip(paths, DRAWN_LAYERS, strict=True):
                write_nifti(path, Volume(case.labels.layer(layer), case.labels.grid))
        case Output.DICOM | Output.DICOM_REPORT:
            with warnings.catch_warnings():
                # They quote the source's malformed values, which may be the patient's name.
                warnings.simplefilter("ignore")
                return _write_dicom(output, paths, case)
    return []


def _write_dicom(output: Output, paths: list[Path], case: Reportable) -> list[str]:
    from .dicom_pdf import build_encapsulated_pdf
    from .dicom_seg import build_segmentation
    from .dicom_sources import source_images
    from .dicom_sr import build_report

    assert case.source.series
    sources, notices = source_images(case.source.series)
    if output == Output.DICOM:
        segmentation = build_segmentation(case, sources)
        datasets = [segmentation, build_report(segmentation, sources, case)]
    else:
        datasets, notices = [build_encapsulated_pdf(_report(paths[0].parent, case), sources[0], case)], []
    for path, dataset in zip(paths, datasets, strict=True):
        dataset.SpecificCharacterSet = "ISO_IR 192"
        dataset.save_as(path, enforce_file_format=True)
    return notices


def _report(folder: Path, case: Reportable) -> bytes:
    """The one that was just written there, or else a new one."""
    from .pdf import report_pdf

    path = folder / Output.REPORT.file_names[0]
    return path.read_bytes() if path.exists() else report_pdf(case)
