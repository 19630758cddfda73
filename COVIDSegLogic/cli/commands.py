"""The command line. It parses and prints; `api` does the work."""

import dataclasses
import gc
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import COVIDSegLogic as engine

from ..support.errors import COVIDSegError, one_line
from ..support.logs import log_failure
from ..support.start_up import put_off_unused_imports
from ..support.threads import share_cores_fairly
from .options import (
    AsJson,
    Device,
    Lobes,
    ModelName,
    OutputFolder,
    ResultPath,
    ScanPath,
    Segments,
    SeriesLabel,
    answers_from,
    app,
    command,
)
from .terminal import print_agreement, print_change, print_json, print_measurements, print_table, progress_display, say


@command
def segment(
    scan: ScanPath,
    output: OutputFolder,
    model: ModelName = "default",
    device: Device = "auto",
    series: SeriesLabel = None,
    lobes: Lobes = None,
    **formats: bool,
) -> None:
    """Outline the lungs and lesions of a chest CT, and measure them."""
    put_off_unused_imports()
    with progress_display() as progress:
        result = engine.segment(
            scan, output, model=model, device=device, series=series, lobes=lobes, progress=progress, **formats
        )
    say(result.notices)
    print_measurements(result.measurements)


@command
def demo(output: OutputFolder = Path("covidseg-demo"), device: Device = "auto") -> None:
    """Segment a synthetic chest phantom, and draw the result."""
    with progress_display() as progress:
        result = engine.demo(output, device=device, progress=progress)
    say(result.notices)
    print_measurements(result.measurements)
    typer.echo(f"These figures are of a synthetic phantom. Its picture: {output / 'synthetic-result.png'}")


@command
def measure(
    scan: ScanPath,
    labels: Annotated[Path, typer.Argument(help="A .seg.nrrd, a label map, a DICOM SEG or a folder of masks.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A folder for the figures and outputs.")] = None,
    series: SeriesLabel = None,
    segments: Segments = None,
    details: Annotated[bool, typer.Option("--details", help="Also by lesion and region.")] = False,
    lobes: Lobes = None,
    as_json: AsJson = False,
    **formats: bool,
) -> None:
    """Measure labels that a person edited."""
    measurements = engine.measure(
        scan, labels, output, series=series, answers=answers_from(segments), details=details, lobes=lobes, **formats
    )
    say(measurements.notices)
    if as_json:
        print_json(dataclasses.replace(measurements, notices=[]))
    else:
        print_measurements(measurements)


@command
def compare(
    before: Path,
    after: Path,
    later: Annotated[list[Path] | None, typer.Argument(help="Still later results, for a curve.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Register the last two scans, and write the figures here.")
    ] = None,
    report: Annotated[bool, typer.Option("--report", help="Write follow-up.pdf.")] = False,
    dates: Annotated[list[str] | None, typer.Option("--date", help="Once for each scan, e.g. 2020-03-31.")] = None,
    segments: Segments = None,
    as_json: AsJson = False,
) -> None:
    """Show the change between result folders of one patient, given in the order of time."""
    options: dict[str, Any] = {
        "output": output,
        "report": report,
        "dates": dates or (),
        "answers": answers_from(segments),
    }
    with progress_display() as progress:
        change = engine.compare(before, after, *later or (), progress=progress, **options)
    (print_json if as_json else print_change)(change)


@command
def sign(
    scan: ScanPath,
    result: ResultPath,
    reader: Annotated[str, typer.Option(help="Your name.")],
    comment: Annotated[str, typer.Option(help="Your own words for the report.")] = "",
    series: SeriesLabel = None,
    single_reader: Annotated[bool, typer.Option("--single-reader", help="Let one person take every step.")] = False,
) -> None:
    """Mark a result as refined, checked or approved, whichever is next."""
    review = engine.sign(scan, result, reader=reader, comment=comment, series=series, single_reader=single_reader)
    typer.echo(f"Marked as {review.state}.")


