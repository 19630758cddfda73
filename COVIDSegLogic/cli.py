"""The command line. It parses and prints; `api` does the work."""

import gc
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import COVIDSegLogic as engine

from .errors import COVIDSegError, one_line
from .progress import Progress

app = typer.Typer(
    help="Outline and measure COVID-19 lesions in chest CT. For research use: not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ScanPath = Annotated[Path, typer.Argument(metavar="SCAN", help="A NIfTI or NRRD file, or a DICOM folder or zip.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
ModelName = Annotated[str, typer.Option(help="A model's name or folder.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
SeriesLabel = Annotated[str | None, typer.Option(help="Which DICOM series, where there are several.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Segments = Annotated[
    list[str] | None,
    typer.Option("--segment", metavar="NAME=KIND", help="What an unknown segment or label value is, e.g. 2=lesion."),
]


@app.command()
def segment(
    scan: ScanPath, output: Output, model: ModelName = "default", device: Device = "auto", series: SeriesLabel = None
) -> None:
    """Outline the lungs and lesions of a chest CT, and measure them."""
    with _progress() as progress:
        result = engine.segment(scan, output, model=model, device=device, series=series, progress=progress)
    _say(result.notices)
    _print_figures(result.measurements)


@app.command()
def demo(output: Output = Path("covidseg-demo"), device: Device = "auto") -> None:
    """Segment a synthetic chest phantom, and draw the result."""
    with _progress() as progress:
        result = engine.demo(output, device=device, progress=progress)
    _say(result.notices)
    _print_figures(result.measurements)
    typer.echo(f"These figures are of a synthetic phantom. Its picture: {output / 'synthetic-result.png'}")


@app.command()
def measure(
    scan: ScanPath,
    labels: Annotated[Path, typer.Argument(help="A .seg.nrrd, a label map, or a folder of masks.")],
    series: SeriesLabel = None,
    segments: Segments = None,
    as_json: AsJson = False,
) -> None:
    """Measure labels that a person edited."""
    figures = engine.measure(scan, labels, series=series, answers=_answers(segments))
    (_print_json if as_json else _print_figures)(figures)


@app.command()
def models(
    add: Annotated[Path | None, typer.Option("--import", help="First add this model folder to the list.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the trained models."""
    if add:
        _say([f"Added as {engine.import_model(add)}."])
    cards = engine.models()
    if as_json:
        _print_json({name: card.to_record() for name, card in cards.items()})
        return
    rows = [
        [name, card.architecture, _dice_in_words(card.scores.get("volumes")), card.licence]
        for name, card in cards.items()
    ]
    _print_table([["Model", "Architecture", "Lesion Dice, left out", "Licence"], *rows], align=str.ljust)


@app.command()
def architectures(as_json: AsJson = False) -> None:
    """List the networks, with their trainable parameters for one class."""
    counts = engine.architectures()
    if as_json:
        _print_json(counts)
    else:
        _print_table([[name, f"{count:,}"] for name, count in counts.items()])


@app.command()
def train(
    dataset: Annotated[Path, typer.Argument(help="A folder of case folders.")],
    output: Output,
    start_from: Annotated[str | None, typer.Option("--from", help="Fine-tune this model.")] = None,
    architecture: Annotated[str | None, typer.Option(help="See `covidseg architectures`.")] = None,
    recipe: Annotated[str | None, typer.Option(help="A recipe's name or file.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Train this long, in place of the recipe's steps.")] = None,
    device: Device = "auto",
    include_drafts: Annotated[bool, typer.Option("--include-drafts", help="Use untouched model drafts too.")] = False,
    segments: Segments = None,
) -> None:
    """Train or fine-tune a model. After a stop, the same command carries on."""
    with _progress() as progress:
        trained = engine.train(
            dataset,
            output,
            start_from=start_from,
            architecture=architecture,
            recipe=recipe,
            minutes=minutes,
            device=device,
            include_drafts=include_drafts,
            answers=_answers(segments),
            progress=progress,
        )
    _say(trained.notices)
    scores = trained.card.scores
    for group in ("volumes", "single_slices"):
        if group in scores:
            typer.echo(f"Lesion Dice on left-out {group.replace('_', ' ')}: {_dice_in_words(scores[group])}")
    if "comparison" in scores:
        typer.echo(scores["comparison"]["verdict"])
    typer.echo(f"Saved the model in {output}")


@app.command()
def evaluate(prediction: Path, truth: Path, segments: Segments = None, as_json: AsJson = False) -> None:
    """Score predicted lesions against true ones: two files, or two folders of cases."""
    scores = engine.evaluate(prediction, truth, answers=_answers(segments))
    if as_json:
        _print_json(scores)
    else:
        _print_table(
            [[key, "–" if value is None else f"{value:.3f}"] for key, value in scores.items() if key != "cases"]
        )


def _answers(pairs: list[str] | None) -> dict[str, str]:
    if malformed := [pair for pair in pairs or () if "=" not in pair]:
        raise COVIDSegError(f"--segment {malformed[0]!r} has no '='. Write it as NAME=KIND.")
    return {name: kind.lower() for name, _, kind in (pair.rpartition("=") for pair in pairs or ())}


def _dice_in_words(scores: dict[str, Any] | None) -> str:
    return f"{scores['dice']:.3f} ({scores['patients']} patient{'s' * (scores['patients'] > 1)})" if scores else "–"


@contextmanager
def _progress() -> Iterator[Progress]:
    """A bar in a terminal. In a log, a line now and then, and none for quick work."""
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.description}", markup=False))
        with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1)
            yield lambda share, stage: bar.update(task, completed=share, description=stage)
        return
    last = time.monotonic()

    def log(share: float, stage: str) -> None:
        nonlocal last
        if time.monotonic() - last > 10:
            last = time.monotonic()
            _say([f"{share:4.0%} {stage}"])

    yield log


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line, err=True)


def _print_json(record: Any) -> None:
    typer.echo(json.dumps(record, indent=2))


def _print_table(rows: Sequence[Sequence[str]], align: Any = str.rjust) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        typer.echo("  ".join([name.ljust(widths[0]), *map(align, cells, widths[1:])]).rstrip())


def _print_figures(figures: dict[str, Any]) -> None:
    from .measurements import COLUMN_NAMES, cautions, table_rows

    _print_table([["", *COLUMN_NAMES], *table_rows(figures)])
    for line in cautions(figures):
        typer.echo(line)


def main() -> None:
    # Importing torch makes objects by the hundred thousand, and collecting them, then again at exit, is wasted time.
    gc.set_threshold(500_000)
    try:
        app(prog_name="covidseg")
    except (COVIDSegError, OSError, MemoryError) as error:
        sys.exit(f"Error: {one_line(error)}")
    finally:
        gc.freeze()
