"""Read a scan in any of the formats."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..findings.acquisition import Acquisition
from ..imaging.identity import ScanIdentity
from ..imaging.volume import Volume
from ..support.errors import COVIDSegError
from ..support.logs import timed
from .images import image_files, image_stem, read_image

if TYPE_CHECKING:
    from .dicom.series import Series


@dataclass(frozen=True)
class Scan:
    volume: Volume
    notices: list[str] = field(default_factory=list)
    series: Series | None = None
    name: str = ""
    """What the user calls it. That may be the patient's name, so it goes only into the PDF."""

    @cached_property
    def identity(self) -> ScanIdentity:
        return ScanIdentity.of(self.volume)

    @property
    def acquisition(self) -> Acquisition:
        return Acquisition.of(self.volume, self.series.tag) if self.series else Acquisition.of(self.volume)


def case_name(path: Path) -> str:
    """Every case folder's scan is called "ct", so there it is the folder's name."""
    return (path.absolute().parent if (image_stem(path) or "").lower() == "ct" else path.absolute()).name


def read_scan(path: str | Path, series: str | None = None) -> Scan:
    """Read a NIfTI or NRRD file, a case folder, or DICOM."""
    path = Path(path)
    if not path.exists():
        raise COVIDSegError(f"There is no file or folder {path}. Check the path.")
    name = case_name(path)
    if path.is_dir():
        path = image_files(path).get("ct", path)
    with timed("Reading the scan"):
        if path.is_file() and image_stem(path):
            return Scan(read_image(path), name=name)
        from .dicom.reading import read_dicom

        return Scan(*read_dicom(path, series), name)
