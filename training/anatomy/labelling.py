"""Model-labelled lungs and airways for the anatomy network.

The slice network finds lung well but takes in the airway and bowel gas. Flooding the scan from the cores of the two
lungs and from the trachea parts them along their true walls.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import SimpleITK
from scipy import ndimage

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.hounsfield import AIR_HU, fingerprint
from COVIDSegLogic.imaging.interpolation import axis_weights, resized
from COVIDSegLogic.imaging.orientation import upright
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.inference.anatomy import is_long_enough
from COVIDSegLogic.inference.devices import CPU
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.inference.resampling import resample
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.labels import UNLABELLED, Labels
from COVIDSegLogic.model.networks.anatomy import DENSEST_HU

from ..data.collection import load_case
from ..data.dataset import Case
from .chests import CHEST_STEP_MM, TrainingChest, load_chest, save_chest

_STEP_MM = 2.0
_LEFT, _RIGHT, _AIRWAY, _GAS = 1, 2, 3, 4
_AIR_BELOW_HU = -600
_LUMEN_BELOW_HU = -800
_CORE_RADIUS_MM = 11
_GAS_RADIUS_MM = 5
_TRACHEA_MM2 = (50, 900)
_TRACHEA_OFF_CENTRE_MM = 35
_TRACHEA_FROM_APEX_MM = (-10, 50)
_WALL_HU = 3000


def training_chests(cases: Sequence[Case], cache: Path) -> Iterator[TrainingChest]:
    """Of those that are whole scans. Labelling one takes some seconds, so each is kept in `cache`."""
    segmenter = Segmenter()
    for case in cases:
        scan, truth = load_case(case)
        if not is_long_enough(upright(scan).grid):
            continue
        if not (path := cache / f"{fingerprint(scan)}.npz").exists():
            save_chest(path, _training_chest(scan, segmenter.segment(scan, anatomy=False).labels, truth))
        yield load_chest(path)


def _training_chest(scan: Volume, found: Labels, truth: Labels) -> TrainingChest:
    """`found` is the slice network's answer, and `truth` whatever people have drawn."""
    hu = _on_cubes(scan, _STEP_MM, (AIR_HU, DENSEST_HU))
    left = _on_cubes(Volume((found.lungs == Kind.LEFT_LUNG.label).view(np.uint8), scan.grid), _STEP_MM) > 0.5
    drawn = (truth.lungs != UNLABELLED) & bool(truth.lungs.any())
    lungs = np.where(drawn, truth.lungs > 0, found.lungs > 0) | (truth.lesion > 0)
    lungs = _on_cubes(Volume(lungs.view(np.uint8), scan.grid), _STEP_MM)
    parts = _flooded(hu, lungs > 0.5, left)
    # The rim of partly filled voxels goes to the part beside it.
    beside = np.where(parts > 0, parts, ndimage.maximum_filter(parts, 3))
    shares = [np.where(beside == _LEFT, lungs, 0), np.where(beside == _RIGHT, lungs, 0), parts == _AIRWAY]
    coarse_hu = _on_cubes(scan, CHEST_STEP_MM, (AIR_HU, DENSEST_HU))
    coarse_shares = np.stack([resized(share, coarse_hu.shape) for share in shares])
    return TrainingChest(
        fingerprint(scan), np.rint(coarse_hu).astype(np.int16), np.rint(255 * coarse_shares).astype(np.uint8)
    )


def _on_cubes(volume: Volume, step_mm: float, clip: tuple[float, float] | None = None) -> Array:
    volume = upright(volume)
    sizes = zip(volume.grid.shape, volume.grid.spacing, strict=True)
    weights = [axis_weights(size, round(size * spacing / step_mm)) for size, spacing in sizes]
    return resample(volume.array, weights, CPU, clip).numpy()


def _flooded(hu: Array, lungs: Array, left: Array) -> Array:
    depth_mm = ndimage.distance_transform_edt(lungs, _STEP_MM)
    cores = [_largest((depth_mm > _CORE_RADIUS_MM) & side) for side in (left, ~left)]
    lungs_and_air = lungs | (hu < _AIR_BELOW_HU)
    seeds = np.zeros(hu.shape, np.uint8)
    seeds[_gas(hu, lungs_and_air, cores)] = _GAS
    from_cores_mm = [ndimage.distance_transform_edt(~core, _STEP_MM) for core in cores]
    between_lungs = np.minimum(*from_cores_mm) > _CORE_RADIUS_MM + 2 * _STEP_MM
    lumen = ndimage.binary_opening(between_lungs & (hu < _LUMEN_BELOW_HU), np.ones((2, 2, 2)))
    seeds[ndimage.binary_propagation(_trachea(hu, cores[0] | cores[1]), mask=lumen)] = _AIRWAY
    for number, from_core_mm in zip((_LEFT, _RIGHT), from_cores_mm, strict=True):
        seeds[from_core_mm < _CORE_RADIUS_MM - 2 * _STEP_MM] = number
    relief = np.where(lungs_and_air, hu, _WALL_HU).astype(np.int16)
    images = map(SimpleITK.GetImageFromArray, (relief, seeds))
    basins = SimpleITK.GetArrayFromImage(SimpleITK.MorphologicalWatershedFromMarkers(*images, markWatershedLine=False))
    parts = np.zeros(hu.shape, np.uint8)
    for number, within in ((_LEFT, lungs), (_RIGHT, lungs), (_AIRWAY, lungs_and_air)):
        parts[_largest((basins == number) & within)] = number
    return parts


def _largest(mask: Array) -> Array:
    pieces, _ = ndimage.label(mask)
    return np.asarray(pieces == np.bincount(pieces[mask], minlength=2)[1:].argmax() + 1)


def _gas(hu: Array, lungs_and_air: Array, cores: list[Array]) -> Array:
    """The middles of air pockets that only thin places join to the lungs."""
    thick = ndimage.distance_transform_edt(lungs_and_air, _STEP_MM) > _GAS_RADIUS_MM
    pieces, _ = ndimage.label(thick)
    lowest_third = np.percentile(np.nonzero(cores[0] | cores[1])[0], 33)
    low = np.arange(len(hu))[:, None, None] < lowest_third
    return np.asarray(thick & low & ~np.isin(pieces, pieces[cores[0] | cores[1]]) & (hu < _LUMEN_BELOW_HU))


def _trachea(hu: Array, cores: Array) -> Array:
    """The longest run of small, round pockets of air between the lungs' tops."""
    slices, rows, columns = np.nonzero(cores)
    middle = (columns.min() + columns.max()) / 2
    first, last = (max(0, int(slices.max()) - round(mm / _STEP_MM)) for mm in _TRACHEA_FROM_APEX_MM[::-1])
    found = np.zeros(hu.shape, bool)
    for index in range(first, min(last, len(hu))):
        pieces, _ = ndimage.label(hu[index] < _LUMEN_BELOW_HU)
        for number, box in enumerate(ndimage.find_objects(pieces), 1):
            inside = pieces[box] == number
            central = abs((box[1].start + box[1].stop) / 2 - middle) * _STEP_MM < _TRACHEA_OFF_CENTRE_MM
            central &= rows.min() < box[0].start < np.percentile(rows, 75)
            if central and inside.mean() > 0.5 and _TRACHEA_MM2[0] < inside.sum() * _STEP_MM**2 < _TRACHEA_MM2[1]:
                found[index][box] |= inside
    return _largest(found)
