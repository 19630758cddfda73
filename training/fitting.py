"""From a data set to a scored model in its folder."""

import copy
import dataclasses
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from COVIDSegLogic.card import CARD_FILE, WEIGHTS_FILE, Card
from COVIDSegLogic.errors import COVIDSegError, NoLungsError, one_line
from COVIDSegLogic.inference.devices import CPU, choose_device
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.io.atomic import check_free, new_folder, write_json
from COVIDSegLogic.io.label_files import Answers
from COVIDSegLogic.labels import Labels
from COVIDSegLogic.networks.architectures import build_network
from COVIDSegLogic.progress import Progress, portion, silent

from .checkpoint import Checkpoint, Position, to_safetensors
from .collection import Member, collect, load_case
from .dataset import find_cases
from .loop import Report, Trainer
from .recipe import Recipe, load_recipe
from .scoring import Scores, score_labels, summary, verdict
from .splits import patients_to_test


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

    def report(share: float, position: Position) -> None:
        if on_losses:
            on_losses(position.losses)
        progress(0.1 + 0.8 * share, f"Training: step {position.step}, loss {position.losses[-1][1]:.3f}")

    with _work_folder(folder) as work:
        members, notices = collect(
            cases,
            settings,
            work / "cases",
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
        model = _fit(folder.name, learnt, settings, parent, work, device, minutes, report, notices)
        scores = _scores(model, parent, tested, device, answers, portion(progress, 0.9, 1))
        card = dataclasses.replace(model.card, scores=scores)
        with new_folder(folder) as staging:
            (staging / WEIGHTS_FILE).write_bytes(to_safetensors(model.network.state_dict()))
            write_json(staging / CARD_FILE, card.to_record())
    return Trained(folder, card, notices)


def _settle(recipe: str | Path | None, architecture: str | None, parent: Model | None) -> Recipe:
    settings = load_recipe(recipe or ("fine-tune" if parent else "standard"))
    if not parent:
        settings = dataclasses.replace(settings, architecture=architecture or settings.architecture)
        build_network(settings.architecture)  # A wrong name fails before the data is read.
        return settings
    card = parent.card
    if architecture not in (None, card.architecture):
        raise COVIDSegError(f"{parent.name} is a {card.architecture}, not a {architecture}. Leave one of them out.")
    return dataclasses.replace(
        settings,
        architecture=card.architecture,
        classes=card.classes,
        preprocessing=card.preprocessing,
        licence=card.licence or settings.licence,
        credits=tuple(dict.fromkeys(card.credits + settings.credits)),
    )


@contextmanager
def _work_folder(model_folder: Path) -> Iterator[Path]:
    """Holds the checkpoint until the model is finished, and copies of the scans only while training runs."""
    work = model_folder.with_name(f".{model_folder.name}.unfinished")
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock", timeout=0).acquire()
    except Timeout as error:
        raise COVIDSegError(f"{model_folder} is being trained by another process. Choose a new name.") from error
    try:
        with lock:
            try:
                yield work
            finally:
                shutil.rmtree(work / "cases", ignore_errors=True)
    finally:
        if (model_folder / CARD_FILE).exists() or not any(work.glob("*.safetensors")):
            shutil.rmtree(work, ignore_errors=True)


def _split(members: Sequence[Member], recipe: Recipe, parent: Model | None) -> tuple[list[Member], list[Member]]:
    known = set(parent.card.fingerprints if parent else ())
    seen = {member.prepared.patient for member in members if member.fingerprint in known}
    left_out = patients_to_test({member.prepared.patient for member in members}, seen, recipe.data, recipe.seed)
    learnt = [member for member in members if member.prepared.patient not in left_out]
    if not learnt:
        raise COVIDSegError("Every patient is a test patient, so none is left to train on. Change the recipe.")
    return learnt, [member for member in members if member.prepared.patient in left_out]


def _fit(
    name: str,
    members: Sequence[Member],
    recipe: Recipe,
    parent: Model | None,
    work: Path,
    device: str,
    minutes: float | None,
    report: Report,
    notices: list[str],
) -> Model:
    started_from = {"name": parent.name, "hash": parent.card.weights_sha256} if parent else None
    inputs = json.dumps([recipe.for_card(), started_from, [member.content for member in members]])
    checkpoint = Checkpoint(work / "checkpoint.safetensors", hashlib.sha256(inputs.encode()).hexdigest())
    where, remarks = choose_device(device)
    notices += remarks
    while True:
        torch.manual_seed(recipe.seed)
        fresh = build_network(recipe.architecture, recipe.preprocessing.channels, len(recipe.classes))
        network = copy.deepcopy(parent.network) if parent else fresh
        try:
            trainer = Trainer(network, [member.prepared for member in members], recipe, where, parent)
            position = trainer.run(checkpoint, report, minutes)
            break
        except (RuntimeError, AssertionError) as error:
            if where == CPU:
                raise
            notices.append(f"The GPU failed, so training went on on the CPU ({one_line(error)[:200]}).")
            where = CPU
    fingerprints = {member.fingerprint for member in members} | set(parent.card.fingerprints if parent else ())
    card = Card(
        recipe.architecture,
        recipe.preprocessing,
        recipe.classes,
        hashlib.sha256(to_safetensors(network.state_dict())).hexdigest(),
        recipe=recipe.for_card(),
        training={
            "started_from": started_from,
            "cases": len(members),
            "patients": len({member.prepared.patient for member in members}),
            "steps": position.step,
            "minutes": position.seconds / 60,
            "device": where.type,
            "torch": str(torch.__version__),
        },
        licence=recipe.licence,
        credits=recipe.credits,
        fingerprints=tuple(sorted(fingerprints)),
    )
    return Model(name, card, network)


def _scores(
    model: Model, parent: Model | None, members: Sequence[Member], device: str, answers: Answers, progress: Progress
) -> dict[str, Any]:
    segmenters = [Segmenter(one) for one in (model, parent) if one]
    rows: list[list[tuple[str, Scores]]] = [[] for _ in segmenters]
    for number, member in enumerate(members):
        progress(number / len(members), f"Scoring left-out case {number + 1} of {len(members)}")
        scan, truth = load_case(member.case, answers)
        for segmenter, scored in zip(segmenters, rows, strict=True):
            predicted = Labels.empty(scan.grid)
            # A model too weak to find the lungs scores as having found nothing.
            with suppress(NoLungsError):
                predicted = segmenter.segment(scan, device).labels
            scored.append((member.prepared.patient, score_labels(predicted, truth)))
    single = [len(member.prepared.hu) == 1 for member in members]
    scores: dict[str, Any] = {"method": "Means by patient, on patients left out of training."}
    for group, wanted in (("volumes", False), ("single_slices", True)):
        if wanted in single:
            scores[group] = summary([row for row, one in zip(rows[0], single, strict=True) if one == wanted])
    if parent:
        new, old = map(summary, rows)
        scores["comparison"] = {
            "old": old,
            "new": new,
            "verdict": verdict(old["dice_by_patient"], new["dice_by_patient"]),
        }
    return scores
