"""Segment a folder of studies into one table. Stopped at any point, it carries on where it was."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..findings.acquisition import Acquisition
from ..findings.measurements import measure_labels
from ..io.dicom.series import is_dicom
from ..io.label_files import read_labels
from ..io.layout import SEGMENTATION_FILE
from ..io.results import check_replaceable, is_replaceable
from ..io.scan import Scan, read_scan
from ..model.card import read_card
from ..reports.outputs import Formats
from ..reports.tables import FLAT_COLUMNS, flat_figures, write_csv
from ..support.atomic import replacing_files
from ..support.errors import COVIDSegError, one_line
from ..support.progress import Progress
from .cluster import on_cluster
from .segmenting import segment_scan
from .worklist import Claim, Entry, Worklist

TABLE_FILE = "cohort.csv"
COLUMNS = ("scan", "result", "status", "review", *FLAT_COLUMNS, "message")
FAILED = "failed"

type Row = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    model: Path
    device: str
    formats: Formats


def run_batch(folder: Path, output: Path, settings: Settings, scheduler: str | None, progress: Progress) -> list[Row]:
    read_card(settings.model)
    if not folder.is_dir():
        raise COVIDSegError(f"There is no folder {folder}. Give a folder of scans.")
    if output.resolve() == folder.resolve():
        raise COVIDSegError("The results need a folder of their own. Give another with -o.")
    progress(0, "Looking for scans")
    entries = Worklist.of(folder, output).entries
    rows: dict[str, Row] = {}
    for row in _on_cluster(entries, settings, scheduler) if scheduler else _here(entries, settings):
        rows[row["scan"]] = row
        progress(len(rows) / len(entries), f"{len(rows)} of {len(entries)} scans")
    ordered = [rows[entry.name] for entry in entries]
    with replacing_files(output) as staging:
        write_csv(staging / TABLE_FILE, COLUMNS, ordered)
    return ordered


def _here(entries: Sequence[Entry], settings: Settings) -> Iterator[Row]:
    """Reads one scan ahead."""
    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(_load, entries[0], settings)
        for number, entry in enumerate(entries, 1):
            current = ahead
            if number < len(entries):
                ahead = pool.submit(_load, entries[number], settings)
            yield _process(entry, settings, current.result)


def _on_cluster(entries: Sequence[Entry], settings: Settings, scheduler: str) -> Iterator[Row]:
    for entry, outcome in on_cluster(scheduler, partial(_load_and_process, settings=settings), entries):
        yield _failure(entry, outcome) if isinstance(outcome, Exception) else outcome


def _load_and_process(entry: Entry, settings: Settings) -> Row:
    return _process(entry, settings, partial(_load, entry, settings))


def _load(entry: Entry, settings: Settings) -> Scan | Row:
    """The scan, or its row if the result that it has must or may stand."""
    if not entry.has_result:
        return read_scan(entry.scan)
    labels = read_labels(entry.folder / SEGMENTATION_FILE)
    figures = measure_labels(labels)
    outdated = Acquisition.read(entry.folder).source_bytes not in (None, _size(entry.scan))
    same_model = labels.source and labels.source.model_hash == read_card(settings.model).weights_sha256
    complete = all(
        (entry.folder / name).exists()
        for name in settings.formats.file_names
        if not name.endswith(".dcm") or _is_study(entry)
    )
    if (outdated or not same_model or not complete) and is_replaceable(entry.folder):
        return read_scan(entry.scan)
    if outdated:
        raise COVIDSegError("The scan has changed since its labels were edited. Move its result away to start again.")
    status = "segmented" if labels.is_untouched_draft() else "edited"
    review = entry.review().as_of(labels, figures["lesion_cm3"]).state
    return _row(entry, status, review=review, **flat_figures(figures))


def _process(entry: Entry, settings: Settings, load: Callable[[], Scan | Row]) -> Row:
    try:
        scan = load()
        if not isinstance(scan, Scan):
            return scan
        formats = dataclasses.replace(settings.formats, dicom=settings.formats.dicom and bool(scan.series))
        with Claim(entry):
            check_replaceable(entry.folder)
            result = segment_scan(
                scan, entry.folder, settings.model, settings.device, formats, source_bytes=_size(entry.scan)
            )
        notices = result.notices + ["No DICOM output: the scan is not DICOM."] * (formats != settings.formats)
        return _row(entry, "segmented", review="draft", message=" ".join(notices), **flat_figures(result.measurements))
    except Exception as error:  # One bad scan must not end the cohort.
        return _failure(entry, error)


def _row(entry: Entry, status: str, **cells: Any) -> Row:
    row = {"scan": entry.name, "result": entry.folder.name if entry.has_result else "", "status": status, **cells}
    return {column: row.get(column) for column in COLUMNS}


def _failure(entry: Entry, error: Exception) -> Row:
    return _row(entry, FAILED, message=one_line(error))


def _is_study(entry: Entry) -> bool:
    return entry.scan.is_dir() or entry.scan.suffix.lower() == ".zip"


def _size(scan: Path) -> int:
    files = [scan] if scan.is_file() else (path for path in scan.rglob("*") if path.is_file() and is_dicom(path))
    return sum(path.stat().st_size for path in files)
