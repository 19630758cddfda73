"""Wilcoxon's signed-rank test on scores that are paired by patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PairedTest:
    median_gain: float
    p_value: float
    """Two-sided."""
    favours_second: bool
    """By the ranks that the test goes by. With many ties the median gain is zero either way."""


def paired_test(first: Sequence[float], second: Sequence[float]) -> PairedTest:
    from scipy import stats

    gains = np.subtract(second, first)
    untied = gains[gains != 0]
    p_value = float(stats.wilcoxon(gains).pvalue) if len(untied) else 1.0
    return PairedTest(float(np.median(gains)), p_value, bool(np.sign(untied) @ stats.rankdata(np.abs(untied)) > 0))
