"""Change several files of a result as one step.

The new files become the hidden folder `.ready` in one rename. Before it, the old result stands. After it, whoever next
opens the result finishes moving them in. The caller holds the folder's lock.
"""

import hashlib
import json
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from ...support.atomic import file_digest, flush, move_in, new_folder, put_back, write_json
from ...support.errors import COVIDSegError
from ..layout import CONTENTS_FILE, EARLIER_FOLDER, REVIEW_FILE, WORK_FILES

_READY = ".ready"
_PLAN = ".plan.json"


def commit(staging: Path, folder: Path, removed: Collection[str]) -> None:
    """Put all of `staging` in `folder`, and take `removed` out of it."""
    names = [*(path.name for path in staging.iterdir()), *removed]
    write_json(staging / _PLAN, {"found": {name: file_digest(folder / name) for name in names}, "removed": [*removed]})
    flush(staging)
    staging.rename(folder / _READY)
    try:
        finish(folder)
    except COVIDSegError:
        _discard(folder / _READY)
        raise


def is_unfinished(folder: Path) -> bool:
    return (folder / _READY).exists()


def finish(folder: Path) -> None:
    ready = folder / _READY
    if (ready / _PLAN).exists():
        plan = json.loads((ready / _PLAN).read_text(encoding="utf-8"))
        waiting = {name for name in plan["found"] if (ready / name).exists()}
        # After a kill, someone may have changed a file before this runs.
        unchanged = {name for name, digest in plan["found"].items() if file_digest(folder / name) in (digest, None)}
        if waiting.intersection(WORK_FILES) - unchanged:
            _give_way(ready, folder)
        else:
            _move_in(ready, folder, waiting & unchanged, unchanged.intersection(plan["removed"]))
    _discard(ready)


def _move_in(ready: Path, folder: Path, new: set[str], removed: set[str]) -> None:
    """The old figures leave first and the new ones come last, so that none ever stands beside other labels."""
    made = sorted(new - {*WORK_FILES, CONTENTS_FILE})
    leaving = [name for name in (*made, *sorted(removed)) if (folder / name).exists()]
    move_in(ready, folder, [name for name in (*WORK_FILES, *made, CONTENTS_FILE) if name in new], leaving)


def _give_way(ready: Path, folder: Path) -> None:
    """The later edit stands. If what was being saved is a reader's work too, it is kept."""
    put_back(ready, folder)
    if (ready / REVIEW_FILE).exists():
        keep_earlier(folder, [ready / name for name in WORK_FILES if (ready / name).exists()], "interrupted")


def keep_earlier(folder: Path, files: Sequence[Path], reason: str) -> None:
    """Copy these files into a folder of their own under `earlier`. Doing it twice makes one copy."""
    digest = hashlib.sha256("".join(str(file_digest(path)) for path in files).encode()).hexdigest()
    if files and not (target := folder / EARLIER_FOLDER / f"{reason}-{digest[:8]}").exists():
        with new_folder(target) as staging:
            for path in files:
                shutil.copy2(path, staging)


def _discard(ready: Path) -> None:
    if ready.exists():
        (ready / _PLAN).unlink(missing_ok=True)
        shutil.rmtree(ready)
