"""Whether a scan shows the lungs whole."""

import numpy as np

from ..imaging.boxes import Array
from ..imaging.orientation import Orientation
from ..imaging.volume import Volume, coarse_sample

_CUT_OFF_MM2 = 1000
_STEP_MM = 5
_WALL_ABOVE_HU = -400
_LEAST_BODY_SHARE = 0.02


def is_cut_by_edge(lungs: Array, spacing: Array) -> bool:
    return any(
        bool(np.count_nonzero(np.moveaxis(lungs, axis, 0)[end]) * spacing.prod() / spacing[axis] > _CUT_OFF_MM2)
        for axis in range(3)
        for end in (0, -1)
    )


def is_cut_by_field_of_view(lungs: Array, scan: Volume) -> bool:
    """Whether lung lies open, with no chest wall between it and the side of the image."""
    if np.mean(coarse_sample(scan, 2 * _STEP_MM) > _WALL_ABOVE_HU) < _LEAST_BODY_SHARE:
        return False  # The image has no chest wall anywhere, as when all but the lungs was blanked.
    orientation = Orientation.of(scan.grid)
    spacing = orientation.turn_grid(scan.grid).spacing
    steps = np.maximum(1, np.rint(_STEP_MM / spacing)).astype(int)
    open_mm2 = 0.0
    for along, across in ((1, 2), (2, 1)):
        lung_lines, hu_lines = (
            np.moveaxis(orientation.turn_array(array), along, 2)[:: steps[0], :: steps[across]]
            for array in (lungs, scan.array)
        )
        in_lung = lung_lines > 0
        crosses = in_lung.any(axis=2)
        in_lung = in_lung[crosses]
        solid = (hu_lines[crosses] > _WALL_ABOVE_HU) | in_lung
        for direction in (1, -1):
            open_lines = np.count_nonzero(
                in_lung[:, ::direction].argmax(axis=1) == solid[:, ::direction].argmax(axis=1)
            )
            open_mm2 += open_lines * (steps * spacing)[[0, across]].prod()
    return bool(open_mm2 > _CUT_OFF_MM2)
