"""Write so that a crash, a full disk or a file in use leaves the earlier files whole."""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import COVIDSegError

_STAGING = ".writing-"
_LOCK = ".lock"
_BEGUN = "begun"
_REPLACED = ".replaced"
_SECONDS_TO_WAIT = 120
# Between making its folder and locking it, a live writer looks like a dead one.
_SECONDS_TO_TAKE_THE_LOCK = 5


def shared_lock(path: Path, timeout: float) -> Any:
    """A lock that any user of the folder can take. The operating system frees it if its holder is killed."""
    # Here, so that the panel opens before this is installed.
    from filelock import FileLock

    return FileLock(path, timeout=timeout, mode=0o666)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = shared_lock(folder / _LOCK, _SECONDS_TO_WAIT).acquire()
    except TimeoutError as error:
        raise COVIDSegError(f"Another run is writing to {folder}. Wait for it to end.") from error
    with lock:
        yield


def is_bookkeeping(path: Path) -> bool:
    return path.name == _LOCK or path.name.startswith(_STAGING)


def remove_abandoned(folder: Path) -> None:
    """What killed writers left behind is nobody's work."""
    for holder in folder.glob(f"{_STAGING}*"):
        with suppress(OSError):
            if (holder / _BEGUN).exists() or time.time() - holder.stat().st_mtime > _SECONDS_TO_TAKE_THE_LOCK:
                with shared_lock(holder / _LOCK, 0):
                    pass
                shutil.rmtree(holder)


@contextmanager
def staging_in(parent: Path, target: Path) -> Iterator[Path]:
    """Yield a hidden folder on the same disk as `target`, which is removed at the end."""
    # Not mkdtemp: its private permissions would lock a second reader out of the finished folder.
    holder = parent / f"{_STAGING}{secrets.token_hex(6)}"
    is_new = not parent.exists()
    try:
        remove_abandoned(parent)
        holder.mkdir(parents=True)
        with shared_lock(holder / _LOCK, _SECONDS_TO_WAIT):
            (holder / _BEGUN).touch()
            (holder / "files").mkdir()
            yield holder / "files"
    except OSError as error:
        raise COVIDSegError(
            f"Cannot write {target}: {error.strerror or error}. Free some space or choose another folder."
        ) from error
    finally:
        shutil.rmtree(holder, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                parent.rmdir()


def flush(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as stream:
            os.fsync(stream.fileno())


def move_in(source: Path, folder: Path, names: Sequence[str], removed: Iterable[str] = ()) -> None:
    """Take `removed` out of `folder`, then move `names` in from `source`, in order. On an error, undo it all."""
    (replaced := source / _REPLACED).mkdir(exist_ok=True)
    undo: list[tuple[Path, Path]] = []
    try:
        for name in removed:
            (folder / name).replace(replaced / name)
            undo.append((replaced / name, folder / name))
        for name in names:
            if existed := (folder / name).exists():
                shutil.copy2(folder / name, replaced / name)
            (source / name).replace(folder / name)
            if existed:
                undo.append((replaced / name, folder / name))
            undo.append((folder / name, source / name))
    except OSError as error:
        for now, before in reversed(undo):
            now.replace(before)
        raise COVIDSegError(
            f"Cannot replace {folder / name}: {error.strerror or error}. "
            "If it is open in another program, close it and try again. Nothing was changed."
        ) from error


def put_back(source: Path, folder: Path) -> None:
    """Return what an interrupted `move_in` had taken out."""
    for path in source.glob(f"{_REPLACED}/*"):
        if not (folder / path.name).exists():
            path.replace(folder / path.name)


@contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """Yield a folder to write in. Only when all is written do its files replace those in `folder`."""
    with staging_in(folder, folder) as staging:
        yield staging
        flush(staging)
        move_in(staging, folder, sorted(path.name for path in staging.iterdir()))


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder to write in, which becomes `folder` at the end. Never replaces anything."""
    check_free(folder)
    with staging_in(folder.parent, folder) as staging:
        yield staging
        flush(staging)
        if folder.exists():
            for abandoned in folder.glob(f"{_STAGING}*"):
                shutil.rmtree(abandoned)
            folder.rmdir()
        staging.rename(folder)


def check_free(folder: Path) -> None:
    if folder.is_file() or (folder.exists() and any(not path.name.startswith(_STAGING) for path in folder.iterdir())):
        raise COVIDSegError(f"{folder} already exists, and is never overwritten. Choose a new name.")


def write_json(path: Path, record: Any) -> None:
    path.write_text(json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")


def file_digest(path: Path) -> str | None:
    """None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
