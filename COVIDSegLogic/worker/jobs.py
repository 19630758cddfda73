"""What the worker can be asked to do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import api
from ..editing.pseudonyms import pseudonym
from ..errors import COVIDSegError
from ..io.atomic import new_folder
from ..io.cases import export_case
from ..io.layout import DRAFT_FILE, SEGMENTATION_FILE
from ..io.results import read_draft, write_result
from ..io.scan import Scan, read_scan
from ..progress import portion
from ..volume import Volume

Report = Callable[..., None]
"""A `Progress` that passes its keyword arguments on to the client."""


def warm_up(report: Report, model: str) -> None:
    api.segmenter_for(model)


def segment(report: Report, scan: Volume, model: str, device: str) -> dict[str, Any]:
    report(0, "Loading the model")
    outcome = api.segmenter_for(model).segment(scan, device, report)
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
    patient_id = str(read.series.header.get("PatientID") or "") if read.series else ""
    return {
        "scan": read.volume,
        "draft": read_draft(folder / DRAFT_FILE, read.volume.grid) if (folder / DRAFT_FILE).exists() else None,
        "patient": pseudonym(patient_id) if patient_id else "",
        "notices": notices,
    }


def _draft(report: Report, scan: Scan, folder: Path, model: str, device: str) -> list[str]:
    outcome = api.segmenter_for(model).segment(scan.volume, device, portion(report, 0.2, 0.9))
    try:
        with new_folder(folder) as staging:
            write_result(staging, outcome.labels, outcome.draft)
    except COVIDSegError:
        # Another reader's worker may have got there first, and theirs stands.
        if not (folder / SEGMENTATION_FILE).exists():
            raise
    return outcome.notices


def add_case(report: Report, **arguments: Any) -> Path:
    report(0, "Writing the case")
    return export_case(**arguments)


def train(report: Report, **arguments: Any) -> dict[str, Any]:
    losses: list[tuple[int, float]] = []

    def keep(all_losses: list[tuple[int, float]]) -> None:
        losses[:] = all_losses[:: len(all_losses) // 400 + 1]

    trained = api.train(**arguments, on_losses=keep, progress=lambda share, stage: report(share, stage, losses=losses))
    return {"folder": trained.folder, "scores": trained.card.scores, "notices": trained.notices}


JOBS: dict[str, Callable[..., Any]] = {
    job.__name__: job for job in (warm_up, segment, draft_case, open_case, add_case, train)
}
