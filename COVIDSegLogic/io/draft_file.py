"""A draft as probabilities.nrrd."""

from pathlib import Path

from ..imaging.volume import Grid
from ..masks.draft import Draft
from ..masks.labels import Source
from ..support.errors import COVIDSegError
from .images import read_image_file
from .nrrd import write_nrrd

_SOURCE_FIELD = "COVIDSeg_Source"


def write_draft(path: Path, draft: Draft) -> None:
    write_nrrd(path, draft.volume.grid, [draft.packed], {_SOURCE_FIELD: draft.source.to_tag()})


def read_draft(path: Path, grid: Grid) -> Draft:
    file = read_image_file(path)
    if not (source := Source.from_tag(file.fields.get(_SOURCE_FIELD, ""))):
        raise COVIDSegError(f"{path} does not hold probabilities that this COVIDSeg can read. Segment again.")
    return Draft.from_volume(file.layers[0], grid, source)
