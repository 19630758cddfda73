"""Registration and repeatability, on real chests that are scanned again in simulation."""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

import COVIDSegLogic as engine
from COVIDSegLogic.findings.matching import Match
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.findings.registration import Anatomy, RegistrationError, register
from COVIDSegLogic.io.reduced_ct import reduced_ct
from COVIDSegLogic.io.scan import read_scan

from ..real_data import unpack
from ..simulated_scans import after_a_breath, registration_errors_mm

CHESTS = [f"coronacases_{number:03}" for number in (1, 2, 3, 4, 5, 6, 9, 10)]
PAIRS = [("radiopaedia_29_86490_1", "radiopaedia_29_86491_1"), ("radiopaedia_10_85902_1", "radiopaedia_10_85902_3")]


def anatomy(scan, labels):
    return Anatomy.of(labels, reduced_ct(scan, labels))


def outcome(before, after):
    try:
        return f"vessels correlate at {register(before, after).vessel_correlation:.2f}"
    except RegistrationError as error:
        return f"refused, as {error}"


with tempfile.TemporaryDirectory() as folder:
    unpack(folder, *CHESTS, *itertools.chain(*PAIRS))
    chests = {}
    for name in (*CHESTS, *itertools.chain(*PAIRS)):
        scan = read_scan(Path(folder, "volumes", name)).volume
        result = engine.segment(scan)
        chests[name], cm3 = anatomy(scan, result.labels), result.measurements.lesion_cm3
        if name not in CHESTS:
            continue
        again = engine.segment(after_a_breath(scan, result.labels, depth=0)[0]).measurements.lesion_cm3
        print(f"{name}: {cm3:.1f} cm³; repositioned, {again - cm3:+.1f} cm³, {again / cm3 - 1:+.1%}")
        later, labels = after_a_breath(scan, result.labels)
        after, start = anatomy(later, labels), time.perf_counter()
        registration = register(chests[name], after)
        turnover = Match(chests[name], after, registration).turnover(cm3, measure_labels(labels).lesion_cm3)
        seconds, errors = time.perf_counter() - start, registration_errors_mm(registration, labels)
        print(
            f"  registered in {seconds:.1f} s, {errors.mean():.1f} mm off,"
            f" 95% within {np.percentile(errors, 95):.1f} mm;"
            f" falsely new {turnover.new_cm3 / cm3:.0%}, falsely resolved {turnover.resolved_cm3 / cm3:.0%}",
            flush=True,
        )
    for kind, pairs in (("One patient", PAIRS), ("Two patients", itertools.pairwise(CHESTS))):
        for first, second in pairs:
            print(f"{kind}, {first} and {second}: {outcome(chests[first], chests[second])}", flush=True)
