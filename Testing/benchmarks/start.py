"""How long a command takes to start, against a process that only imports torch."""

import statistics
import sys
import tempfile
from pathlib import Path

from ..real_data import unpack
from .timing import COVIDSEG, whole_process


def median_of_five(command):
    return statistics.median(whole_process(command())[0] for _ in range(5))


with tempfile.TemporaryDirectory() as name:
    unpack(Path(name), "medseg_000")
    segment = [*COVIDSEG, "segment", Path(name, "slices", "medseg_000", "ct.nii.gz"), "--device", "cpu", "-o"]
    peer = median_of_five(lambda: [sys.executable, "-c", "import torch"])
    print(f"Peer, only importing torch: {peer:.2f} s")
    for title, command in (
        ("--help", lambda: [*COVIDSEG, "--help"]),
        ("segment, one slice", lambda: [*segment, tempfile.mkdtemp(dir=name)]),
    ):
        seconds = median_of_five(command)
        print(f"{title}: {seconds:.2f} s, {seconds / peer:.2f} times the peer's")
