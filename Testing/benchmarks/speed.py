"""`covidseg segment` against its peers: whole processes on the CPU, on 512×512×301 scans, in one run."""

import sys
import tempfile
from pathlib import Path

from ..real_data import unpack
from .timing import COVIDSEG, whole_process

AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
# MONAI's time depends on the field of view: these scans are 415 and 350 mm wide.
CONTESTS = (
    ("coronacases_001", "monai_baseline", "default", {}),
    ("coronacases_010", "monai_baseline", "default", {}),
    ("coronacases_010", "monai_baseline", "default", AVX2),
    ("coronacases_001", "plain_attention_unet", "attention-unet", {}),
)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    unpack(folder, *{case for case, *_ in CONTESTS})
    for case, peer, model, environment in CONTESTS:
        scan = folder / "volumes" / case / "ct.nii.gz"
        theirs, their_gb = whole_process(
            [sys.executable, "-m", f"{__package__}.{peer}", scan, folder / "peer"], **environment
        )
        command = [*COVIDSEG, "segment", scan, "--model", model, "--device", "cpu", "-o"]
        ours, our_gb = sorted(whole_process([*command, tempfile.mkdtemp(dir=folder)], **environment) for _ in range(5))[
            2
        ]
        print(
            f"{case}{', both held to AVX2' * bool(environment)}: {peer} {theirs:.1f} s, {their_gb:.2f} GB; "
            f"{model} (median of 5) {ours:.2f} s, {our_gb:.2f} GB; {theirs / ours:.1f} times as fast",
            flush=True,
        )
