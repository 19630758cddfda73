"""The masks in a .seg.nrrd, a label map, or an image with a channel for each class."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...imaging.boxes import Array
from ...imaging.volume import Volume
from ...masks.kinds import DRAWN_LAYERS, KIND_TAG, NOT_DRAWN, Kind, UnknownSegmentError, kind_of
from ...masks.labels import UNLABELLED
from ...support.errors import COVIDSegError
from ...support.threads import by_slice
from ..image_file import ImageFile
from ..images import image_stem
from ..seg_nrrd import segment_entries
from ..text_tables import read_rows
from .mask import Mask

_PATTERN_NAMES = {1: "ground-glass", 2: "consolidation", 3: "pleural effusion"}
_WHOLE_NUMBER_WITHIN = 0.01
_MOST_VALUES = 256
_FILLER_WORDS = r"masks?|labels?|labelmap|segmentations?|\bseg\b|\bgt\b"


def masks_in_image(path: Path, file: ImageFile) -> list[Mask]:
    layers = [Volume(_whole_numbers(layer.array), layer.grid) for layer in file.layers]
    if entries := segment_entries(file.fields):
        # Slicer writes a segmentation with nothing drawn as one voxel, whatever its layers.
        is_blank = layers[0].array.size == 1
        if not is_blank and not all(0 <= entry.layer < len(layers) for entry in entries):
            raise COVIDSegError("A segment is on a layer that the file lacks. Save it from Slicer again.")
        masks = [
            Mask(layers[0 if is_blank else entry.layer], entry.value, entry.name, tags=entry.tags) for entry in entries
        ]
        return masks + _values_without_a_segment(layers, masks)
    return _channel_masks(path, layers) if len(layers) > 1 else _label_map_masks(path, layers[0])


def _whole_numbers(array: Array) -> Array:
    """Resampling and format converters leave labels such as 0.9999."""
    if array.dtype.kind != "f":
        return array
    rounded = np.empty(array.shape, np.int32)
    for target, plane in zip(rounded, array, strict=True):
        nearest = np.rint(plane)
        if not (np.abs(plane - nearest) <= _WHOLE_NUMBER_WITHIN).all() or np.abs(nearest).max() > 2**30:
            raise COVIDSegError(
                "These are probabilities or an image, not a label map. Give labels, or threshold them first."
            )
        target[:] = nearest
    return rounded


def _label_values(array: Array) -> list[int]:
    def values_in(index: int) -> Array:
        flat = array[index].ravel()
        return np.unique(np.append(flat[:-1][flat[1:] != flat[:-1]], flat[-1]))

    values = np.unique(np.concatenate(by_slice(values_in, len(array))))
    if len(values) > _MOST_VALUES or values.min() < 0:
        raise COVIDSegError("This is an image, not a label map. Give the labels.")
    return [int(value) for value in values if value]


def _values_without_a_segment(layers: list[Volume], masks: list[Mask]) -> list[Mask]:
    """As when another program painted into a .seg.nrrd."""
    return [
        Mask(layer, value, str(value))
        for layer in layers
        for value in _label_values(layer.array)
        if not any(mask.image is layer and mask.value == value for mask in masks)
    ]


def _channel_masks(path: Path, layers: list[Volume]) -> list[Mask]:
    """Numbered as the label map that they stand for would be, with the background, if there is one, as 0."""
    values = [_label_values(layer.array) for layer in layers]
    if any(len(found) > 1 for found in values):
        raise COVIDSegError(
            "It has several channels, but they are not masks. Give a label map, or a mask for each class."
        )
    filled = [np.count_nonzero(layer.array) / layer.array.size for layer in layers]
    classes = [(layer, found) for layer, found, share in zip(layers, values, filled, strict=True) if share <= 0.5]
    names = _names(path, list(range(1, len(classes) + 1)))
    return [
        Mask(layer, found[0] if found else 1, names[number], number, is_plain=len(classes) == 1)
        for number, (layer, found) in enumerate(classes, 1)
    ]


def _label_map_masks(path: Path, image: Volume) -> list[Mask]:
    values = _label_values(image.array)
    undrawn = []
    if _marks_undrawn_slices(image.array, values):
        values.remove(UNLABELLED)
        undrawn = [Mask(image, UNLABELLED, "not drawn", UNLABELLED, {KIND_TAG: NOT_DRAWN})]
    names = _names(path, values or [1])
    return [Mask(image, value, name, value, is_plain=len(names) == 1) for value, name in names.items()] + undrawn


def _marks_undrawn_slices(array: Array, values: list[int]) -> bool:
    """255 that fills whole slices marks them as not drawn. Elsewhere it is the foreground of a 0/255 mask."""
    if UNLABELLED not in values:
        return False
    marked = array == UNLABELLED
    return any((marked.all(axis=plane) == marked.any(axis=plane)).all() for plane in ((1, 2), (0, 2), (0, 1)))


def _names(path: Path, values: list[int]) -> dict[int, str]:
    stem = image_stem(path) or path.stem
    numbers = {value: str(value) for value in values}
    if table := _colour_table(path.parent, stem):
        return {value: table.get(value, number) for value, number in numbers.items()}
    if stem in (f"{layer}-labels" for layer in DRAWN_LAYERS):
        return numbers | {
            kind.label: kind.title for kind in Kind if stem.startswith(kind.layer) and kind.label in values
        }
    if stem.lower() == "pattern":
        return numbers | _PATTERN_NAMES
    if len(values) > 1:
        return dict.fromkeys(values, "lungs") if stem.lower() == "lungs" else numbers
    return dict.fromkeys(values, _name_in(stem))


def _name_in(stem: str) -> str:
    """What a lone mask is by its file's name, such as "case7_lung_mask". One that says nothing is a lesion."""
    words = re.sub(_FILLER_WORDS, " ", re.sub(r"[\W\d_]", " ", stem.lower())).split()
    # The last words say what it is, as in "covid_case_7_lungs" and "lung_001_lesion".
    for start in range(len(words)):
        with suppress(UnknownSegmentError):
            kind_of(name := " ".join(words[start:]))
            return name
    return Kind.LESION.key


def _colour_table(folder: Path, stem: str) -> dict[int, str]:
    """The names in the table that Slicer saves beside an exported label map."""
    for ending, delimiter in ((".ctbl", " "), (".csv", ",")):
        if (table := folder / f"{stem}_ColorTable{ending}").is_file():
            rows = read_rows(table, delimiter)
            return {int(row[0]): row[1] for row in rows if len(row) > 1 and row[0].isdecimal()}
    return {}
