"""Find the scans in a folder of mixed studies."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .dicom.files import is_dicom, read_dataset
from .dicom.series import text
from .images import image_stem
from .layout import DRAFT_FILE, WORKLIST_FILE

_FILES_TRIED = 20
_SAMPLED_BYTES = 2**16


def find_scans(folder: Path) -> list[Path]:
    """Each image file, each zip, and the folder of each DICOM study. Labels and earlier results are passed over."""
    scans: list[Path] = []
    studies: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for here, files in _folders_under(folder):
        images = {path: stem.lower() for path in files if (stem := image_stem(path))}
        cases = [path for path, stem in images.items() if stem == "ct"]
        scans += cases or [path for path, stem in images.items() if not stem.endswith(".seg")]
        scans += [path for path in files if path.suffix.lower() == ".zip"]
        if study := _study_of([path for path in files if path not in images]):
            studies[study].append(here)
    for places in studies.values():
        top = Path(os.path.commonpath(places))
        shared = any(
            other.is_relative_to(top) for others in studies.values() if others is not places for other in others
        )
        scans += places if shared else [top]
    return sorted(scans)


def _study_of(files: list[Path]) -> tuple[str, ...] | None:
    """What tells this folder's study from others, or None if it holds no DICOM."""
    found = None
    for path, _ in zip(filter(is_dicom, files), range(_FILES_TRIED), strict=False):
        # A folder that cannot be read is still listed, so that it is reported rather than dropped.
        found = (str(path.parent),)
        with suppress(Exception):  # pydicom raises a dozen unrelated types for a broken file.
            header = read_dataset(path, pixels=False)
            if uid := text(header, "StudyInstanceUID"):
                return uid, text(header, "PatientID")
    return found


def scan_stamp(scan: Path) -> str:
    """Changes whenever the scan's files may have. It is quick, and only says when the voxels must be read again."""
    # A .nhdr file's voxels are in another file.
    files = (
        [scan]
        if scan.is_file() and scan.suffix.lower() != ".nhdr"
        else _files_under(scan if scan.is_dir() else scan.parent)
    )
    digest = hashlib.sha256()
    for path in files:
        status = path.stat()
        digest.update(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
    # Windows keeps all three when a file is copied over another from the same archive.
    for path in files[len(files) // 2 :][:1]:
        with path.open("rb") as stream:
            stream.seek(path.stat().st_size // 2)
            digest.update(stream.read(_SAMPLED_BYTES))
    return digest.hexdigest()[:24]


def _files_under(folder: Path) -> list[Path]:
    return sorted(path for _, files in _folders_under(folder) for path in files)


def _folders_under(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each with its files, but for hidden ones and a worklist's results."""
    for here, folders, names in folder.walk():
        folders[:] = [
            name for name in folders if not name.startswith(".") and not (here / name / WORKLIST_FILE).exists()
        ]
        visible = (here / name for name in sorted(names) if not name.startswith("."))
        yield here, [path for path in visible if path.name not in (DRAFT_FILE, "DICOMDIR") and path.is_file()]
