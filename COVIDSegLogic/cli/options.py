"""The options that several commands share."""

import inspect
import logging
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import __version__
from ..support.errors import COVIDSegError
from ..support.logs import log, log_to_standard_error

app = typer.Typer(
    help="Outline and measure COVID-19 lesions in chest CT. For research use: not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ScanPath = Annotated[
    Path, typer.Argument(metavar="SCAN", help="A NIfTI, NRRD or MetaImage file, or a DICOM folder or zip.")
]
ResultPath = Annotated[Path, typer.Argument(metavar="RESULT", help="A result's folder.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
ModelName = Annotated[str, typer.Option(help="A model's name or folder.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
SeriesLabel = Annotated[str | None, typer.Option(help="Which DICOM series, where there are several.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Segments = Annotated[
    list[str] | None,
    typer.Option("--segment", metavar="NAME=KIND", help="What an unknown segment or label value is, e.g. 2=lesion."),
]
Lobes = Annotated[Path | None, typer.Option(help="Another tool's lobes, in place of COVIDSeg's own.")]


def answers_from(pairs: list[str] | None) -> dict[str, str]:
    if malformed := [pair for pair in pairs or () if "=" not in pair]:
        raise COVIDSegError(f"--segment {malformed[0]!r} has no '='. Write it as NAME=KIND.")
    return {name: kind.lower() for name, _, kind in (pair.rpartition("=") for pair in pairs or ())}


_VERBOSE = "Log each step on standard error. The log holds no patient detail."
_OUTPUT_HELP = {
    "report": "Write report.pdf.",
    "dicom": "Write a DICOM segmentation and measurement report; with --report, the PDF as DICOM too.",
    "nifti": "Write NIfTI label maps.",
    "csv": "Write tables of the totals, lesions and regions.",
}


@app.callback()
def _start_logging(verbose: Annotated[bool, typer.Option("--verbose", help=_VERBOSE)] = False) -> None:
    if verbose and log.level != logging.DEBUG:
        log_to_standard_error()
        log.info("COVIDSeg %s, Python %s, %s", __version__, platform.python_version(), platform.platform())


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add a command, with --verbose. If it takes `**formats`, it gets a flag for each output too."""
    given = inspect.signature(function).parameters
    flags = (_OUTPUT_HELP if "formats" in given else {}) | {"verbose": _VERBOSE}
    parameters = [parameter for name, parameter in given.items() if name != "formats"] + [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False,
            annotation=Annotated[bool, typer.Option(f"--{name}", help=text)],
        )
        for name, text in flags.items()
    ]

    def run(*, verbose: bool, **arguments: Any) -> None:
        _start_logging(verbose)
        function(**arguments)

    # Typer reads a command's options from these two.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(function.__name__.replace("_", "-"), help=function.__doc__)(run)
    return function
