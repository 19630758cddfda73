"""Read another tool's lobes."""

from pathlib import Path

import numpy as np

from ..imaging.boxes import Array, copied_into_box, full_box
from ..imaging.regrid import labels_on_grid
from ..imaging.volume import Grid
from ..masks.kinds import LOBES, lobe_named
from ..masks.lobes import lobes_from_masks
from .images import image_files, read_image, read_layers
from .seg_nrrd import segment_entries

# The first of five labels in the order of LOBES: lungmask's, then TotalSegmentator 2's and 1's.
_FIRST_LABELS = (1, 10, 13)


def read_lobes(path: Path, grid: Grid, lungs: Array) -> Array:
    """A .seg.nrrd, a label map, or a folder with a file for each lobe."""
    if path.is_dir():
        files = {stem: file for stem, file in image_files(path).items() if lobe_named(stem)}
        return lobes_from_masks(((stem, read_image(file), None) for stem, file in files.items()), grid)
    layers, header = read_layers(path)
    if entries := segment_entries(header):
        return lobes_from_masks(((entry.name, layers[entry.layer], entry.value) for entry in entries), grid)
    values = copied_into_box(*labels_on_grid(layers[0], grid), full_box(grid.shape))
    in_lungs = np.bincount(values[lungs > 0].astype(int).clip(0), minlength=max(_FIRST_LABELS) + len(LOBES))
    first = max(_FIRST_LABELS, key=lambda first: in_lungs[first : first + len(LOBES)].sum())
    return np.where((values >= first) & (values < first + len(LOBES)), values - (first - 1), 0).astype(np.uint8)
