"""What a follow-up must know of a scan, with nothing that identifies its patient."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..imaging.orientation import upright
from ..io.layout import ACQUISITION_FILE
from ..io.scan import Scan
from ..support.atomic import write_json
from ..support.pseudonyms import key_name, pseudonym
from ..support.records import from_record, read_json

ACQUISITION_VERSION = 1


@dataclass(frozen=True)
class Acquisition:
    slice_mm: float | None = None
    kernel: str | None = None
    patient: str | None = None
    key: str | None = None
    """The patient's pseudonym, and which key made it."""
    source_bytes: int | None = None
    """By which a batch knows that a scan has been replaced."""
    format_version: int = ACQUISITION_VERSION

    @classmethod
    def of(cls, scan: Scan) -> Acquisition:
        step = float(upright(scan.volume).grid.spacing[0])
        if not scan.series:
            return cls(step)
        found = cls(scan.series.thickness_mm or step, scan.series.kernel or None)
        # With no home folder to keep a key in, the patient goes unrecorded, and a follow-up says so.
        with suppress(OSError):
            if scan.series.patient_id:
                return dataclasses.replace(found, patient=pseudonym(scan.series.patient_id), key=key_name())
        return found

    @classmethod
    def read(cls, folder: Path) -> Acquisition:
        path = folder / ACQUISITION_FILE
        return from_record(cls, read_json(path, ACQUISITION_VERSION), str(path)) if path.exists() else cls()

    def write(self, folder: Path) -> None:
        write_json(folder / ACQUISITION_FILE, dataclasses.asdict(self))
