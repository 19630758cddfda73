"""Find the two thresholds between whose volumes the truth lies for most patients."""

from collections import Counter
from typing import NamedTuple

import numpy as np

COVERAGE = 0.8
REACHES = np.arange(0, 128, 2) / 256
"""How far the thresholds lie on each side of 0.5."""


class Scored(NamedTuple):
    patient: str
    needed: int
    """The index of the least reach that holds the truth."""
    shares: np.ndarray
    """For each reach, the range's two ends as shares of the draft's volume."""


def scored_range(patient, draft, real_voxels):
    low, high = (np.array(draft.lesion_voxels(0.5 + sign * REACHES)) for sign in (1, -1))
    holds = (low <= real_voxels) & (real_voxels <= high)
    return Scored(patient, holds.argmax() if holds.any() else len(holds), np.stack([low, high], 1) / max(1, low[0]))


def weights_of(rows):
    scans = Counter(row.patient for row in rows)
    return [1 / scans[row.patient] for row in rows]


def reach_for(rows):
    needed = np.quantile([row.needed for row in rows], COVERAGE, weights=weights_of(rows), method="inverted_cdf")
    return min(int(needed), len(REACHES) - 1)


def calibrated(rows):
    """The thresholds, and how well they do."""
    reach, weights = reach_for(rows), weights_of(rows)
    held_unseen = [row.needed <= reach_for([other for other in rows if other.patient != row.patient]) for row in rows]
    return (float(0.5 - REACHES[reach]), float(0.5 + REACHES[reach])), {
        "held": float(np.average([row.needed <= reach for row in rows], weights=weights)),
        "held_when_left_out_of_calibration": float(np.average(held_unseen, weights=weights)),
        "median_ends": np.median([row.shares[reach] for row in rows], axis=0).tolist(),
    }
