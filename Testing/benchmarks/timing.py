import os
import subprocess
import sys
import time

from ..real_data import ROOT

COVIDSEG = [sys.executable, "-m", "COVIDSegLogic"]


def whole_process(command, status=0, **environment):
    """Seconds from start to exit, and peak memory in GB."""
    start = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), cwd=ROOT, env=os.environ | environment, stdout=subprocess.DEVNULL)
    _, code, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(code) == status, command
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
