"""`covidseg segment` against MONAI's baseline: whole processes on the CPU, one 512×512×301 scan, in one run."""

import sys
import tempfile
from pathlib import Path

from ..real_data import unpack
from .timing import COVIDSEG, whole_process

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    unpack(folder, "coronacases_010")
    scan = folder / "volumes" / "coronacases_010" / "ct.nii.gz"
    peer, memory = whole_process([sys.executable, Path(__file__).with_name("monai_baseline.py"), scan, folder / "peer"])
    print(f"MONAI baseline: {peer:.1f} s, {memory:.2f} GB")
    for label, environment in (
        ("COVIDSeg", {}),
        ("COVIDSeg, its network held to AVX2", {"ONEDNN_MAX_CPU_ISA": "AVX2"}),
    ):
        commands = (
            [*COVIDSEG, "segment", scan, "-o", tempfile.mkdtemp(dir=folder), "--device", "cpu"] for _ in range(5)
        )
        seconds, memory = sorted(whole_process(command, **environment) for command in commands)[2]
        print(f"{label} (median of 5): {seconds:.2f} s, {memory:.2f} GB, {peer / seconds:.1f} times as fast")
