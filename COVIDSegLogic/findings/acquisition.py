"""What a follow-up must know of a scan, with nothing that identifies its patient."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from ..imaging.orientation import upright
from ..imaging.volume import Volume
from ..support.pseudonyms import key_name, pseudonym
from ..support.records import check_version, from_record

ACQUISITION_VERSION = 3
_IDENTIFIERS = ("PatientID", "StudyInstanceUID")


def iso_date(text: str) -> str | None:
    """None for whatever an anonymiser has left in place of a date."""
    try:
        return date.fromisoformat(text.replace(".", "")).isoformat()
    except ValueError:
        return None


@dataclass(frozen=True)
class Acquisition:
    slice_mm: float | None = None
    kernel: str | None = None
    patient: str | None = None
    key: str | None = None
    """The patient's pseudonym, and which key made it."""
    study: str | None = None
    """A pseudonym of the study's UID, from version 2."""
    study_date: str | None = None
    """As 2020-03-31, from version 3."""
    format_version: int = ACQUISITION_VERSION

    @classmethod
    def of(cls, scan: Volume, tag: Callable[[str], str] = lambda keyword: "") -> Acquisition:
        """`tag` gives the text of a DICOM attribute by its keyword, with a slash between its values."""
        slice_mm = float(tag("SliceThickness") or 0) or float(upright(scan).grid.spacing[0])
        found = cls(slice_mm, tag("ConvolutionKernel") or None, study_date=iso_date(tag("StudyDate")))
        # With no home folder to keep a key in, the patient goes unrecorded, and a follow-up says so.
        with suppress(OSError):
            patient, study = (pseudonym(text) if (text := tag(name)) else None for name in _IDENTIFIERS)
            return dataclasses.replace(
                found, patient=patient, study=study, key=key_name() if patient or study else None
            )
        return found

    @classmethod
    def from_record(cls, record: Any, source: str) -> Acquisition:
        entries = check_version(record, ACQUISITION_VERSION, source) | {"format_version": ACQUISITION_VERSION}
        entries.pop("source_bytes", None)  # Version 1 knew a scan by its size.
        return from_record(cls, entries, source)

    def is_of_another_patient_than(self, other: Acquisition) -> bool | None:
        """None if that cannot be told."""
        return self.patient != other.patient if self.patient and other.patient and self.key == other.key else None
