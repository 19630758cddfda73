"""Find the scans in a folder of mixed studies."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pydicom

from .dicom.series import is_dicom, text
from .images import image_stem
from .layout import DRAFT_FILE, WORKLIST_FILE

_FILES_TRIED = 20


def find_scans(folder: Path) -> list[Path]:
    """Each image file, each zip, and the folder of each DICOM study. Labels and earlier results are passed over."""
    scans: list[Path] = []
    studies: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for root, folders, names in os.walk(folder):
        here = Path(root)
        folders[:] = [
            name for name in folders if not name.startswith(".") and not (here / name / WORKLIST_FILE).exists()
        ]
        files = [
            here / name for name in sorted(names) if not name.startswith(".") and name not in (DRAFT_FILE, "DICOMDIR")
        ]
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
            header = pydicom.dcmread(path, force=True, stop_before_pixels=True)
            if uid := text(header, "StudyInstanceUID"):
                return uid, text(header, "PatientID")
    return found
