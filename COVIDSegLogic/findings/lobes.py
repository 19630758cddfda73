"""Involvement by lobe and the CT severity score, from another tool's lobes."""

import re
from collections.abc import Iterable

import numpy as np

from ..imaging.boxes import Array, copied_into_box, full_box
from ..imaging.regrid import labels_on_grid
from ..imaging.volume import Grid, Volume
from ..support.errors import COVIDSegError
from .chest import Chest

LOBES = ("left upper", "left lower", "right upper", "right middle", "right lower")
_ABBREVIATIONS = ("lul", "lll", "rul", "rml", "rll")
_LEAST_COVERED = 0.6
_STEP_MM = 3


def lobe_number(name: str) -> int:
    """From 1, in the order of LOBES; 0 if the name is no lobe's."""
    words = set(re.findall(r"[a-z]+", name.lower().replace("superior", "upper").replace("inferior", "lower")))
    for number, (lobe, short) in enumerate(zip(LOBES, _ABBREVIATIONS, strict=True), 1):
        if {*lobe.split(), "lobe"} <= words or words == {short}:
            return number
    return 0


def lobes_from_masks(masks: Iterable[tuple[str, Volume, int | None]], grid: Grid) -> Array:
    """Each is a name, an image, and the label in it, or None for all that is above zero."""
    lobes = np.zeros(grid.shape, np.uint8)
    for name, image, value in masks:
        if number := lobe_number(name):
            array, box = labels_on_grid(image, grid)
            lobes[box][array > 0 if value is None else array == value] = number
    if not lobes.any():
        raise COVIDSegError("No segment there is named as a lobe. Name them like 'left upper lobe'.")
    return lobes


def lobe_of_each_voxel(chest: Chest, lobes: Volume) -> Array:
    """An index into LOBES. Lobe tools often leave consolidation out, so lung in no lobe goes to the nearest."""
    from scipy import ndimage

    numbers = copied_into_box(*labels_on_grid(lobes, chest.grid), full_box(chest.grid.shape))
    inside = chest.lungs > 0
    if not inside.any() or np.count_nonzero(numbers[inside]) < _LEAST_COVERED * np.count_nonzero(inside):
        raise COVIDSegError("The lobes do not cover these lungs. Check that they are of this scan.")
    steps = np.maximum(1, np.rint(_STEP_MM / chest.grid.spacing)).astype(int)
    coarse = numbers[tuple(slice(None, None, step) for step in steps)]
    _check_anatomy(coarse)
    nearest = ndimage.distance_transform_edt(coarse == 0, steps * chest.grid.spacing, False, True)
    missed = np.nonzero(inside & (numbers == 0))
    numbers[missed] = coarse[tuple(nearest)][tuple(index // step for index, step in zip(missed, steps, strict=True))]
    return np.asarray(np.maximum(numbers, 1) - 1)


def _check_anatomy(numbers: Array) -> None:
    """Catches a label map in another order, and one of two lungs taken for lobes."""
    centres = {name: np.argwhere(numbers == n).mean(axis=0) for n, name in enumerate(LOBES, 1) if (numbers == n).any()}
    left, right = ([centre[2] for name, centre in centres.items() if side in name] for side in ("left", "right"))
    upside_down = any(
        centres[f"{side} upper"][0] <= centres[f"{side} lower"][0]
        for side in ("left", "right")
        if {f"{side} upper", f"{side} lower"} <= centres.keys()
    )
    if len(centres) < 3 or upside_down or (left and right and min(left) <= max(right)):
        raise COVIDSegError(
            "These labels do not lie as lobes do. Give the lobes of TotalSegmentator or lungmask's LTRCLobes model, "
            "or a .seg.nrrd with names like 'left upper lobe'."
        )


def lobe_points(percent: float) -> int:
    """0 for none, then under 5%, to 25%, under 50%, to 75%, and above."""
    return sum((percent > 0, percent >= 5, percent > 25, percent >= 50, percent > 75))
