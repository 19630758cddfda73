"""A folder of scans with their results, which several readers can work through at once."""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..editing.review import DRAFT, Review
from ..io.layout import REVIEW_FILE, SEGMENTATION_FILE, WORKLIST_FILE
from ..io.scan_search import find_scans
from ..support.atomic import new_folder, replacing_files, write_json
from ..support.errors import COVIDSegError
from ..support.records import read_json

WORKLIST_VERSION = 1
RESULTS_FOLDER = "covidseg-results"
NEW = "new"


class CaseInUseError(COVIDSegError):
    """Another reader has the case open."""


@dataclass(frozen=True)
class Entry:
    name: str
    """The scan's path within the folder of scans."""
    scan: Path
    folder: Path

    @property
    def has_result(self) -> bool:
        return (self.folder / SEGMENTATION_FILE).exists()

    def review(self) -> Review:
        return Review.read(self.folder)

    def state(self) -> str:
        try:
            return self.review().state if self.has_result else NEW
        except COVIDSegError:
            return f"{DRAFT}, record damaged"


@dataclass(frozen=True)
class Worklist:
    results: Path
    entries: list[Entry]

    @classmethod
    def open(cls, folder: Path) -> Worklist:
        """`folder` holds scans, or is the results folder of an earlier worklist or batch."""
        folder = folder.resolve()
        if (folder / WORKLIST_FILE).exists():
            return cls.of((folder / read_json(folder / WORKLIST_FILE, WORKLIST_VERSION)["scans"]).resolve(), folder)
        return cls.of(folder, folder / RESULTS_FOLDER)

    @classmethod
    def of(cls, scans: Path, results: Path) -> Worklist:
        scans, results = scans.resolve(), results.resolve()
        if not (found := find_scans(scans)):
            raise COVIDSegError(f"{scans} holds no scans. Choose a folder of NIfTI, NRRD or DICOM.")
        _mark(results, scans)
        names = [path.relative_to(scans).as_posix() for path in found]
        # Scans are often named after their patients, and our own files must not be.
        folders = [results / f"scan-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}" for name in names]
        return cls(results, list(map(Entry, names, found, folders)))


def _mark(results: Path, scans: Path) -> None:
    if (results / WORKLIST_FILE).exists():
        if (results / read_json(results / WORKLIST_FILE, WORKLIST_VERSION)["scans"]).resolve() != scans:
            raise COVIDSegError(f"{results} holds the results of another folder of scans. Choose a new folder.")
        return
    # Relative, so that it holds for a reader who mounts the same share elsewhere.
    way = Path(os.path.relpath(scans, results)) if scans.drive == results.drive else scans
    with replacing_files(results) as staging:
        write_json(staging / WORKLIST_FILE, {"format_version": WORKLIST_VERSION, "scans": way.as_posix()})


class Claim:
    """The sole right to save a case. The operating system ends it if its holder crashes."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._lock = FileLock(entry.folder.with_name(f".{entry.folder.name}.lock"), timeout=0, mode=0o666)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise CaseInUseError(f"Another reader has {entry.name} open. Go on to another case.") from error
        self.note_contents()

    def __enter__(self) -> Claim:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def note_contents(self) -> None:
        self._seen = self._contents()

    def release(self) -> None:
        self._lock.release()

    @contextmanager
    def saving(self) -> Iterator[Path]:
        """Yield a folder whose files then replace the case's. Some shares ignore locks, so look before writing."""
        folder = self.entry.folder
        if self._contents() != self._seen:
            folder = folder.with_name(f"{folder.name}-conflict-{secrets.token_hex(3)}")
            with new_folder(folder) as staging:
                yield staging
            raise SavedAsideError(f"Someone else changed this case, so your work is saved beside it, in {folder}.")
        with replacing_files(folder) as staging:
            yield staging
        self.note_contents()

    def _contents(self) -> list[bytes]:
        paths = (self.entry.folder / name for name in (SEGMENTATION_FILE, REVIEW_FILE))
        return [hashlib.sha256(path.read_bytes()).digest() for path in paths if path.exists()]


class SavedAsideError(COVIDSegError):
    """The work is safe, but not in the case's own folder."""
