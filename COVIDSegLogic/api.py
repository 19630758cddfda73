"""The commands as Python functions. Heavy imports wait until a function needs them."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .editing.review import Review
from .findings.measurements import Figures, measure_labels
from .imaging.volume import Volume
from .io.label_files import read_labels
from .io.layout import MEASUREMENTS_FILE
from .io.results import check_replaceable
from .io.scan import Scan, read_scan
from .model.card import Card, read_card
from .model.catalogue import DEFAULT_MODEL, find_model, model_folders
from .reports.outputs import Formats, write_outputs
from .support.atomic import replacing_files, write_json
from .support.errors import COVIDSegError
from .support.locations import TRAINING_PACKAGE
from .support.progress import Progress, portion, silent
from .workflows.segmenting import Result, segment_scan, segmenter_for


def _as_scan(scan: str | Path | Volume, series: str | None) -> Scan:
    return Scan(scan) if isinstance(scan, Volume) else read_scan(scan, series)


def segment(
    scan: str | Path | Volume,
    output: str | Path | None = None,
    *,
    model: str | Path = DEFAULT_MODEL,
    device: str = "auto",
    series: str | None = None,
    lobes: str | Path | None = None,
    progress: Progress = silent,
    **formats: bool,
) -> Result:
    """Outline the lungs and lesions of a chest CT, and with `output`, write the results to that folder.

    `formats` are `report`, `dicom`, `nifti` and `csv`. With `lobes`, the tables are written too.
    """
    find_model(model)
    folder, wanted = _destination(output, formats | ({"csv": True} if lobes else {}))
    if folder:
        check_replaceable(folder)
    progress(0, "Reading the scan")
    # Importing torch takes about as long as reading a scan, so do both at once.
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_as_scan, scan, series)
        segmenter_for(model)
        read = reading.result()
    return segment_scan(
        read, folder, model, device, wanted, lobes=Path(lobes) if lobes else None, progress=portion(progress, 0.2, 1)
    )


def _destination(output: str | Path | None, formats: dict[str, bool]) -> tuple[Path | None, Formats]:
    wanted = Formats(**formats)
    if output is None and wanted.file_names:
        raise COVIDSegError(f"{wanted.file_names[0]} needs a folder to go in. Give one with -o.")
    return None if output is None else Path(output), wanted


def measure(
    scan: str | Path | Volume,
    labels: str | Path,
    output: str | Path | None = None,
    *,
    series: str | None = None,
    answers: Mapping[str, str] | None = None,
    details: bool = False,
    lobes: str | Path | None = None,
    **formats: bool,
) -> Figures:
    """The figures of measurements.json for any labels, which are left as they are.

    `answers` says what unknown segments are. `details` or `lobes` adds the findings by lesion, region and lobe.
    """
    from .findings.details import find_details
    from .findings.lobes import read_lobes

    folder, wanted = _destination(output, formats)
    read, path = _as_scan(scan, series), Path(labels)
    drawn = read_labels(path, read.volume.grid, answers)
    if not drawn.kinds_in("lesion"):
        raise COVIDSegError(f"{path} has no lesion segment, so there is nothing to measure. Give the lesions' labels.")
    figures = measure_labels(drawn)
    numbers = read_lobes(Path(lobes), drawn.grid, drawn.lungs) if lobes else None
    found = find_details(read.volume, drawn, figures["partial"], numbers) if details or lobes else {}
    notices = list(read.notices)
    if folder:
        review = Review.read(path if path.is_dir() else path.parent)
        with replacing_files(folder) as staging:
            write_json(staging / MEASUREMENTS_FILE, figures)
            notices += write_outputs(staging, wanted, read, drawn, figures, review=review, lobes=numbers)
    return figures | found | ({"notices": notices} if notices else {})


def compare(before: str | Path, after: str | Path, *, answers: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The change between two result folders of one patient."""
    from .findings.follow_up import compare_examinations, read_examination

    return compare_examinations(read_examination(Path(before), answers), read_examination(Path(after), answers))


def batch(
    folder: str | Path,
    output: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    **formats: bool,
) -> list[dict[str, Any]]:
    """Segment every scan in a folder, and return the rows of cohort.csv."""
    from .workflows.cohorts import Settings, run_batch

    return run_batch(
        Path(folder), Path(output), Settings(find_model(model), device, Formats(**formats)), scheduler, progress
    )


def demo(output: str | Path, *, device: str = "auto", progress: Progress = silent) -> Result:
    """Segment a synthetic chest, and write it, the results and a picture to `output`."""
    from .io.nrrd import write_nrrd
    from .masks.phantom_labels import chest_phantom
    from .reports.pictures import write_overview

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
    from .model.networks.architectures import parameter_counts

    return parameter_counts()


def train(dataset: str | Path, output: str | Path, **options: Any) -> Any:
    """Train or fine-tune a model. The options are those of `training.train.train`."""
    return importlib.import_module(f"{TRAINING_PACKAGE}.train").train(dataset, output, **options)


def experiment(name_or_file: str | Path, dataset: str | Path, output: str | Path, **options: Any) -> Path:
    """Run an experiment, and return its report. The options are those of `training.experiments.run.run_experiment`."""
    module = importlib.import_module(f"{TRAINING_PACKAGE}.experiments.run")
    return Path(module.run_experiment(name_or_file, Path(dataset), Path(output), **options))


def import_dataset(source: str | Path, output: str | Path, *, progress: Progress = silent) -> int:
    """Turn nnU-Net's layout, or one that a TOML file describes, into a data set. Returns its number of cases."""
    return int(
        importlib.import_module(f"{TRAINING_PACKAGE}.data.layouts").import_dataset(Path(source), Path(output), progress)
    )


def evaluate(prediction: str | Path, truth: str | Path, *, answers: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Score the lesions of one label file against another's, or of each case in two folders."""
    module = importlib.import_module(f"{TRAINING_PACKAGE}.scores.evaluation")
    return dict(module.evaluate(Path(prediction), Path(truth), answers))
