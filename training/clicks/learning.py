"""Train the click network.

It learns only from scans that the given model was trained on, so that model's test patients stay unseen.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional

from COVIDSegLogic.editing.click_features import Neighbourhood
from COVIDSegLogic.editing.click_network import ClickNetwork
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.imaging.boxes import Array, Voxel, full_box
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.interpolation import resized
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.masks.draft import PROBABILITY_SHIFT, Draft, probability_of

from ..data.collection import load_case
from ..data.dataset import find_cases
from .simulated_reader import corrections, largest_errors

_STEP_MM = 1.6
_VOXELS_PER_CLICK = 1500
_HIDDEN = 48
_STEPS = 8000
_DRAFTS_PER_ROUND = 10
_CLICKS_PER_DRAFT = 10

type Example = tuple[Draft, Volume, Array]
type Rows = dict[bool, list[Array]]


def train_click_network(dataset: Path, model: str, seed: int = 0) -> dict[str, torch.Tensor]:
    """First on the largest errors of fresh drafts, then also on those that its own clicks leave."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    examples = list(_examples(dataset, model))
    rows: Rows = {True: [], False: []}
    network = None
    for _ in range(2):
        for (draft, scan, truth), _ in itertools.product(examples, range(_DRAFTS_PER_ROUND)):
            for voxel, revision in _clicks(Revision(_spoiled(draft, truth, random)), scan, truth, network):
                near = Neighbourhood(revision, scan, voxel)
                rows[near.adds].append(_rows(near, truth, random))
        perceptrons = nn.ModuleDict({"add": _fit(rows[True]), "remove": _fit(rows[False])})
        network = ClickNetwork({name: tensor.numpy() for name, tensor in perceptrons.state_dict().items()})
    return perceptrons.state_dict()


def _examples(dataset: Path, model: str) -> Iterator[Example]:
    """Cropped to the lungs and thinned out, for speed."""
    segmenter = Segmenter(model)
    for case in find_cases(dataset):
        scan, labels = load_case(case)
        if (
            len(scan.array) == 1
            or not labels.lesion.any()
            or fingerprint(scan) not in segmenter.model.card.fingerprints
        ):
            continue
        draft = segmenter.segment(scan).draft
        steps = np.maximum(1, np.rint(_STEP_MM / scan.grid.spacing)).astype(int)
        every = tuple(slice(None, None, step) for step in steps)
        packed = draft.packed[every].copy()
        grid = Grid(packed.shape, scan.grid.affine * [*steps, 1])
        hu, lesion = (array[draft.box][every].copy() for array in (scan.array, labels.lesion))
        yield Draft(packed, full_box(grid.shape), grid, draft.source), Volume(hu, grid), lesion > 0


def _spoiled(draft: Draft, truth: Array, random: np.random.Generator) -> Draft:
    """The model errs less on the scans that it learnt from, so add drift, and make it miss some lesions outright."""
    shape, spacing = draft.grid.shape, draft.grid.spacing
    probability = probability_of(draft.packed)
    drift = resized(random.standard_normal(tuple(np.ceil(spacing * shape / 30).astype(int))), shape)
    logit = np.log(probability / (1 - probability)) + drift * random.uniform(0, 0.8) + random.normal(0, 0.8)
    low_byte = draft.packed.astype(np.uint8)
    pieces, count = ndimage.label(truth)
    sizes = np.bincount(pieces.ravel()) * draft.grid.voxel_mm3 / 1000
    for number in random.permutation([n for n in range(1, count + 1) if 0.5 < sizes[n] < 200])[: random.integers(4)]:
        missed = pieces == number
        logit[ndimage.binary_dilation(missed, iterations=3)] = random.uniform(-7, -4)
        if random.random() < 0.4:
            low_byte[missed] &= 0b1100
    high_byte = (255.99 / (1 + np.exp(-logit))).astype(np.uint16)
    return dataclasses.replace(draft, packed=high_byte << PROBABILITY_SHIFT | low_byte)


def _clicks(
    revision: Revision, scan: Volume, truth: Array, network: ClickNetwork | None
) -> Iterator[tuple[Voxel, Revision]]:
    """Each click, and the revision before it."""
    if network is None:
        for voxel in largest_errors(revision.labels.lesion > 0, truth, scan.grid.spacing, _CLICKS_PER_DRAFT):
            yield voxel, revision
        return
    for voxel, after in itertools.islice(corrections(revision, scan, truth, network), _CLICKS_PER_DRAFT):
        yield voxel, revision
        revision = after


def _rows(near: Neighbourhood, truth: Array, random: np.random.Generator) -> Array:
    """Features, then whether the voxel is mistaken, for a sample that favours the click's surroundings."""
    features = near.features()
    mistaken = near.coarse(near.changeable & (truth[near.box] == near.adds)) / np.maximum(
        near.coarse(near.changeable), 1e-3
    )
    chances = np.exp(-near.distance[near.candidates].astype(float) / 14)
    chosen = random.choice(len(features), _VOXELS_PER_CLICK, p=chances / chances.sum())
    return np.column_stack([features[chosen], mistaken[near.candidates][chosen].clip(0, 1)])


def _fit(rows: list[Array]) -> nn.Module:
    table = torch.from_numpy(np.concatenate(rows))
    layers = (
        nn.Linear(table.shape[1] - 1, _HIDDEN),
        nn.ReLU(),
        nn.Linear(_HIDDEN, _HIDDEN),
        nn.ReLU(),
        nn.Linear(_HIDDEN, 1),
    )
    perceptron = nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(perceptron.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=_STEPS)
    for _ in range(_STEPS):
        batch = table[torch.randint(len(table), (512,))]
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(perceptron(batch[:, :-1]), batch[:, -1:]).backward()
        optimiser.step()
        schedule.step()
    return perceptron