@command
def send(
    result: ResultPath,
    to: Annotated[str, typer.Option(metavar="AE@HOST:PORT", help="The PACS.")],
    calling_ae: Annotated[str, typer.Option(help="The AE title by which the PACS knows this computer.")] = "COVIDSEG",
    unapproved: Annotated[bool, typer.Option("--unapproved", help="Send it even if it is not approved.")] = False,
) -> None:
    """Store a result's DICOM segmentation, measurements and PDF on a PACS."""
    with progress_display() as progress:
        deliveries = engine.send(result, to=to, calling_ae=calling_ae, unapproved=unapproved, progress=progress)
    for delivery in deliveries:
        typer.echo(str(delivery))


@command
def batch(
    folder: Annotated[Path, typer.Argument(help="A folder of scans and DICOM studies, at any depth.")],
    output: OutputFolder,
    model: ModelName = "default",
    device: Device = "auto",
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    **formats: bool,
) -> None:
    """Segment a cohort into one table. After a stop, the same command carries on."""
    with progress_display() as progress:
        rows = engine.batch(
            folder, output, model=model, device=device, scheduler=scheduler, progress=progress, **formats
        )
    if rows.passed_over:
        typer.echo(
            f"Passed over as no scan: {len(rows.passed_over)} files or folders, listed in {output / 'passed-over.csv'}"
        )
    if failed := sum(row.status == "failed" for row in rows):
        raise COVIDSegError(f"{failed} of {len(rows)} scans failed. {output / 'cohort.csv'} gives each one's reason.")
    typer.echo(f"The {len(rows)} scans are in {output / 'cohort.csv'}. Check them by eye in {output / 'cohort.html'}")


@command
def agreement(
    results_a: Annotated[Path, typer.Argument(help="One reader's result folder, or a folder of them.")],
    results_b: Annotated[Path, typer.Argument(help="The other reader's.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for a page, the Bland–Altman plot and a table.")
    ] = None,
    segments: Segments = None,
    as_json: AsJson = False,
) -> None:
    """Show how well two readers agree: Dice by case, the ICC of the volumes and a Bland–Altman plot."""
    from ..reports.agreement_files import PAGE_FILE

    with progress_display() as progress:
        found = engine.agreement(results_a, results_b, output, answers=answers_from(segments), progress=progress)
    if as_json:
        print_json(found)
        return
    print_agreement(found)
    typer.echo(
        f"The page is {output / PAGE_FILE}" if output else "To save a page, the plot and a table, add -o FOLDER."
    )


