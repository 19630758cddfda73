"""Write so that a crash or a full disk leaves the earlier files whole."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import COVIDSegError

_STAGING = ".writing-"


@contextmanager
def _staging(parent: Path, target: Path) -> Iterator[Path]:
    # Not mkdtemp: its private permissions would lock a second reader out of the finished folder.
    folder = parent / f"{_STAGING}{secrets.token_hex(6)}"
    try:
        folder.mkdir(parents=True)
        yield folder
    except OSError as error:
        raise COVIDSegError(
            f"Cannot write {target}: {error.strerror or error}. Free some space or choose another folder."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _flush(folder: Path) -> list[Path]:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    for path in files:
        with path.open("rb+") as stream:
            os.fsync(stream.fileno())
    return files


@contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """Yield a folder to write in. Only when all is written do its files replace those in `folder`."""
    with _staging(folder, folder) as staging:
        yield staging
        for path in _flush(staging):
            path.replace(folder / path.name)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder to write in, which becomes `folder` at the end. Never replaces anything."""
    check_free(folder)
    with _staging(folder.parent, folder) as staging:
        yield staging
        _flush(staging)
        if folder.exists():
            # What a killed writer left behind is nobody's work.
            for abandoned in folder.glob(f"{_STAGING}*"):
                shutil.rmtree(abandoned)
            folder.rmdir()
        staging.rename(folder)


def check_free(folder: Path) -> None:
    if folder.is_file() or (folder.exists() and any(not path.name.startswith(_STAGING) for path in folder.iterdir())):
        raise COVIDSegError(f"{folder} already exists, and is never overwritten. Choose a new name.")


def write_json(path: Path, record: Any) -> None:
    path.write_text(json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")
