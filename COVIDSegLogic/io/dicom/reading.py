"""Find and read the chest series in a folder, a disc or a zip."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...imaging.body import BODY_ABOVE_HU, body_in
from ...imaging.volume import Volume
from ...support.errors import COVIDSegError
from .files import File, files_at, is_zip
from .pixels import hounsfield_planes, read_series
from .series import Contents, Series, survey, text

_SAMPLED_SLICES = 14
_A_CHEST = 0.5
_AS_DEEP_A_BREATH = 0.9
_PROJECTION = re.compile(r"(?<![a-z])(mip|minip|max_ip|min_ip|maximum|minimum|aip)(?![a-z])", re.IGNORECASE)
_EXPIRATION = re.compile(r"(?<![a-z])(exp|expir[a-z]*|exsp[a-z]*)(?![a-z])", re.IGNORECASE)


def read_dicom(path: Path, label: str | None = None) -> tuple[Volume, list[str], Series]:
    """`path` is a folder, a zip, or one file, which stands for its series. Returns notices too."""
    with files_at(path) as files:
        return _read(files, path, label)


def read_dicom_files(files: list[Path]) -> tuple[Volume, list[str], Series]:
    """The very files that Slicer loaded a volume from."""
    return _read(files, files[0].parent, None)


def _read(files: Sequence[File], path: Path, label: str | None) -> tuple[Volume, list[str], Series]:
    contents = survey(files)
    own = [series for series in contents.series if any(frame.path == path for frame in series.frames)]
    if not (own or path.is_dir() or path.name == "DICOMDIR" or is_zip(path)):
        contents = survey([path])
    series, notices = (own[0], []) if own and label is None else _choose(contents, path, label)
    _check_none_broken(contents, series)
    volume, remarks = read_series(series)
    return volume, notices + remarks, series


def _choose(contents: Contents, path: Path, label: str | None) -> tuple[Series, list[str]]:
    found = contents.series
    if not found:
        if kinds := sorted(contents.other_kinds - {"DICOMDIR"}):
            raise COVIDSegError(f"{path} holds no CT series, only {', '.join(kinds)}. Choose a chest CT.")
        if contents.broken:
            raise _damaged(contents.broken[0][0])
        raise COVIDSegError(
            f"{path} holds no scan. Give a NIfTI, NRRD or MetaImage file, or a folder or zip of DICOM files."
        )
    listing = "; ".join(map(str, found))
    if label is not None:
        for series in found:
            if label in (series.label, text(series.header, "SeriesInstanceUID")):
                return series, []
        raise COVIDSegError(f"{path} has no series {label!r}. Choose from: {listing}.")
    if len(found) == 1:
        return found[0], []
    plain = [series for series in found if not _is_projection(series)] or found
    amounts = [_enclosed_air(series) for series in plain]
    chests = [(one, amount) for one, amount in zip(plain, amounts, strict=True) if amount >= _A_CHEST * max(amounts)]
    if len({series.patient_id for series in found}) > 1 or len({_study_of(series) for series, _ in chests}) > 1:
        raise COVIDSegError(f"{path} holds several patients or studies. Choose with --series from: {listing}.")
    chests = [pair for pair in chests if not _EXPIRATION.search(pair[0].tag("SeriesDescription"))] or chests
    fullest = [one for one, amount in chests if amount >= _AS_DEEP_A_BREATH * max(amount for _, amount in chests)]
    best = max(fullest, key=lambda one: (one.is_axial, "DERIVED" not in one.tag("ImageType"), len(one.frames)))
    others = "; ".join(str(series) for series in found if series is not best)
    return best, [f"Used series {best}. Choose another with --series: {others}."]


def _is_projection(series: Series) -> bool:
    """Such as a MIP, whose slabs overlap many times if its tags do not say what it is."""
    is_named = _PROJECTION.search(f"{series.tag('ImageType')} {series.tag('SeriesDescription')}")
    return bool(is_named) or series.thickness_mm > max(4, 3 * series.step_mm)


def _study_of(series: Series) -> tuple[str, str]:
    """Some anonymisers give every study one UID or none. Then the date tells them apart, or the frame of reference."""
    return series.tag("StudyInstanceUID"), series.tag("StudyDate") or series.tag("FrameOfReferenceUID")


def _enclosed_air(series: Series) -> float:
    """A rough lung volume from a few slices, to tell the chest from a head or an abdomen on the same disc."""
    chosen = ((np.arange(_SAMPLED_SLICES) + 0.5) * len(series.frames) / _SAMPLED_SLICES).astype(int)
    try:
        planes = np.stack([plane[::4, ::4] for plane in hounsfield_planes([series.frames[index] for index in chosen])])
    except COVIDSegError:
        return 0.0
    pixel_mm = 4 * np.array(series.frames[0].pixel_mm)
    enclosed = sum(np.count_nonzero(body_in(plane > BODY_ABOVE_HU, pixel_mm) & (plane < -500)) for plane in planes)
    return float(enclosed * pixel_mm.prod() * (np.ptp(series.heights) + series.step_mm))


def _check_none_broken(contents: Contents, series: Series) -> None:
    """A broken first or last slice would leave no gap to notice."""
    folders = {frame.path.parent for frame in series.frames}
    for path, series_uid in contents.broken:
        if path.parent in folders and text(series.header, "SeriesInstanceUID").startswith(series_uid):
            raise _damaged(path)


def _damaged(path: File) -> COVIDSegError:
    return COVIDSegError(f"The DICOM file {path.name} is truncated or has no position. Copy the series again.")
