"""From a data set to a scored model in its folder."""

import dataclasses
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.io.labels.reader import Answers
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.model.card import CARD_FILE, Card, read_card
from COVIDSegLogic.model.catalogue import DEFAULT_MODEL, find_model
from COVIDSegLogic.support.atomic import check_free, shared_lock
from COVIDSegLogic.support.errors import COVIDSegError, NoLungsError
from COVIDSegLogic.support.progress import Progress, portion, silent

from .data.collection import TrainingCase, collect, load_case
from .data.dataset import find_cases
from .data.splits import patients_to_test, with_merged_test_patients
from .fit import processes
from .fit.checkpoint import Position
from .fit.fitting import Fitting, new_network, save_model
from .recipes.recipe import Recipe, is_bundled, load_recipe
from .scores.scoring import Scores, score_labels, summary, verdict


@dataclass(frozen=True)
class Trained:
    folder: Path
    card: Card
    notices: list[str]


def train(
    dataset: str | Path,
    output: str | Path,
    *,
    start_from: str | Path | None = None,
    architecture: str | None = None,
    recipe: str | Path | None = None,
    minutes: float | None = None,
    device: str = "auto",
    include_drafts: bool = False,
    answers: Answers = None,
    progress: Progress = silent,
    on_losses: Callable[[list[tuple[int, float]]], None] | None = None,
) -> Trained:
    """Train a model, or fine-tune `start_from`. The same call after a stop carries on from the last checkpoint."""
    folder = Path(output).resolve()
    check_free(folder)
    if minutes is not None and not 0 < minutes < float("inf"):
        raise COVIDSegError(f"A time budget of {minutes} minutes leaves no time to train. Give a number above 0.")
    parent = None if start_from is None else Model.load(start_from)
    settings = _settle(recipe, architecture, parent)
    cases = find_cases(Path(dataset))
    if recipe and is_bundled(recipe) and {case.patient for case in cases}.isdisjoint(settings.data.test_patients):
        # A bundled recipe names patients of the public data, which this is not.
        settings = dataclasses.replace(settings, data=dataclasses.replace(settings.data, test_patients=()))

    def report(share: float, position: Position) -> None:
        if on_losses:
            on_losses(position.losses)
        stage = f"Training: step {position.step}, loss {position.losses[-1][1]:.3f}"
        progress(0.1 + 0.8 * share, " ".join([*fitting.notices, stage]))

    with _work_folder(folder) as work:
        members, notices = collect(
            cases,
            settings,
            work,
            portion(progress, 0, 0.1),
            lung_rule=not parent and "lung" in settings.classes,
            include_drafts=include_drafts,
            answers=answers,
        )
        if not parent and not any(member.has_classes for member in members):
            settings = dataclasses.replace(
                settings, classes=tuple(name for name in settings.classes if name != "consolidation")
            )
        learnt, tested = _split(members, settings, parent)
        fitting = Fitting(settings, learnt, parent=parent)
        model, _ = fitting.run(folder.name, _unfinished(folder), device, minutes, report)
        if processes.rank() == 0:
            scores = _scores(model, parent, tested, device, answers, portion(progress, 0.9, 1))
            model.card = dataclasses.replace(model.card, scores=scores)
            save_model(model, folder)
    return Trained(folder, model.card, notices + fitting.notices)


def _settle(recipe: str | Path | None, architecture: str | None, parent: Model | None) -> Recipe:
    settings = load_recipe(recipe or ("fine-tune" if parent else "standard"))
    if not parent:
        if settings.data.unlabelled_cases and not settings.distillation.teachers:
            raise COVIDSegError("Nothing can label the recipe's unlabelled_cases. Give it teachers, or use --from.")
        settings = dataclasses.replace(settings, architecture=architecture or settings.architecture)
        for one in (settings, *settings.teacher_recipes()):
            new_network(one)  # A wrong name fails before the data is read.
        return settings
    card = parent.card
    if architecture not in (None, card.architecture):
        raise COVIDSegError(f"{parent.name} is a {card.architecture}, not a {architecture}. Leave one of them out.")
    return dataclasses.replace(
        settings,
        architecture=card.architecture,
        options=card.options,
        classes=card.classes,
        preprocessing=card.preprocessing,
        postprocessing=card.postprocessing,
        licence=card.licence or settings.licence,
        credits=tuple(dict.fromkeys(card.credits + settings.credits)),
    )


