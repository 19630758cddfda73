"""The commands as Python functions. Heavy imports wait until a function needs them."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .editing.sign_off import Review
from .findings.follow_up import FollowUp
from .findings.measurements import Measurements
from .imaging.volume import Volume
from .io.dicom.pacs import OUR_TITLE, Delivery, Pacs
from .io.layout import ASKABLE_OUTPUTS, Output
from .io.result_folder.folder import ResultFolder
from .io.scan import Scan, read_scan
from .model.card import Card, read_card
from .model.catalogue import DEFAULT_MODEL, find_model, model_folders
from .support.errors import COVIDSegError
from .support.locations import TRAINING_PACKAGE
from .support.progress import Progress, portion, silent
from .workflows.following_up import follow_up, read_visit, with_dates
from .workflows.measuring import measure_file
from .workflows.segmenting import Result, read_identified, segment_scan, segmenter_for
from .workflows.sending import send_result
from .workflows.signing import sign_result

if TYPE_CHECKING:
    from .findings.agreement import Agreement
    from .workflows.cohorts import Cohort


def _as_scan(scan: str | Path | Volume, series: str | None) -> Scan:
    return Scan(scan) if isinstance(scan, Volume) else read_identified(scan, series)


def _outputs(formats: Mapping[str, bool]) -> frozenset[Output]:
    if unknown := sorted(formats.keys() - set(ASKABLE_OUTPUTS)):
        raise COVIDSegError(f"There is no option {unknown[0]!r}. The outputs are {', '.join(ASKABLE_OUTPUTS)}.")
    return frozenset(Output(name) for name, wanted in formats.items() if wanted)


def _destination(
    output: str | Path | None, formats: Mapping[str, bool], lobes: str | Path | None
) -> tuple[ResultFolder | None, frozenset[Output]]:
    asked = _outputs(formats)
    if output is not None:
        return ResultFolder(Path(output)), asked | {Output.CSV} if lobes else asked
    if asked:
        raise COVIDSegError(f"{min(asked).file_names[0]} needs a folder to go in. Give one with -o.")
    return None, asked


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

    Example: `segment("ct.nii.gz", "out", report=True).measurements.lesion_cm3`
    """
    find_model(model)
    result, asked = _destination(output, formats, lobes)
    if result:
        result.check_replaceable(asked)
    progress(0, "Reading the scan")
    # Importing torch takes about as long as reading a scan, so do both at once.
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_as_scan, scan, series)
        segmenter_for(model)
        read = reading.result()
    lobes_path = Path(lobes) if lobes else None
    return segment_scan(read, result, model, device, asked, lobes=lobes_path, progress=portion(progress, 0.2, 1))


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
) -> Measurements:
    """The figures of measurements.json for any labels, which are left as they are.

    `answers` says what unknown segments are. `details` or `lobes` adds the findings by lesion, region and lobe.

    Example: `measure("ct.nii.gz", "edited.seg.nrrd", details=True).lesions[0].volume_cm3`
    """
    result, asked = _destination(output, formats, lobes)
    read = partial(Scan, scan) if isinstance(scan, Volume) else partial(read_scan, scan, series)
    lobes_path = Path(lobes) if lobes else None
    return measure_file(read, Path(labels), result, asked, answers=answers, details=details, lobes=lobes_path)


def compare(
    before: str | Path,
    after: str | Path,
    *later: str | Path,
    output: str | Path | None = None,
    report: bool = False,
    dates: Sequence[str] = (),
    answers: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> FollowUp:
    """The change between the last two of these result folders of one patient, and the course over them all.

    With `output`, the scans are registered and the figures written to that folder, with `report` as a PDF too.
    `dates` has one for each scan, in place of its DICOM's.

    Example: `compare("march", "april").left.lesion_cm3.change`
    """
    visits = [read_visit(Path(path), answers) for path in (before, after, *later)]
    folder = None if output is None else Path(output)
    return follow_up(with_dates(visits, dates) if dates else visits, folder, report=report, progress=progress)


def sign(
    scan: str | Path | Volume,
    result: str | Path,
    *,
    reader: str,
    comment: str = "",
    series: str | None = None,
    single_reader: bool = False,
) -> Review:
    """Mark a result as refined, checked or approved, whichever is next, and make its outputs again.

    Checking and approving need another name than the step before, unless `single_reader` is set.

    Example: `sign("study", "out", reader="A. Reader", comment="Small left effusion.").state`
    """
    return sign_result(ResultFolder(Path(result)), _as_scan(scan, series), reader, comment, single_reader=single_reader)


def send(
    result: str | Path, *, to: str, calling_ae: str = OUR_TITLE, unapproved: bool = False, progress: Progress = silent
) -> list[Delivery]:
    """Store a result's DICOM objects on the PACS at `to`. If any fails, the error has the `deliveries`.

    Example: `send("out", to="ARCHIVE@pacs.example.org:104")`
    """
    return send_result(Path(result), Pacs.at(to, calling_ae), unapproved=unapproved, progress=progress)


def batch(
    folder: str | Path,
    output: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    **formats: bool,
) -> Cohort:
    """Segment every scan in a folder, and return the rows of cohort.csv.

    Example: `[row["lesion_cm3"] for row in batch("studies", "results")]`
    """
    from .workflows.cohorts import BatchSettings, run_batch

    settings = BatchSettings(find_model(model), device, _outputs(formats))
    return run_batch(Path(folder), Path(output), settings, scheduler, progress)


def agreement(
    results_a: str | Path,
    results_b: str | Path,
    output: str | Path | None = None,
    *,
    answers: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Agreement:
    """How well two readers' lesions agree. Each reader's results are one result folder, or a folder of them.

    With `output`, a page, a Bland–Altman plot, a table and the figures are written to that folder.

    Example: `agreement("reads/first", "reads/second").icc.value`
    """
    from .workflows.reader_agreement import measure_agreement

    folder = None if output is None else Path(output)
    return measure_agreement(Path(results_a), Path(results_b), folder, answers, progress)


def demo(output: str | Path, *, device: str = "auto", progress: Progress = silent) -> Result:
    """Segment a synthetic chest, and write it, the results and a picture to `output`."""
    from .workflows.demo import run_demo

    return run_demo(Path(output), device, progress)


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


def import_dataset(
    source: str | Path, output: str | Path, *, answers: Mapping[str, str] | None = None, progress: Progress = silent
) -> int:
    """Turn nnU-Net's layout, or one that a TOML file describes, into a data set. Returns its number of cases."""
    return int(
        importlib.import_module(f"{TRAINING_PACKAGE}.data.layouts").import_dataset(
            Path(source), Path(output), answers, progress
        )
    )


def evaluate(prediction: str | Path, truth: str | Path, *, answers: Mapping[str, str] | None = None) -> Any:
    """Score the lesions of one label file against another's, or of each case in two folders."""
    module = importlib.import_module(f"{TRAINING_PACKAGE}.scores.evaluation")
    return module.evaluate(Path(prediction), Path(truth), answers)
