"""The files that may hold a series: on disk, or in a zip, which is never unpacked, so that a kill leaves no copy."""

import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, cast

from ...support.errors import COVIDSegError, one_line
from ...support.walking import folders_under

MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 32 * 2**30
_HEADER_BYTES = 2**15
_MAGIC_AT = 128


@dataclass(frozen=True, eq=False)
class ZipEntry:
    archive: zipfile.ZipFile
    member: zipfile.ZipInfo
    name: str
    """Its number, since its own name may be the patient's."""
    parent: Path

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        # pydicom steps back a few bytes at a time, which unbuffered would unpack the entry from its start again.
        return io.BufferedReader(cast("io.RawIOBase", self.archive.open(self.member)), _HEADER_BYTES)


type File = Path | ZipEntry


def is_dicom(file: File) -> bool:
    with file.open("rb") as stream:
        start = stream.read(_MAGIC_AT + 4)
    # Old files have no preamble, and begin with an element of group 2 or 8.
    return start[_MAGIC_AT:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def files_at(path: Path) -> Iterator[Sequence[File]]:
    """All in a folder, on a disc or in a zip. For one file, those beside it."""
    if not is_zip(path):
        folder_or_disc = path if path.is_dir() else path.parent if path.name == "DICOMDIR" else None
        walked = (file for _, files in folders_under(folder_or_disc) for file in files) if folder_or_disc else None
        found = walked or path.parent.iterdir()
        files = sorted(itertools.islice(filter(Path.is_file, found), MAX_FILES + 1))
        _check_count(len(files), path)
        yield files
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_count(len(members), path)
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise COVIDSegError(
                    f"{path} unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB, which is the limit. "
                    "Give one study."
                )
            yield [ZipEntry(archive, one, f"entry {number} of the zip", path) for number, one in enumerate(members, 1)]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise COVIDSegError(f"{path} cannot be unpacked ({one_line(error)}). Unpack it yourself.") from error


def _check_count(count: int, path: Path) -> None:
    if count > MAX_FILES:
        raise COVIDSegError(f"{path} holds more than {MAX_FILES:,} files, which is the limit. Give one study's folder.")
