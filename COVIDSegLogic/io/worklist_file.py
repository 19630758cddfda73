"""worklist.json: the way from a folder of results to its scans.

Folders are often named after patients, so each name on the way is stored as a hash, and found again by looking.
"""

import hashlib
import os
import secrets
from pathlib import Path

from ..support.atomic import replacing_files, write_json
from ..support.errors import COVIDSegError
from ..support.records import read_json
from .layout import WORKLIST_FILE

WORKLIST_VERSION = 2
_UP = ".."


def scans_of(results: Path) -> Path | None:
    """None if the folder of scans has been moved or renamed."""
    record = read_json(results / WORKLIST_FILE, WORKLIST_VERSION)
    if record["format_version"] == 1:
        named: Path = (results / record["scans"]).resolve()
        return named if named.is_dir() else None
    place: Path = results / record["start"]
    for step in record["way"]:
        found = (child for child in place.iterdir() if _hashed(child.name, record["salt"]) == step)
        if (onward := place.parent if step == _UP else next(found, None)) is None:
            return None
        place = onward
    return place


def note_scans(results: Path, scans: Path) -> None:
    if (path := results / WORKLIST_FILE).exists():
        if (earlier := scans_of(results)) not in (None, scans):
            raise COVIDSegError(f"{results} holds the results of another folder of scans. Choose a new folder.")
        if earlier and read_json(path, WORKLIST_VERSION)["format_version"] == WORKLIST_VERSION:
            return
    # Relative, so that it holds for a reader who mounts the same share elsewhere.
    start = "." if scans.drive == results.drive else scans.anchor
    salt = secrets.token_hex(8)
    way = [
        step if step == _UP else _hashed(step, salt) for step in scans.relative_to(results / start, walk_up=True).parts
    ]
    with replacing_files(results) as staging:
        write_json(
            staging / WORKLIST_FILE, {"format_version": WORKLIST_VERSION, "start": start, "way": way, "salt": salt}
        )


def _hashed(name: str, salt: str) -> str:
    return hashlib.sha256(salt.encode() + os.fsencode(name)).hexdigest()[:16]