def _unfinished(model_folder: Path) -> Path:
    return model_folder.with_name(f".{model_folder.name}.unfinished")


@contextmanager
def _work_folder(model_folder: Path) -> Iterator[Path]:
    """Holds the checkpoint until the model is finished."""
    work = _unfinished(model_folder) / (f"process {processes.rank()}" if processes.rank() else "")
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = shared_lock(work / "lock", 0).acquire()
    except TimeoutError as error:
        raise COVIDSegError(f"{model_folder} is being trained by another process. Choose a new name.") from error
    try:
        with lock:
            yield work
    finally:
        if (model_folder / CARD_FILE).exists() or not any(work.rglob("*.safetensors")):
            shutil.rmtree(work, ignore_errors=True)


def _split(
    members: Sequence[TrainingCase], recipe: Recipe, parent: Model | None
) -> tuple[list[TrainingCase], list[TrainingCase]]:
    known = set(parent.card.fingerprints if parent else ())
    seen = {member.prepared.patient for member in members if member.fingerprint in known}
    patients = [member.prepared.patient for member in members]
    settings = with_merged_test_patients(recipe.data, [member.case.patient for member in members], patients)
    labelled = [member for member in members if member.prepared.is_labelled]
    left_out = patients_to_test({member.prepared.patient for member in labelled}, seen, settings, recipe.seed)
    learnt = [member for member in members if member.prepared.patient not in left_out]
    if not any(member.prepared.is_labelled for member in learnt):
        raise COVIDSegError("Every patient is a test patient, so none is left to train on. Change the recipe.")
    return learnt, [member for member in labelled if member.prepared.patient in left_out]


def _scores(
    model: Model,
    parent: Model | None,
    members: Sequence[TrainingCase],
    device: str,
    answers: Answers,
    progress: Progress,
) -> dict[str, Any]:
    # A model without lungs borrows the default's, which must not have learnt from the scans that it is scored on.
    may_borrow = {member.fingerprint for member in members}.isdisjoint(
        read_card(find_model(DEFAULT_MODEL)).fingerprints
    )
    segmenters = [Segmenter(one, lung_mask=may_borrow or "lung" in one.card.classes) for one in (model, parent) if one]
    rows: list[list[tuple[str, Scores]]] = [[] for _ in segmenters]
    for number, member in enumerate(members):
        progress(number / len(members), f"Scoring left-out case {number + 1} of {len(members)}")
        scan, truth = load_case(member.case, answers)
        for segmenter, scored in zip(segmenters, rows, strict=True):
            predicted = Labels.empty(scan.grid)
            # A model too weak to find the lungs scores as having found nothing.
            with suppress(NoLungsError):
                predicted = segmenter.segment_for_scoring(scan, device).labels
            scores = score_labels(predicted, truth, with_lungs=segmenter.finds_lungs)
            scored.append((member.prepared.patient, scores))
    single = [len(member.prepared.hu) == 1 for member in members]
    record: dict[str, Any] = {"method": "Means by patient, on patients left out of training."}
    for group, wanted in (("volumes", False), ("single_slices", True)):
        if wanted in single:
            record[group] = summary([row for row, one in zip(rows[0], single, strict=True) if one == wanted])
    if parent:
        new, old = map(summary, rows)
        record["comparison"] = {
            "old": old,
            "new": new,
            "verdict": verdict(old["dice_by_patient"], new["dice_by_patient"]),
        }
    return record
