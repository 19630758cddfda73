"""Send a result's DICOM objects to the PACS that the user names."""

import tempfile
from pathlib import Path

from ..findings.acquisition import Acquisition
from ..io.dicom.pacs import Delivery, Outcome, Pacs, store
from ..io.layout import DICOM_FILES, Output
from ..io.result_folder.folder import ResultFolder
from ..reports.reportable import Reportable
from ..support.errors import COVIDSegError
from ..support.logs import log
from ..support.progress import Progress, portion, silent
from .reporting import export


class NotAllStoredError(COVIDSegError):
    def __init__(self, deliveries: list[Delivery], pacs: Pacs) -> None:
        lines = " ".join(map(str, deliveries))
        super().__init__(f"Not everything reached {pacs}. {lines} Sending again makes no duplicates.")
        self.deliveries = deliveries


def send_result(folder: Path, pacs: Pacs, *, unapproved: bool, progress: Progress = silent) -> list[Delivery]:
    paths = _objects_in(ResultFolder(folder), unapproved)
    deliveries = []
    for number, path in enumerate(paths):
        progress(number / len(paths), f"Sending {path.name}")
        deliveries.append(store(path, pacs))
        log.info("%s: %s", path.name, deliveries[-1].outcome)
    if any(delivery.outcome != Outcome.STORED for delivery in deliveries):
        raise NotAllStoredError(deliveries, pacs)
    return deliveries


def send_case(
    case: Reportable, acquisition: Acquisition, pacs: Pacs, *, unapproved: bool, progress: Progress
) -> list[Delivery]:
    """The case that a reader has open, by way of an export that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="covidseg-") as folder:
        export(result := Path(folder, "result"), case, acquisition, (Output.DICOM, Output.REPORT))
        return send_result(result, pacs, unapproved=unapproved, progress=portion(progress, 0.6, 1))


def _objects_in(result: ResultFolder, unapproved: bool) -> list[Path]:
    from ..io.dicom.datasets import read_dataset

    if not result.path.is_dir():
        raise COVIDSegError(f"There is no folder {result.path}. Give a result's folder.")
    remedy = f"Make it with: covidseg measure SCAN {result.path} -o {result.path} --dicom --report"
    names = DICOM_FILES if Output.REPORT in result.contents.outputs else Output.DICOM.file_names
    for name in names:
        if not (result.path / name).exists():
            raise COVIDSegError(f"{result.path} has no {name}, so nothing was sent. {remedy}")
        if not result.is_ours(name):
            raise COVIDSegError(f"{name} was changed by someone, so nothing was sent. Move it away. {remedy}")
        if not result.shows_current_work(name):
            raise COVIDSegError(f"{name} is out of date, so nothing was sent. {remedy}")
    report = read_dataset(result.path / Output.DICOM.file_names[1], pixels=False)
    if report.VerificationFlag != "VERIFIED" and not unapproved:
        raise COVIDSegError("This case is not approved, so nothing was sent. Approve it, or add --unapproved.")
    return [result.path / name for name in names]
