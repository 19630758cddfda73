"""Find and read the chest series in a folder, a disc or a zip."""

import itertools
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...support.errors import COVIDSegError, one_line
from ..scan import Scan
from .pixels import hounsfield_planes, read_series
from .series import Contents, Series, survey, text

MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 32 * 2**30
_SAMPLED_SLICES = 7
_AS_MUCH_LUNG = 0.7


def read_dicom(path: Path, label: str | None = None) -> Scan:
    """`path` is a folder, a zip, or one file, which stands for its series."""
    with _files(path) as files:
        return _read(files, path, label)


def read_dicom_files(files: list[Path]) -> Scan:
    """The very files that Slicer loaded a volume from."""
    return _read(files, files[0].parent, None)


def _read(files: list[Path], path: Path, label: str | None) -> Scan:
    contents = survey(files)
    own = [series for series in contents.series if any(frame.path == path for frame in series.frames)]
    if not (own or path.is_dir() or path.name == "DICOMDIR" or path.suffix.lower() == ".zip"):
        contents = survey([path])
    series, notices = (own[0], []) if own and label is None else _choose(contents, path, label)
    _check_none_broken(contents, series)
    volume, remarks = read_series(series)
    return Scan(volume, notices + remarks, series)


@contextmanager
def _files(path: Path) -> Iterator[list[Path]]:
    if path.is_file() and path.suffix.lower() == ".zip":
        with tempfile.TemporaryDirectory(prefix="covidseg-") as folder:
            yield _unpack(path, Path(folder))
        return
    folder_or_disc = path if path.is_dir() else path.parent if path.name == "DICOMDIR" else None
    found = folder_or_disc.rglob("*") if folder_or_disc else path.parent.iterdir()
    files = sorted(itertools.islice(filter(Path.is_file, found), MAX_FILES + 1))
    _check_count(len(files), path)
    yield files


def _check_count(count: int, path: Path) -> None:
    if count > MAX_FILES:
        raise COVIDSegError(f"{path} holds more than {MAX_FILES:,} files, which is the limit. Give one study's folder.")


def _unpack(path: Path, folder: Path) -> list[Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_count(len(members), path)
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise COVIDSegError(
                    f"{path} unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB, which is the limit. "
                    "Give one study."
                )
            # The names are ours, so none can lead outside the folder or carry a patient's.
            targets = [folder / f"entry {number + 1} of the zip" for number in range(len(members))]
            for member, target in zip(members, targets, strict=True):
                with archive.open(member) as source, target.open("wb") as stream:
                    shutil.copyfileobj(source, stream)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise COVIDSegError(f"{path} cannot be unpacked ({one_line(error)}). Unpack it yourself.") from error
    return targets


def _choose(contents: Contents, path: Path, label: str | None) -> tuple[Series, list[str]]:
    found = contents.series
    if not found:
        if kinds := sorted(contents.other_kinds - {"DICOMDIR"}):
            raise COVIDSegError(f"{path} holds no CT series, only {', '.join(kinds)}. Choose a chest CT.")
        if contents.broken:
            raise _damaged(contents.broken[0][0])
        raise COVIDSegError(f"{path} holds no scan. Give a NIfTI or NRRD file, or a folder or zip of DICOM files.")
    listing = "; ".join(map(str, found))
    if label is not None:
        for series in found:
            if label in (series.label, text(series.header, "SeriesInstanceUID")):
                return series, []
        raise COVIDSegError(f"{path} has no series {label!r}. Choose from: {listing}.")
    if len(found) == 1:
        return found[0], []
    amounts = [_enclosed_air(series) for series in found]
    chests = [series for series, amount in zip(found, amounts, strict=True) if amount >= _AS_MUCH_LUNG * max(amounts)]
    patients = {series.patient_id for series in found}
    if len(patients) > 1 or len({text(series.header, "StudyDate") for series in chests}) > 1:
        raise COVIDSegError(f"{path} holds several patients or studies. Choose with --series from: {listing}.")
    best = max(chests, key=lambda one: (one.is_axial, "DERIVED" not in text(one.header, "ImageType"), len(one.frames)))
    others = "; ".join(str(series) for series in found if series is not best)
    return best, [f"Used series {best}. Choose another with --series: {others}."]


def _enclosed_air(series: Series) -> float:
    """A rough lung volume from a few slices, to tell the chest from a head or an abdomen on the same disc."""
    chosen = np.linspace(0, len(series.frames), _SAMPLED_SLICES + 2)[1:-1].astype(int)
    try:
        planes = np.stack([plane[::4, ::4] for plane in hounsfield_planes([series.frames[index] for index in chosen])])
    except COVIDSegError:
        return 0.0
    tissue = planes > -300
    enclosed = planes < -500
    for axis in (1, 2):
        enclosed &= np.logical_or.accumulate(tissue, axis) & np.flip(
            np.logical_or.accumulate(np.flip(tissue, axis), axis), axis
        )
    return float(enclosed.sum() * np.prod(series.frames[0].pixel_mm) * np.ptp(series.heights))


def _check_none_broken(contents: Contents, series: Series) -> None:
    """A broken first or last slice would leave no gap to notice."""
    folders = {frame.path.parent for frame in series.frames}
    for path, series_uid in contents.broken:
        if path.parent in folders and text(series.header, "SeriesInstanceUID").startswith(series_uid):
            raise _damaged(path)


def _damaged(path: Path) -> COVIDSegError:
    return COVIDSegError(f"The DICOM file {path.name} is truncated or has no position. Copy the series again.")
