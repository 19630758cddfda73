"""Keep the lobes filling the lungs exactly."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from ..imaging.boxes import Array
from ..imaging.orientation import upright
from ..imaging.regrid import labels_on_grid
from ..imaging.volume import Grid, Volume, coarse_sample
from ..support.errors import COVIDSegError
from .kinds import LOBES, Kind, Layer, lobe_named
from .labels import UNLABELLED, Labels

_LEAST_COVERED = 0.6
_STEP_MM = 3


def lungs_of(lobes: Array) -> Array:
    """Each voxel's lung label. The left lung's lobes have the lower labels."""
    return np.asarray((lobes > 0).view(np.uint8) + (lobes >= Kind.RIGHT_UPPER_LOBE.label))


def fitted_lobes(lobes: Array, lungs: Array, spacing: Array) -> Array | None:
    """Lung in no lobe of its side goes to the nearest, as lobe tools often leave consolidation out.

    None if the lobes cover too little of the lungs for that.
    """
    misfits = [
        _misfits(*planes) + index * planes[0].size for index, planes in enumerate(zip(lobes, lungs, strict=True))
    ]
    indices = np.concatenate(misfits)
    if not len(indices):
        return lobes
    from scipy import ndimage

    fitted, sides = np.array(lobes, order="C"), lungs.flat[indices]
    fitted.flat[indices] = 0
    if np.count_nonzero(fitted) < _LEAST_COVERED * np.count_nonzero(lungs) or not lungs.any():
        return None
    steps = np.maximum(1, np.rint(_STEP_MM / spacing)).astype(int)
    coarse = fitted[tuple(slice(None, None, step) for step in steps)].copy()
    for side in np.unique(sides[sides > 0]):
        own = coarse > 0 if side == Kind.LUNGS.label else lungs_of(coarse) == side
        if not own.any():
            return None
        nearest = coarse[tuple(ndimage.distance_transform_edt(~own, steps * spacing, False, True))]
        places = np.unravel_index(indices[sides == side], lungs.shape)
        fitted[places] = nearest[tuple(place // step for place, step in zip(places, steps, strict=True))]
    return fitted


def _misfits(lobes: Array, lungs: Array) -> Array:
    differs = lungs_of(lobes) != lungs
    return np.flatnonzero(differs & ~((lungs == Kind.LUNGS.label) & (lobes > 0))) if differs.any() else np.zeros(0, int)


def add_lungs_of_lobes(labels: Labels) -> None:
    """Another tool's lobes stand for the lungs, where it drew none."""
    if labels.lobes is not None and not labels.source and not labels.kinds_in(Layer.LUNGS):
        labels.lungs = lungs_of(labels.lobes)
        labels.kinds |= {Kind.LEFT_LUNG, Kind.RIGHT_LUNG}


def with_lobes(labels: Labels, lobes: Array) -> Labels:
    """The labels with another tool's lobes in place of their own."""
    _check_anatomy(Volume(lobes, labels.grid))
    fitted = fitted_lobes(lobes, labels.lungs, labels.grid.spacing) if labels.lungs.max() < UNLABELLED else None
    if fitted is None:
        raise COVIDSegError("The lobes do not cover these lungs. Check that they are of this scan.")
    return dataclasses.replace(labels, lobes=fitted, lobes_are_estimated=False, kinds=labels.kinds | set(LOBES))


def lobes_from_masks(masks: Iterable[tuple[str, Volume, int]], grid: Grid) -> Array:
    """Each is a name, an image, and the label in it."""
    lobes = np.zeros(grid.shape, np.uint8)
    for name, image, value in masks:
        if lobe := lobe_named(name):
            array, box = labels_on_grid(image, grid)
            lobes[box][array == value] = lobe.label
    if not lobes.any():
        raise COVIDSegError("No segment there is named as a lobe. Name them like 'left upper lobe'.")
    return lobes


def _check_anatomy(lobes: Volume) -> None:
    """Catches a label map in another order, and one of two lungs taken for lobes."""
    sample = coarse_sample(upright(lobes), _STEP_MM)
    centres = {lobe: np.argwhere(found).mean(axis=0) for lobe in LOBES if (found := sample == lobe.label).any()}
    left, right = ([centre[2] for lobe, centre in centres.items() if side in lobe.key] for side in ("left", "right"))
    pairs = ((Kind.LEFT_UPPER_LOBE, Kind.LEFT_LOWER_LOBE), (Kind.RIGHT_UPPER_LOBE, Kind.RIGHT_LOWER_LOBE))
    upside_down = any(
        centres[upper][0] <= centres[lower][0] for upper, lower in pairs if {upper, lower} <= centres.keys()
    )
    if len(centres) < 3 or upside_down or (left and right and min(left) <= max(right)):
        raise COVIDSegError(
            "These labels do not lie as lobes do. Give the lobes of TotalSegmentator or lungmask's LTRCLobes model, "
            "or a .seg.nrrd with names like 'left upper lobe'."
        )
