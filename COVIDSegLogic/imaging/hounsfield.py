"""Tell a CT in Hounsfield units from other images, and one scan from another."""

import hashlib

import numpy as np

from ..support.errors import COVIDSegError, NoLungsError
from .boxes import Array
from .orientation import upright
from .volume import Volume

AIR_HU = -1024
CHEST_WALL_HU = 20
LUNG_WINDOW_HU = (-1350, 150)
SILHOUETTE_HU = -900
"""For drawing lungs whose CT is not at hand."""
_FIELD_OF_VIEW_MM = (80, 1200)
_SAMPLES_PER_AXIS = 64
_MOST_DENSE_BONE = 0.1


def _sample(scan: Volume) -> Array:
    array = upright(scan).array
    sample = array[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in array.shape)]
    return np.nan_to_num(sample.astype(np.float32), nan=AIR_HU, neginf=AIR_HU)


def check_ct(scan: Volume) -> None:
    """Raise, naming the cause, unless `scan` can be a chest CT in Hounsfield units."""
    sample = _sample(scan)
    low, high = float(sample.min()), float(sample.max())
    values = f"The values run from {low:.4g} to {high:.4g}"
    if low == high:
        raise COVIDSegError(f"The image is blank: its voxels are all {low:.4g}. Choose a chest CT in Hounsfield units.")
    if low >= -128 and high <= 255:
        raise COVIDSegError(
            f"{values}, as in an 8-bit picture, a mask or a normalised image, not Hounsfield units. "
            "Use the original CT."
        )
    # Soft tissue is near 1000 then, where a CT in Hounsfield units has only a little bone.
    if np.mean(np.abs(sample - 1000) < 150) > _MOST_DENSE_BONE and np.mean(np.abs(sample) < 300) > _MOST_DENSE_BONE:
        raise COVIDSegError(
            f"{values}, with air near 0 and soft tissue near 1000, so they are not Hounsfield units: the CT's "
            "rescale slope and intercept were never applied. Use the original CT DICOM series."
        )
    if np.mean((sample > -1100) & (sample < -500)) < 0.002:
        if np.median(sample[sample > -500]) < 200 and np.mean((sample > -500) & (sample < -20)) > 0.02:
            raise NoLungsError(": it holds no air")
        raise COVIDSegError(
            f"{values} with no air near -1000, so they are not Hounsfield units: this is MR or PET, or a CT whose "
            "rescale slope and intercept were never applied. Use the original CT DICOM series."
        )
    if np.mean(np.abs(sample) < 200) < 0.02:
        raise COVIDSegError(
            f"{values} with no soft tissue near 0: the scan shows no chest and no lungs, or is not in Hounsfield "
            "units. Use the original chest CT."
        )
    grid = upright(scan).grid
    height, width = (grid.spacing * grid.shape)[1:]
    if min(height, width) < _FIELD_OF_VIEW_MM[0] or max(height, width) > _FIELD_OF_VIEW_MM[1]:
        raise COVIDSegError(
            f"Axial slices measure {width:.4g} × {height:.4g} mm, which cannot be a chest: this is a scout or a "
            "single reformat, or its voxel spacing is wrong. Use the axial series."
        )


def in_lung_window(hu: Array) -> Array:
    """As grey levels from 0 to 255."""
    grey = np.nan_to_num(hu.astype(np.float32) - LUNG_WINDOW_HU[0], copy=False) * (255 / float(np.ptp(LUNG_WINDOW_HU)))
    return np.asarray(np.rint(grey.clip(0, 255)), np.uint8)


def fingerprint(scan: Volume) -> str:
    """Know a scan again in any format, orientation or number type. It reveals nothing of the patient."""
    values = np.rint(np.clip(_sample(scan), AIR_HU, 3071)).astype("<i2")
    return hashlib.sha256(values.tobytes()).hexdigest()[:24]
