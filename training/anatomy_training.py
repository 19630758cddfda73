"""Train the 3D networks again: python -m training.anatomy_training --help."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from COVIDSegLogic.inference.devices import choose_device
from COVIDSegLogic.model.anatomy_card import ANATOMY_WEIGHTS, LOBE_WEIGHTS
from COVIDSegLogic.model.networks.anatomy import anatomy_network, lobe_network

from .anatomy.labelling import training_chests
from .anatomy.learning import learn, work_folder
from .anatomy.lessons import AnatomyLesson, LobeLesson
from .anatomy.lobe_shapes import learnt_and_tested, read_lobe_shapes
from .data.dataset import find_cases
from .fit.checkpoint import Position

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
Folder = Annotated[Path, typer.Argument(help="Gets the weights and their card, as Resources/Anatomy has them.")]
_REPORTS_PER_LINE = 200


def _report(share: float, position: Position) -> None:
    if len(position.losses) % _REPORTS_PER_LINE == 0:
        loss = np.mean([loss for _, loss in position.losses[-_REPORTS_PER_LINE:]])
        typer.echo(f"{share:4.0%} step {position.step}, loss {loss:.3f}")


@app.command()
def anatomy(
    dataset: Annotated[Path, typer.Argument(help="A data set of chests. They need no labels.")],
    folder: Folder,
    leave_out: Annotated[str, typer.Option(help="Patients, joined by commas.")] = "",
    minutes: float = 115,
) -> None:
    """Train the network that finds the lungs and the airway."""
    cases, left_out = find_cases(dataset), set(filter(None, leave_out.split(",")))
    if unknown := left_out - {case.patient for case in cases}:
        raise typer.BadParameter(f"{dataset} has no patient {min(unknown)!r}.")
    chests = list(training_chests([case for case in cases if case.patient not in left_out], work_folder(folder)))
    lesson = AnatomyLesson(chests, choose_device("auto")[0])
    learn(ANATOMY_WEIGHTS, anatomy_network, lesson, folder, minutes, _report, [chest.fingerprint for chest in chests])


@app.command()
def lobes(
    shapes: Annotated[Path, typer.Argument(help="A zip of NIfTI label maps of the five lobes.")],
    folder: Folder,
    minutes: float = 35,
) -> None:
    """Train the network that divides the lungs into lobes."""
    learnt, _ = learnt_and_tested(read_lobe_shapes(shapes))
    learn(LOBE_WEIGHTS, lobe_network, LobeLesson(learnt, choose_device("auto")[0]), folder, minutes, _report)


if __name__ == "__main__":
    app()
