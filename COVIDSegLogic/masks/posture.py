"""How the patient lies, by their lungs rather than by the scan's header."""

import numpy as np

from ..imaging.orientation import Orientation, lying_straight
from ..imaging.volume import Volume, coarse_sample
from .kinds import Kind
from .labels import Labels

_STEP_MM = 8
_FEWEST_SAMPLES = 200


def anatomical_orientation(labels: Labels) -> Orientation:
    """The turn to the standard orientation, in which the left lung is on the left."""
    by_header = Orientation.of(labels.grid)
    lungs = by_header.turn(Volume(labels.lungs, labels.grid))
    sample = coarse_sample(lungs, _STEP_MM)
    left, right = (np.argwhere(sample == kind.label) for kind in (Kind.LEFT_LUNG, Kind.RIGHT_LUNG))
    if min(len(left), len(right)) < _FEWEST_SAMPLES:
        return by_header
    sample_mm = lungs.grid.spacing * lungs.grid.shape / sample.shape
    turned = lying_straight((left.mean(axis=0) - right.mean(axis=0)) * sample_mm).turn_grid(lungs.grid)
    return Orientation.of(labels.grid, like=turned)
