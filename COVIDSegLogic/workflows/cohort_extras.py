"""What a cohort shows of a result beyond its measurements. It needs the voxels, so it is kept between runs."""

import base64
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..findings.details import find_details
from ..findings.lobes import Involvement
from ..findings.regions import ZONES
from ..imaging.volume import Volume
from ..io.layout import REDUCED_CT_FILE
from ..io.result_folder.folder import ResultFolder
from ..masks.labels import Labels
from ..reports.pictures import thumbnail
from ..support.atomic import file_digest, replacing_files, write_json
from ..support.errors import COVIDSegError
from ..support.records import read_record

EXTRAS_VERSION = 1
_CACHE_FOLDER = ".cohort-cache"


@dataclass(frozen=True)
class Extras:
    made_from: str
    zones: dict[str, Involvement]
    thumbnail: str
    """A JPEG in base 64."""
    format_version: int = EXTRAS_VERSION


def extras_of(result: ResultFolder, is_partial: bool, labels: Labels | None = None) -> Extras:
    """`labels` are the result's, if the caller has them at hand."""
    path = result.path.parent / _CACHE_FOLDER / f"{result.path.name}.json"
    made_from = f"{file_digest(result.segmentation)} {file_digest(result.path / REDUCED_CT_FILE)} {is_partial}"
    with suppress(COVIDSegError, OSError):
        if (kept := read_record(Extras, path, EXTRAS_VERSION)).made_from == made_from:
            return kept
    labels = labels or result.labels()
    # Regions need no HU.
    regions = find_details(Volume(np.broadcast_to(0, labels.grid.shape), labels.grid), labels, is_partial).regions
    zones = {name: region for name, region in regions.items() if name in ZONES}
    extras = Extras(made_from, zones, base64.b64encode(thumbnail(result.reduced_ct(), labels)).decode())
    with replacing_files(path.parent) as staging:
        write_json(staging / path.name, vars(extras))
    return extras