@command
def models(
    add: Annotated[Path | None, typer.Option("--import", help="First add this model folder to the list.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the trained models."""
    if add:
        say([f"Added as {engine.import_model(add)}."])
    cards = engine.models()
    if as_json:
        print_json({name: card.to_record() for name, card in cards.items()})
        return
    rows = [
        [name, card.architecture, _dice_in_words(card.scores.get("volumes")), card.licence]
        for name, card in cards.items()
    ]
    print_table([["Model", "Architecture", "Lesion Dice, left out", "Licence"], *rows], align=str.ljust)


@command
def architectures(as_json: AsJson = False) -> None:
    """List the networks, with their trainable parameters for one class."""
    counts = engine.architectures()
    if as_json:
        print_json(counts)
    else:
        print_table([[name, f"{count:,}"] for name, count in counts.items()])


@command
def train(
    dataset: Annotated[Path, typer.Argument(help="A folder of case folders.")],
    output: OutputFolder,
    start_from: Annotated[str | None, typer.Option("--from", help="Fine-tune this model.")] = None,
    test: Annotated[Path | None, typer.Option(help="A data set to score on, which training never sees.")] = None,
    architecture: Annotated[str | None, typer.Option(help="See `covidseg architectures`.")] = None,
    recipe: Annotated[str | None, typer.Option(help="A recipe's name or file.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Train this long, in place of the recipe's steps.")] = None,
    device: Device = "auto",
    include_drafts: Annotated[bool, typer.Option("--include-drafts", help="Use untouched model drafts too.")] = False,
    segments: Segments = None,
) -> None:
    """Train or fine-tune a model. After a stop, the same command carries on."""
    with progress_display() as progress:
        trained = engine.train(
            dataset,
            output,
            start_from=start_from,
            test=test,
            architecture=architecture,
            recipe=recipe,
            minutes=minutes,
            device=device,
            include_drafts=include_drafts,
            answers=answers_from(segments),
            progress=progress,
        )
    say(trained.notices)
    scores = trained.card.scores
    for group in ("volumes", "single_slices"):
        if group in scores:
            typer.echo(f"Lesion Dice on left-out {group.replace('_', ' ')}: {_dice_in_words(scores[group])}")
    if "comparison" in scores:
        typer.echo(scores["comparison"]["verdict"])
    if trained.report:
        typer.echo(f"Each patient's figures, and pictures of the best and worst case, are in {trained.report}")
    typer.echo(f"Saved the model in {output}")


@command
def experiment(
    name_or_file: Annotated[str, typer.Argument(help="A bundled experiment's name, or a TOML file.")],
    dataset: Path,
    output: OutputFolder,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    external: Annotated[Path | None, typer.Option(help="Another data set to test every fold's model on.")] = None,
    splits: Annotated[Path | None, typer.Option(help="A JSON file of published splits.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Train only the run of this name. May be repeated.")] = None,
    show: Annotated[bool, typer.Option("--open", help="Open the report in a browser.")] = False,
    device: Device = "auto",
) -> None:
    """Cross-validate networks, and write tables, figures and a report. After a stop, the same command carries on."""
    options = {"scheduler": scheduler, "external": external, "splits": splits, "device": device}
    with progress_display() as progress:
        report = engine.experiment(name_or_file, dataset, output, progress=progress, only=only or None, **options)
    typer.echo(f"The report is {report}")
    if show:
        import webbrowser

        webbrowser.open(report.resolve().as_uri())


@command
def import_dataset(
    source: Annotated[Path, typer.Argument(help="An nnU-Net data set's folder, or a TOML file of file patterns.")],
    output: OutputFolder,
    segments: Segments = None,
) -> None:
    """Turn data in another layout into a data set."""
    with progress_display() as progress:
        count = engine.import_dataset(source, output, answers=answers_from(segments), progress=progress)
    typer.echo(f"Wrote {count} cases to {output}")


@command
def evaluate(prediction: Path, truth: Path, segments: Segments = None, as_json: AsJson = False) -> None:
    """Score predicted lesions against true ones: two files, or two folders of cases."""
    scores = engine.evaluate(prediction, truth, answers=answers_from(segments))
    say(scores.notices)
    if as_json:
        print_json(dataclasses.replace(scores, notices=[]))
    else:
        print_table(
            [
                [key, "–" if value is None else f"{value:.3f}"]
                for key, value in scores.items()
                if key not in ("cases", "notices")
            ]
        )


def _dice_in_words(scores: dict[str, Any] | None) -> str:
    return f"{scores['dice']:.3f} ({scores['patients']} patient{'s' * (scores['patients'] > 1)})" if scores else "–"


def main() -> None:
    # Importing torch makes objects by the hundred thousand, and collecting them, then again at exit, is wasted time.
    gc.set_threshold(500_000)
    share_cores_fairly()
    # Redirected on Windows, output is in a code page that may have no "³".
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="covidseg")
    except SystemExit as end:
        if not end.code and sys.argv[1:2] == ["segment"]:
            # Taking torch apart in order would add a third of a second to each scan.
            sys.stdout.flush()
            os._exit(0)
        raise
    except (COVIDSegError, OSError, MemoryError) as error:
        log_failure(error)
        sys.exit(f"Error: {one_line(error)}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: the package {error.name} is missing. Install it; experiments need the experiments extra.")
    finally:
        gc.freeze()
