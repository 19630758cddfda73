"""Read labels as people save them, and put them on the scan's grid."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..imaging.boxes import Array
from ..imaging.regrid import labels_on_grid
from ..imaging.volume import Grid, Volume
from ..masks.kinds import (
    DRAWN_LAYERS,
    ESTIMATED_TAG,
    IGNORE,
    KIND_TAG,
    SOURCE_TAG,
    Kind,
    UnknownSegmentError,
    kind_of,
)
from ..masks.labels import UNLABELLED, Labels, Source
from ..masks.lobes import add_lungs_of_lobes
from ..support.errors import COVIDSegError
from .images import image_files, image_stem, read_layers
from .seg_nrrd import SegmentEntry, segment_entries

Answers = Mapping[str, str] | None
"""What the user says that each unknown segment name or label value is."""

_PATTERN_NAMES = {1: "ground-glass", 2: "consolidation", 3: "pleural effusion"}
_MASKS = ("lesion", "pattern", "lungs")
_NOT_LABELS = ("ct", "probabilities", "lesion-labels", "lungs-labels")


def label_files(folder: Path) -> list[Path]:
    """The labels in a case's or a result's folder."""
    images = {stem: path for stem, path in image_files(folder).items() if stem not in _NOT_LABELS}
    segmentations = [path for stem, path in images.items() if stem.endswith(".seg")]
    masks = [images[stem] for stem in _MASKS if stem in images]
    others = [path for stem, path in images.items() if stem not in _MASKS]
    chosen = segmentations or ([] if images.keys() & {"lesion", "pattern"} else others)
    if len(chosen) > 1:
        raise COVIDSegError(f"{folder} has several label files: {', '.join(path.name for path in chosen)}. Keep one.")
    return segmentations or chosen + masks


def read_labels(path: Path, grid: Grid | None = None, answers: Answers = None) -> Labels:
    """Read a .seg.nrrd, a label map or a folder of masks; with no `grid`, onto that of the first file."""
    files = label_files(path) if path.is_dir() else [path]
    if not files:
        raise COVIDSegError(f"{path} holds no labels. Add a .seg.nrrd or a mask named lesion.nii.gz.")
    labels = None
    for file in files:
        layers, header = read_layers(file)
        labels = labels_from_layers(file, layers, header, labels or Labels.empty(grid or layers[0].grid), answers)
    assert labels is not None
    add_lungs_of_lobes(labels)
    if labels.kinds & {Kind.GROUND_GLASS, Kind.CONSOLIDATION} and not (labels.lesion == Kind.LESION.label).any():
        labels.kinds.discard(Kind.LESION)
    return labels


def labels_from_layers(
    path: Path, layers: list[Volume], header: Mapping[str, Any], labels: Labels, answers: Answers = None
) -> Labels:
    """Add the contents of the file at `path` to `labels`."""
    try:
        if entries := segment_entries(header):
            _add_segments(labels, layers, entries, answers)
        else:
            _add_label_map(labels, path, layers[0], answers)
    except COVIDSegError as error:
        raise type(error)(f"{path}: {error}") from error
    return labels


def _add_segments(labels: Labels, layers: list[Volume], entries: list[SegmentEntry], answers: Answers) -> None:
    on_grid = [labels_on_grid(layer, labels.grid) for layer in layers]
    known = []
    for entry in entries:
        # Slicer writes a segmentation with nothing drawn as one voxel, whatever its layers.
        array, box = on_grid[min(entry.layer, len(on_grid) - 1)]
        try:
            if kind := kind_of(entry.name, entry.tags.get(KIND_TAG, ""), answers):
                known.append((kind, array, box, entry.value))
        except UnknownSegmentError:
            if (array == entry.value).any():
                raise
        labels.lobes_are_estimated |= ESTIMATED_TAG in entry.tags
        labels.source = labels.source or Source.from_tag(entry.tags.get(SOURCE_TAG, ""))
    for kind, array, box, value in sorted(known, key=lambda found: list(Kind).index(found[0])):
        labels.paint(kind, array, box, value)


def _add_label_map(labels: Labels, path: Path, image: Volume, answers: Answers) -> None:
    values = _label_values(image.array)
    unlabelled = _marks_unlabelled_slices(image.array, values)
    if unlabelled:
        values.remove(UNLABELLED)
    array, box = labels_on_grid(image, labels.grid)
    for value, name in _label_names(path, values).items():
        if kind := kind_of(name, answers=answers):
            labels.paint(kind, array, box, value)
            if unlabelled:
                labels.layer(kind.layer)[box][array == UNLABELLED] = UNLABELLED


def labels_from_values(image: Volume, grid: Grid, names: Mapping[str, str]) -> Labels:
    """`names` says what each label value is. Every kind that it names exists, even if this image has none."""
    labels = Labels.empty(grid)
    array, box = labels_on_grid(image, grid)
    for value in sorted({*_label_values(image.array), *(int(key) for key in names if key.isdigit())} - {0}):
        if kind := kind_of(name := names.get(str(value), str(value)), name * (name == IGNORE)):
            labels.paint(kind, array, box, value)
    return labels


def _label_values(array: Array) -> list[int]:
    flat = array.reshape(-1)
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
    if len(values) > 256 or values.min() < 0 or (values != np.rint(values)).any():
        raise COVIDSegError("This is an image, not a label map. Give the labels.")
    return [int(value) for value in values if value]


def _marks_unlabelled_slices(array: Array, values: list[int]) -> bool:
    """255 that fills whole slices marks them as not drawn. Elsewhere it is the foreground of a 0/255 mask."""
    if UNLABELLED not in values:
        return False
    marked = array == UNLABELLED
    return any((marked.all(axis=plane) == marked.any(axis=plane)).all() for plane in ((1, 2), (0, 2), (0, 1)))


def _label_names(path: Path, values: list[int]) -> dict[int, str]:
    stem = image_stem(path) or ""
    if names := _colour_table(path.parent, stem):
        return {value: names.get(value, str(value)) for value in values}
    if stem.removesuffix("-labels") in DRAWN_LAYERS and stem.endswith("-labels"):
        return {
            kind.label: kind.title for kind in Kind if stem.startswith(kind.layer) and kind.label in (values or [1])
        }
    if stem.lower() == "pattern":
        return {value: str(value) for value in values} | _PATTERN_NAMES
    if len(values) > 1:
        return {value: "lungs" if stem.lower() == "lungs" else str(value) for value in values}
    try:
        kind_of(stem)
    except UnknownSegmentError:
        stem = "lesion"
    return {values[0] if values else 1: stem}


def _colour_table(folder: Path, stem: str) -> dict[int, str]:
    """The names in the table that Slicer saves beside an exported label map."""
    for ending, delimiter in ((".ctbl", " "), (".csv", ",")):
        if (table := folder / f"{stem}_ColorTable{ending}").is_file():
            rows = csv.reader(table.read_text(encoding="utf-8-sig").splitlines(), delimiter=delimiter)
            return {int(row[0]): row[1] for row in rows if len(row) > 1 and row[0].isdigit()}
    return {}
