"""Train the click network again: python -m training.click_training --help."""

from pathlib import Path
from typing import Annotated

import typer

from .clicks.learning import STEPS, left_out_lessons, train_click_network
from .data.dataset import find_cases
from .fit.checkpoint import to_safetensors

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def clicks(
    dataset: Annotated[Path, typer.Argument(help="A data set of whole scans with their lesions labelled.")],
    output: Annotated[Path, typer.Argument(help="Gets the weights, as Resources/Clicks has them.")],
    models: Annotated[list[Path], typer.Argument(help="Each scan is drafted by one that has not seen it.")],
    leave_out: Annotated[str, typer.Option(help="Patients, joined by commas.")] = "",
    steps: int = STEPS,
) -> None:
    """Train the network behind Add lesion, its loop, and the trimming of a lesion's rim."""
    cases, left_out = find_cases(dataset), set(filter(None, leave_out.split(",")))
    if unknown := left_out - {case.patient for case in cases}:
        raise typer.BadParameter(f"{dataset} has no patient {min(unknown)!r}.")
    taught = left_out_lessons([case for case in cases if case.patient not in left_out], models)
    if not (lessons := [lesson for _, of_scan in taught for lesson in of_scan]):
        raise typer.BadParameter(f"{dataset} has no whole scan with lesions that one of these models has not seen.")
    output.write_bytes(to_safetensors(train_click_network(lessons, steps)))


if __name__ == "__main__":
    app()
