"""Refuse figures that no person can have. Their usual cause is a voxel spacing that was lost or multiplied."""

import numpy as np

from ..imaging.orientation import upright
from ..imaging.volume import Volume
from ..masks.labels import Labels
from ..support.errors import COVIDSegError

# 400 real chests have lungs of at most 9 litres and 30 cm each way, and 0.6 to 1.2 times as high as they are wide.
_MOST_CM3 = 13_000
_LONGEST_MM = 450
_FLATTEST = 0.33
_FEWEST_SLICES = 10


def check_possible(labels: Labels, lesion_cm3: float, lung_cm3: float | None) -> None:
    spacing = " × ".join(f"{step:.3g}" for step in labels.grid.spacing[::-1])
    remedy = f"Check the voxel spacing, which is {spacing} mm, and that the labels are what they are called."
    for name, cm3 in (("lungs", lung_cm3 or 0), ("lesions", lesion_cm3)):
        if cm3 > _MOST_CM3:
            raise COVIDSegError(f"No person has {name} of {cm3 / 1000:.3g} litres. {remedy}")
    lungs = upright(Volume(labels.lungs, labels.grid))
    if not lung_cm3 or len(lungs.array) < _FEWEST_SLICES:
        return
    steps = np.maximum(1, np.array(lungs.grid.shape) // 48)
    voxels = np.argwhere(lungs.array[tuple(slice(None, None, step) for step in steps)]) * steps
    if not len(voxels):
        return
    extent = np.ptp(np.percentile(voxels, (1, 99), axis=0), axis=0)
    height_mm, width_mm = extent[0] * lungs.grid.spacing[0], (extent * lungs.grid.spacing)[1:].max()
    # Lungs that are cut off, or drawn on a few slices only, are flat for a good reason.
    widest = np.bincount(voxels[:, 0]).max() * steps[1:].prod()
    tapers = max(np.count_nonzero(lungs.array[end]) for end in (0, -1)) < widest / 4
    is_whole = tapers and extent[0] > len(lungs.array) / 3
    if max(height_mm, width_mm) > _LONGEST_MM or (is_whole and height_mm < _FLATTEST * width_mm):
        raise COVIDSegError(f"No person has lungs {height_mm:.0f} mm high and {width_mm:.0f} mm wide. {remedy}")
