"""The real CT that tests and benchmarks use. It is not part of the project."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKED = Path(os.environ.get("COVIDSEG_DATA", ROOT.parent / "shared" / "data"))
LEFT_OUT = ("coronacases_002", "coronacases_005", "coronacases_010", "radiopaedia_36_86526_0")
"""Whole scans unseen by STORED_MODEL. The default model has seen all, and the click network the first three."""
STORED_MODEL = ROOT / "Testing" / "models" / "card-version-1"
"""The default model of COVIDSeg 0.1.0."""


def unpack(folder, *cases):
    subprocess.run([sys.executable, PACKED / "unpack.py", folder, *cases], check=True)
