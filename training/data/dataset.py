"""Find a data set's cases and their patients."""

import csv
from dataclasses import dataclass
from pathlib import Path

from COVIDSegLogic.editing.sign_off import ReviewState
from COVIDSegLogic.io.images import image_stem
from COVIDSegLogic.io.layout import CASE_FILE, CASE_VERSION
from COVIDSegLogic.support.errors import COVIDSegError, one_line
from COVIDSegLogic.support.records import read_json

MANIFEST = "cases.csv"


@dataclass(frozen=True)
class Case:
    name: str
    patient: str
    scan: Path
    reviewed: bool = False
    """A reader signed these labels off, so they count even if they equal the model's draft."""


def find_cases(dataset: Path) -> list[Case]:
    if not dataset.is_dir():
        raise COVIDSegError(f"There is no folder {dataset}. Give a data set: a folder of case folders.")
    scans = [
        path
        for path in sorted(dataset.rglob("[cC][tT].*"))
        if (image_stem(path) or "").lower() == "ct"
        and not any(part.startswith(".") for part in path.relative_to(dataset).parts)
    ]
    if not scans:
        raise COVIDSegError(f"{dataset} has no cases. Each case is a folder with ct.nii.gz or ct.nrrd and its labels.")
    # One group of a collection is a data set too, and the collection's manifest knows its patients.
    own, inherited = dataset / MANIFEST, dataset.resolve().parent / MANIFEST
    patients = read_manifest(own) if own.is_file() else read_manifest(inherited) if inherited.is_file() else {}
    cases = []
    for scan in scans:
        folder = scan.parent
        name = folder.relative_to(dataset).as_posix()
        exported = read_json(folder / CASE_FILE, CASE_VERSION) if (folder / CASE_FILE).is_file() else {}
        patient = patients.get(name.casefold()) or patients.get(folder.name.casefold()) or exported.get("patient")
        if own.is_file() and not patient:
            raise COVIDSegError(f"{own} gives no patient for the case {name!r}. Add it, so that no patient is split.")
        cases.append(Case(name, patient or name, scan, exported.get("state") not in (None, ReviewState.DRAFT)))
    return cases


def read_manifest(path: Path) -> dict[str, str]:
    """The patient of each case, both in lower case."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError as error:
        raise COVIDSegError(f"{path} is not UTF-8 ({one_line(error)}). Save it as CSV UTF-8.") from error
    for delimiter in ",;\t":
        rows = ([cell.strip().casefold() for cell in row] for row in csv.reader(lines, delimiter=delimiter))
        if header := next((row for row in rows if {"case", "patient"} <= set(row)), None):
            break
    else:
        raise COVIDSegError(f"{path} has no header with the columns case and patient. Add one.")
    patients: dict[str, str] = {}
    for row in rows:
        record = dict(zip(header, row, strict=False))
        case, patient = record.get("case", ""), record.get("patient", "")
        if case and patient and patients.setdefault(case, patient) != patient:
            raise COVIDSegError(f"{path} gives the case {case!r} two patients. Keep one row for each case.")
    return patients
