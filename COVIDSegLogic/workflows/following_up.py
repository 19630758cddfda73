"""Compare results of one patient, and write the follow-up's report."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..editing.sign_off import ReviewState
from ..findings.acquisition import Acquisition, iso_date
from ..findings.follow_up import Examination, FollowUp, compare_examinations
from ..findings.measurements import measure_labels
from ..imaging.volume import Volume
from ..io.labels.reader import Answers, read_labels
from ..io.layout import MEASUREMENTS_FILE, SEGMENTATION_FILE, Output
from ..io.reduced_ct import reduced_ct
from ..io.result_folder.commit import keep_earlier
from ..io.result_folder.folder import ResultFolder
from ..masks.labels import Labels
from ..reports.identification import patient_entries
from ..reports.reportable import Reportable
from ..support.atomic import replacing_files, write_json
from ..support.errors import COVIDSegError
from ..support.logs import timed
from ..support.progress import Progress, silent

if TYPE_CHECKING:
    from ..findings.matching import Match

FIGURES_FILE, REPORT_FILE = "follow-up.json", "follow-up.pdf"


@dataclass(frozen=True)
class Visit:
    """One scan of a follow-up. Its voxels are read only if they are registered."""

    name: str
    examination: Examination
    images: Callable[[], tuple[Labels, Volume | None] | None]
    """The labels and the reduced CT, or None for a result that holds figures alone."""
    scan_code: str = ""
    state: Callable[[], ReviewState] = lambda: ReviewState.DRAFT
    patient: Callable[[], dict[str, str]] = dict


def read_visit(path: Path, answers: Answers = None) -> Visit:
    """`path` is a result's folder, a file in it, or any label file."""
    result = ResultFolder(path if path.is_dir() else path.parent)
    if not (path.is_dir() or path.name in (MEASUREMENTS_FILE, SEGMENTATION_FILE)):
        labels = read_labels(path, answers=answers)
        return Visit(path.name, Examination(measure_labels(labels), result.acquisition()), lambda: (labels, None))
    return Visit(
        result.path.resolve().name,
        Examination(result.measurements(answers), result.acquisition()),
        lambda: (result.labels(answers=answers), result.reduced_ct()) if result.has_segmentation else None,
        result.contents.scan.code if result.contents.scan else "",
        lambda: result.review_state() if result.review().steps else ReviewState.DRAFT,
        partial(_patient_in, result),
    )


def _patient_in(result: ResultFolder) -> dict[str, str]:
    """Only its DICOM output holds the name."""
    if not result.is_ours(name := Output.DICOM.file_names[1]):
        return {}
    from ..io.dicom.datasets import read_dataset
    from ..io.dicom.series import text

    return patient_entries(partial(text, read_dataset(result.path / name, pixels=False)))


def open_visit(case: Reportable, acquisition: Acquisition) -> Visit:
    """The case that a reader has open."""
    return Visit(
        case.scan.name,
        Examination(case.measurements, acquisition),
        lambda: (case.labels, reduced_ct(case.scan.volume, case.labels)),
        case.scan.identity.code,
        lambda: case.review.state,
        lambda: patient_entries(case.scan.series.tag) if case.scan.series else {},
    )


def earlier_visits(folder: Path, latest: Acquisition) -> list[Visit]:
    """`folder` is one result, or holds many, of which this patient's earlier ones are taken, one for each date."""
    results = sorted(path.parent for path in folder.glob(f"*/{SEGMENTATION_FILE}"))
    if (folder / SEGMENTATION_FILE).exists() or not results:
        return [read_visit(folder)]
    by_date: dict[str, list[Path]] = {}
    for path in results:
        # Another patient's damaged result must not hold this one up.
        with suppress(COVIDSegError):
            scan = ResultFolder(path).acquisition()
            if scan.is_of_another_patient_than(latest) is False and "" < (scan.study_date or "") < (
                latest.study_date or ""
            ):
                by_date.setdefault(scan.study_date or "", []).append(path)
    if not by_date:
        raise COVIDSegError(
            f"{folder} holds no result with this DICOM patient ID and an earlier date. Choose one result."
        )
    for day, paths in by_date.items():
        if len(paths) > 1:
            raise COVIDSegError(
                f"{paths[0]} and {paths[1].name} are both of {day}. Move one away, or choose one result."
            )
    return [read_visit(by_date[day][0]) for day in sorted(by_date)]


