import os
import statistics
import subprocess
import sys
import timeit

from ..real_data import ROOT

COVIDSEG = [sys.executable, "-m", "COVIDSegLogic"]


# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def whole_process(command, status=0, **environment):
    """Seconds from start to exit, and peak memory in GB."""
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *map(str, command)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    code, seconds, peak = map(float, done.stdout.split())
    assert code == status, done.stderr
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def median_seconds(work, repeats):
    """After one run to warm up."""
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))
