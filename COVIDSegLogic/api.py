"""The commands as Python functions. Heavy imports wait until a function needs them."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .card import Card, read_card
from .catalog import DEFAULT_MODEL, find_model, model_folders
from .draft import Draft
from .io.atomic import replacing_files
from .io.label_files import read_labels
from .io.results import check_replaceable, write_result
from .io.scan import Scan, read_scan
from .labels import Labels
from .locations import TRAINING_PACKAGE
from .measurements import Figures, measure_labels
from .progress import Progress, portion, silent
from .volume import Volume

if TYPE_CHECKING:
    from .inference.pipeline import Segmenter


@dataclass(frozen=True)
class Result:
    labels: Labels
    draft: Draft
    measurements: Figures
    device: str
    notices: list[str]


_loaded: Segmenter | None = None


def segmenter_for(model: str | Path) -> Segmenter:
    """The model last used stays loaded, for as long as its files stay the same."""
    global _loaded  # noqa: PLW0603
    from .inference.pipeline import Segmenter

    if _loaded is None or not _loaded.is_current(model):
        _loaded = Segmenter(model)
    return _loaded


def _as_scan(scan: str | Path | Volume, series: str | None) -> Scan:
    return Scan(scan) if isinstance(scan, Volume) else read_scan(scan, series)


def segment(
    scan: str | Path | Volume,
    output: str | Path | None = None,
    *,
    model: str | Path = DEFAULT_MODEL,
    device: str = "auto",
    series: str | None = None,
    progress: Progress = silent,
) -> Result:
    """Outline the lungs and lesions of a chest CT, and with `output`, write the results to that folder."""
    find_model(model)
    if output is not None:
        check_replaceable(Path(output))
    progress(0, "Reading the scan")
    # Importing torch takes about as long as reading a scan, so do both at once.
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_as_scan, scan, series)
        segmenter = segmenter_for(model)
        read = reading.result()
    outcome = segmenter.segment(read.volume, device, portion(progress, 0.2, 0.9))
    if output is None:
        figures = measure_labels(outcome.labels)
    else:
        progress(0.9, "Writing the results")
        with replacing_files(Path(output)) as staging:
            figures = write_result(staging, outcome.labels, outcome.draft)
    return Result(outcome.labels, outcome.draft, figures, outcome.device, read.notices + outcome.notices)


def measure(
    scan: str | Path | Volume,
    labels: str | Path,
    *,
    series: str | None = None,
    answers: Mapping[str, str] | None = None,
) -> Figures:
    """The figures of measurements.json for any labels. `answers` says what unknown segments are."""
    return measure_labels(read_labels(Path(labels), _as_scan(scan, series).volume.grid, answers))


def demo(output: str | Path, *, device: str = "auto", progress: Progress = silent) -> Result:
    """Segment a synthetic chest, and write it, the results and a picture to `output`."""
    from .io.nrrd import write_nrrd
    from .phantom import chest_phantom
    from .pictures import write_overview

    folder = Path(output)
    check_replaceable(folder)
    progress(0, "Drawing a synthetic chest")
    scan, _ = chest_phantom()
    result = segment(scan, folder, device=device, progress=progress)
    with replacing_files(folder) as staging:
        write_nrrd(staging / "synthetic-ct.nrrd", scan.grid, [scan.array])
        write_overview(staging / "synthetic-result.png", scan, result.labels, "Synthetic chest phantom, not a patient")
    return result


def models() -> dict[str, Card]:
    return {name: read_card(folder) for name, folder in model_folders().items()}


def architectures() -> dict[str, int]:
    from .networks.architectures import parameter_counts

    return parameter_counts()


def train(dataset: str | Path, output: str | Path, **options: Any) -> Any:
    """Train or fine-tune a model. The options are those of `training.fitting.train`."""
    return importlib.import_module(f"{TRAINING_PACKAGE}.fitting").train(dataset, output, **options)


def evaluate(prediction: str | Path, truth: str | Path, *, answers: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Score the lesions of one label file against another's, or of each case in two folders."""
    module = importlib.import_module(f"{TRAINING_PACKAGE}.evaluation")
    return dict(module.evaluate(Path(prediction), Path(truth), answers))
