"""A result folder: the segmentation, its measurements, and the model's probabilities."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..findings.measurements import Figures, measure_labels
from ..imaging.volume import Grid
from ..masks.draft import Draft
from ..masks.kinds import KINDS
from ..masks.labels import Labels, Source
from ..support.atomic import write_json
from ..support.errors import COVIDSegError
from .images import read_layers
from .label_files import labels_from_layers
from .layout import DRAFT_FILE, MEASUREMENTS_FILE, REVIEW_FILE, SEGMENTATION_FILE
from .nrrd import write_nrrd
from .seg_nrrd import segment_entries, write_seg_nrrd

_SOURCE_FIELD = "COVIDSeg_Source"


def write_result(folder: Path, labels: Labels, draft: Draft | None = None) -> Figures:
    # Compression releases the interpreter, so the files are written side by side.
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write_seg_nrrd, folder / SEGMENTATION_FILE, labels)
        if draft:
            write_draft(folder / DRAFT_FILE, draft)
        figures = measure_labels(labels)
        write_json(folder / MEASUREMENTS_FILE, figures)
        writing.result()
    return figures


def write_draft(path: Path, draft: Draft) -> None:
    write_nrrd(path, draft.volume.grid, [draft.packed], {_SOURCE_FIELD: draft.source.to_tag()})


def read_draft(path: Path, grid: Grid) -> Draft:
    layers, header = read_layers(path)
    if not (source := Source.from_tag(header.get(_SOURCE_FIELD, ""))):
        raise COVIDSegError(f"{path} does not hold probabilities that this COVIDSeg can read. Segment again.")
    return Draft.from_volume(layers[0], grid, source)


def is_replaceable(folder: Path) -> bool:
    """False if writing a result to `folder` could destroy a person's work."""
    path = folder / SEGMENTATION_FILE
    return not (folder / REVIEW_FILE).exists() and (not path.exists() or _is_untouched(path))


def check_replaceable(folder: Path) -> None:
    if not is_replaceable(folder):
        raise COVIDSegError(
            f"{folder / SEGMENTATION_FILE} has been edited or reviewed, and is never overwritten. "
            "Choose another output folder."
        )


def _is_untouched(path: Path) -> bool:
    try:
        layers, header = read_layers(path)
        labels = labels_from_layers(path, layers, header, Labels.empty(layers[0].grid))
    except COVIDSegError:
        return False
    names = sorted(entry.name for entry in segment_entries(header))
    as_written = len(layers) == 2 and names == sorted(kind.name for kind in KINDS if kind in labels.kinds)
    return as_written and labels.is_untouched_draft()
