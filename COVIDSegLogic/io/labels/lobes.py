"""Read another tool's lobes."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from ...imaging.boxes import Array, copied_into_box, full_box
from ...imaging.regrid import labels_on_grid
from ...imaging.volume import Grid
from ...masks.kinds import LOBES, lobe_named
from ...masks.lobes import lobes_from_masks
from ..images import image_files
from ..scan import Scan
from .mask import Mask
from .reader import LabelReader, about

# The first of five labels in the order of LOBES: lungmask's, then TotalSegmentator 2's and 1's.
_FIRST_LABELS = (1, 10, 13)


def read_lobes(path: Path, scan: Scan, lungs: Array) -> Array:
    """Any label file, or a folder with a file for each lobe."""
    reader = LabelReader(scan)
    files = [file for stem, file in image_files(path).items() if lobe_named(stem)] if path.is_dir() else [path]
    with about(path):
        masks = [mask for file in files for mask in reader.masks_in(file)]
        if masks and not any(lobe_named(mask.name) for mask in masks):
            masks = _named_by_number(masks, scan.volume.grid, lungs)
        return lobes_from_masks(((mask.name, mask.image, mask.value) for mask in masks), scan.volume.grid)


def _named_by_number(masks: list[Mask], grid: Grid, lungs: Array) -> list[Mask]:
    """The five labels that fill most of the lungs are the lobes."""
    numbered = {mask.number: mask for mask in masks if mask.number}
    on_grid = functools.cache(
        lambda image: copied_into_box(*labels_on_grid(image, grid), full_box(grid.shape))[lungs > 0]
    )

    def lobes_from(first: int) -> list[Mask]:
        found = ((lobe, numbered.get(number)) for number, lobe in enumerate(LOBES, first))
        return [dataclasses.replace(mask, name=lobe.title) for lobe, mask in found if mask]

    def filled(lobes: list[Mask]) -> int:
        return sum(int(np.count_nonzero(on_grid(mask.image) == mask.value)) for mask in lobes)

    return max(map(lobes_from, _FIRST_LABELS), key=filled)