def with_dates(visits: Sequence[Visit], dates: Sequence[str]) -> list[Visit]:
    if len(dates) != len(visits) or not all(map(iso_date, dates)):
        raise COVIDSegError(f"Give one date for each of the {len(visits)} scans, written as 2020-03-31.")

    def dated(one: Examination, date: str) -> Examination:
        return Examination(one.measurements, dataclasses.replace(one.acquisition, study_date=iso_date(date)))

    return [
        dataclasses.replace(visit, examination=dated(visit.examination, date))
        for visit, date in zip(visits, dates, strict=True)
    ]


def follow_up(
    visits: Sequence[Visit], output: Path | None = None, *, report: bool = False, progress: Progress = silent
) -> FollowUp:
    """With `output`, the last two scans are registered too, and the figures written there."""
    change = compare_examinations([visit.examination for visit in visits])
    if output is None:
        if report:
            raise COVIDSegError(f"{REPORT_FILE} needs a folder to go in. Give one with -o.")
        return change
    from ..findings.registration import RegistrationError

    progress(0.2, "Registering the scans")
    try:
        with timed("Registration"):
            match = _matched(*visits[-2:])
        turnover = match.turnover(*(visit.examination.measurements.lesion_cm3 for visit in visits[-2:]))
        change = dataclasses.replace(change, turnover=turnover)
    except RegistrationError as error:
        match, failure = None, f"The scans could not be registered: {error}. Only their totals are compared."
        change = dataclasses.replace(change, cautions=[*change.cautions, failure])
    progress(0.9, "Writing the follow-up")
    with replacing_files(output) as staging:
        write_json(staging / FIGURES_FILE, change)
        if report:
            (staging / REPORT_FILE).write_bytes(_report(visits, change, match))
        # It may have been annotated, or be another patient's.
        if (output / REPORT_FILE).exists():
            keep_earlier(output, [output / REPORT_FILE], "follow-up")
    if not report:
        (output / REPORT_FILE).unlink(missing_ok=True)
    return change


def _matched(before: Visit, after: Visit) -> "Match":
    from ..findings.matching import Match
    from ..findings.registration import Anatomy, RegistrationError, register

    chests = []
    for visit in (before, after):
        if not visit.examination.measurements.lung_cm3:
            raise RegistrationError("a result has no lungs outlined")
        if not (images := visit.images()):
            raise RegistrationError("a result holds figures but no segmentation")
        chests.append(Anatomy.of(*images))
    old, new = chests
    is_cut_off = before.examination.measurements.partial or after.examination.measurements.partial
    return Match(old, new, register(old, new, is_cut_off=is_cut_off))


def _report(visits: Sequence[Visit], change: FollowUp, match: "Match | None") -> bytes:
    from ..reports.follow_up_pdf import follow_up_pdf

    states = [visit.state() for visit in visits]
    latest = visits[-1].examination.acquisition
    same = [visit for visit in visits[:-1] if visit.examination.acquisition.is_of_another_patient_than(latest) is False]
    named = next(filter(None, (visit.patient() for visit in (visits[-1], *same))), None)
    entries = named or {"Case": visits[-1].name, "Patient": "Not recorded in the results"}
    if latest.patient:
        entries |= {"Pseudonym": latest.patient}
    scans = [(visit.name, visit.scan_code or "–", state) for visit, state in zip(visits, states, strict=True)]
    return follow_up_pdf(change, entries, scans, match, approved=set(states) == {ReviewState.APPROVED})
