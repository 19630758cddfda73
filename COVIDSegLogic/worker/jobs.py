"""What the worker can be asked to do."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import api
from ..editing.review import Review
from ..findings.acquisition import Acquisition
from ..findings.details import Details, find_details
from ..findings.follow_up import compare_examinations, read_examination
from ..findings.measurements import Figures
from ..imaging.volume import Volume
from ..io.dicom.reading import read_dicom_files
from ..io.layout import DRAFT_FILE, MEASUREMENTS_FILE, REVIEW_FILE, SEGMENTATION_FILE
from ..io.results import read_draft
from ..io.scan import Scan, read_scan
from ..io.seg_nrrd import write_seg_nrrd
from ..io.training_cases import export_case
from ..masks.labels import Labels
from ..reports.outputs import Formats, write_outputs
from ..support.atomic import new_folder, write_json
from ..support.errors import COVIDSegError
from ..support.progress import portion
from ..workflows.segmenting import segment_scan, segmenter_for

type Report = Callable[..., None]
"""A `Progress` that passes its keyword arguments on to the client."""


def warm_up(report: Report, model: str) -> None:
    segmenter_for(model)


def segment(report: Report, scan: Volume, model: str, device: str) -> dict[str, Any]:
    report(0, "Loading the model")
    outcome = segmenter_for(model).segment(scan, device, report)
    return {"draft": outcome.draft, "device": outcome.device, "notices": outcome.notices}


def draft_case(report: Report, scan: Path, folder: Path, model: str, device: str) -> None:
    if not (folder / SEGMENTATION_FILE).exists():
        report(0, "Reading the next scan")
        _draft(report, read_scan(scan), folder, model, device)


def open_case(report: Report, scan: Path, folder: Path, model: str, device: str) -> dict[str, Any]:
    report(0, "Reading the scan")
    read = read_scan(scan)
    notices = read.notices + (
        [] if (folder / SEGMENTATION_FILE).exists() else _draft(report, read, folder, model, device)
    )
    return {
        "scan": read.volume,
        "draft": read_draft(folder / DRAFT_FILE, read.volume.grid) if (folder / DRAFT_FILE).exists() else None,
        "acquisition": dataclasses.asdict(Acquisition.of(read)),
        "notices": notices,
    }


def _draft(report: Report, scan: Scan, folder: Path, model: str, device: str) -> list[str]:
    try:
        with new_folder(folder) as staging:
            return segment_scan(scan, staging, model, device, Formats(), progress=portion(report, 0.2, 1)).notices
    except COVIDSegError:
        # Another reader's worker may have got there first, and theirs stands.
        if not (folder / SEGMENTATION_FILE).exists():
            raise
    return []


def add_case(report: Report, **arguments: Any) -> Path:
    report(0, "Writing the case")
    return export_case(**arguments)


def details(report: Report, **arguments: Any) -> Details:
    report(0, "Finding lesions and regions")
    return find_details(**arguments)


def export(
    report: Report,
    folder: Path,
    formats: dict[str, bool],
    scan: Volume,
    dicom: list[Path],
    labels: Labels,
    figures: Figures,
    review: dict[str, Any],
    acquisition: dict[str, Any],
    **more: Any,
) -> list[str]:
    """A result folder like the command line's, for the mask as edited."""
    report(0, "Exporting")
    wanted, signed = Formats(**formats), Review.from_record(review, "The sign-off record")
    source = None
    if dicom and (wanted.dicom or wanted.report):
        source = read_scan(dicom[0]) if len(dicom) == 1 else read_dicom_files(dicom)
    with new_folder(folder) as staging:
        write_seg_nrrd(staging / SEGMENTATION_FILE, labels)
        write_json(staging / MEASUREMENTS_FILE, figures)
        write_json(staging / REVIEW_FILE, review)
        Acquisition(**acquisition).write(staging)
        report(0.3, "Exporting")
        return write_outputs(staging, wanted, Scan(scan), labels, figures, review=signed, source=source, **more)


def compare(report: Report, before: Path, figures: Figures, acquisition: dict[str, Any]) -> dict[str, Any]:
    report(0, "Reading the earlier result")
    return compare_examinations(read_examination(before), (figures, Acquisition(**acquisition)))


def train(report: Report, **arguments: Any) -> dict[str, Any]:
    losses: list[tuple[int, float]] = []

    def keep(all_losses: list[tuple[int, float]]) -> None:
        losses[:] = all_losses[:: len(all_losses) // 400 + 1]

    trained = api.train(**arguments, on_losses=keep, progress=lambda share, stage: report(share, stage, losses=losses))
    return {"folder": trained.folder, "scores": trained.card.scores, "notices": trained.notices}


JOBS: dict[str, Callable[..., Any]] = {
    job.__name__: job for job in (warm_up, segment, draft_case, open_case, add_case, details, export, compare, train)
}
