"""Train one of the 3D networks and store it. It needs only torch, numpy and safetensors."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import nn

from COVIDSegLogic.model.anatomy_card import AnatomyCard, read_anatomy_card
from COVIDSegLogic.model.card import CARD_FILE
from COVIDSegLogic.support.atomic import replacing_files, write_json

from ..fit.checkpoint import Checkpoint, to_safetensors
from ..fit.lessons import Lesson
from ..fit.loop import Report, Trainer
from ..recipes.recipe import Optimisation

SETTINGS = Optimisation(optimiser="muon", learning_rate=0.002, weight_decay=0.05, averaging=0.998)
LICENCE = "CC BY-NC-SA 4.0"
CREDITS = (
    "Ma Jun et al., COVID-19 CT Lung and Infection Segmentation Dataset, doi:10.5281/zenodo.3757476; "
    "Coronacases Initiative (CC BY-NC-SA)",
    "MedSeg, medicalsegmentation.com/covid19; Radiopaedia (CC BY-NC-SA)",
    "LIDC-IDRI (Armato et al.) and TCGA-LIHC, from The Cancer Imaging Archive (Clark et al. 2013) (CC BY 3.0)",
    "MIDRC-RICORD-1A (Tsai et al.), from The Cancer Imaging Archive (CC BY-NC 4.0)",
    "Afshar et al., COVID-CT-MD, Sci Data 8:121 (CC0)",
    "Lobes: Tang, Zhang and Xie, ISBI 2019 (CC BY-NC-SA 4.0); TotalSegmentator (Wasserthal et al.) (CC BY 4.0)",
    "The scans were rebuilt from 8-bit exports and lossy JPEG 2000. Airways, and lungs where the sources have none, "
    "are model-labelled.",
)


def learn(
    name: str,
    build: Callable[[], nn.Module],
    lesson: Lesson,
    folder: Path,
    minutes: float,
    report: Report,
    fingerprints: Sequence[str] | None = None,
) -> None:
    """Replace the weights called `name` in `folder`, and their entries on its card. After a stop, it carries on."""
    torch.manual_seed(0)
    network = build()
    checkpoint = Checkpoint(work_folder(folder) / name, json.dumps([minutes, fingerprints]))
    position = Trainer(network, lesson, SETTINGS, seed=0).run(checkpoint, report, minutes)
    # Half precision halves the file.
    weights = to_safetensors(network.half().state_dict())
    card = read_anatomy_card(folder) if (folder / CARD_FILE).exists() else AnatomyCard({}, {}, (), LICENCE, CREDITS)
    how = {"steps": position.step, "minutes": minutes, "device": lesson.device.type, "torch": str(torch.__version__)}
    card = AnatomyCard(
        card.weights_sha256 | {name: hashlib.sha256(weights).hexdigest()},
        card.training | {Path(name).stem: how},
        card.fingerprints if fingerprints is None else tuple(sorted(fingerprints)),
        LICENCE,
        CREDITS,
    )
    with replacing_files(folder) as staging:
        (staging / name).write_bytes(weights)
        write_json(staging / CARD_FILE, dataclasses.asdict(card))
    shutil.rmtree(work_folder(folder))


def work_folder(folder: Path) -> Path:
    """Holds the checkpoint and the labelled chests until the training is finished."""
    return folder / ".unfinished"
