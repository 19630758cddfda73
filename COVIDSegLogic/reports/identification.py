"""Whose scan a report is of, and which."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..findings.acquisition import iso_date
from ..imaging.orientation import Orientation, upright
from .reportable import Reportable


def patient_entries(tag: Callable[[str], str]) -> dict[str, str]:
    """`tag` gives the text of a DICOM attribute by its keyword."""
    born = iso_date(tag("PatientBirthDate"))
    return {
        "Patient": _person(tag("PatientName")) or "No name recorded",
        "Patient ID": tag("PatientID"),
        "Born, sex": _listed(born, tag("PatientSex")),
    }


def case_entries(case: Reportable) -> dict[str, str]:
    grid = upright(case.source.volume).grid
    count = len(case.scan.series.frames) if case.scan.series else grid.shape[0]
    slices = f"{count} of {case.source.acquisition.slice_mm:.3g} mm, with {grid.spacing[2]:.2g} mm pixels"
    if series := case.scan.series:
        tag = series.tag
        entries = patient_entries(tag) | {
            "Accession no.": tag("AccessionNumber"),
            "Study date": iso_date(tag("StudyDate")) or "",
            "Institution": tag("InstitutionName"),
            "Referred by": _person(tag("ReferringPhysicianName")),
            "Series": _listed(tag("SeriesNumber"), tag("SeriesDescription"), series.kernel),
        }
    else:
        entries = {"Case": case.scan.name or case.scan.identity.code, "Patient": "Not recorded: the scan is not DICOM"}
    return entries | {"Slices": slices, "Scan code": case.scan.identity.code}


def running_title(entries: Mapping[str, str]) -> str:
    """For the head of each page."""
    return entries.get("Case") or _listed(entries.get("Patient"), entries.get("Patient ID"), entries.get("Study date"))


def image_number(case: Reportable, lps: Sequence[float]) -> int:
    """Of the axial slice at this place: its DICOM instance number, or else its place in the file, from 1."""
    series, source = case.source.series, case.source.volume.grid
    grid = Orientation.of(case.labels.grid, like=source).turn_grid(case.labels.grid)
    axis = Orientation.of(grid).order[0]
    index = int(np.rint(grid.to_index(lps)[axis]))
    if not series or axis != 0:
        return index + 1
    from ..io.dicom.pixels import source_slices

    if grid.shape[0] != len(series.frames):
        index = int(source_slices(series.heights, grid.shape[0])[index])
    frame = series.frames[index]
    return int(frame.header.get("InstanceNumber") or index + 1) if frame.number is None else frame.number + 1


def _person(name: str) -> str:
    return " ".join(name.replace("^", " ").replace("=", " / ").split())


def _listed(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))
