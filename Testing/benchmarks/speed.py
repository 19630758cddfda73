"""`covidseg segment` against MONAI's baseline: whole processes on the CPU, on 512×512×301 scans, in one run."""

import sys
import tempfile
from pathlib import Path

from ..real_data import unpack
from .timing import COVIDSEG, whole_process

# The baseline's time depends on the field of view: these are 415 and 350 mm wide.
CASES = ("coronacases_001", "coronacases_010")
SETTINGS = {"COVIDSeg": {}, "COVIDSeg with oneDNN held to AVX2": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    unpack(folder, *CASES)
    for case in CASES:
        scan = folder / "volumes" / case / "ct.nii.gz"
        peer, memory = whole_process(
            [sys.executable, Path(__file__).with_name("monai_baseline.py"), scan, folder / "peer"]
        )
        print(f"{case}, MONAI baseline: {peer:.1f} s, {memory:.2f} GB")
        for label, environment in SETTINGS.items():
            commands = (
                [*COVIDSEG, "segment", scan, "-o", tempfile.mkdtemp(dir=folder), "--device", "cpu"] for _ in range(5)
            )
            seconds, memory = sorted(whole_process(command, **environment) for command in commands)[2]
            print(
                f"{case}, {label} (median of 5): {seconds:.2f} s, {memory:.2f} GB, {peer / seconds:.1f} times as fast"
            )
