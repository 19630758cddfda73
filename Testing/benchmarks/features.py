"""Every feature through the command line and the Python API, on a 30-slice and an 800-slice scan."""

import tempfile
import time
from pathlib import Path

import COVIDSegLogic as engine

from .sizes import small_and_large
from .timing import COVIDSEG, whole_process


def features(scan, out):
    """Each one's command, and the same as a call."""
    labels = out / "a" / "segmentation.seg.nrrd"
    yield "segment", ["segment", scan, "-o", out / "a"], lambda: engine.segment(scan, out / "b")
    yield "segment over an earlier result", ["segment", scan, "-o", out / "a"], lambda: engine.segment(scan, out / "b")
    yield "measure", ["measure", scan, labels], lambda: engine.measure(scan, labels)
    yield "--details", ["measure", scan, labels, "--details"], lambda: engine.measure(scan, labels, details=True)
    for name in ("report", "dicom", "nifti", "csv"):
        command = ["measure", scan, labels, "-o", out / name, f"--{name}"]
        yield f"--{name}", command, lambda name=name: engine.measure(scan, labels, out / name, **{name: True})
    yield "compare", ["compare", out / "a", out / "b"], lambda: engine.compare(out / "a", out / "b")
    yield "evaluate", ["evaluate", labels, labels], lambda: engine.evaluate(labels, labels)


with tempfile.TemporaryDirectory() as name:
    for size, scan in small_and_large(Path(name)).items():
        engine.segment(scan)
        for feature, command, call in features(scan, Path(name) / f"results {size}"):
            seconds, memory = whole_process([*COVIDSEG, *command])
            start = time.perf_counter()
            call()
            warm = time.perf_counter() - start
            print(
                f"{size} slices, {feature}: command {seconds:.2f} s, {memory:.2f} GB; Python {warm:.2f} s", flush=True
            )
