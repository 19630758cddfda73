"""Train the click network, on drafts by models that had not seen their patients, since those err as a user's do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from COVIDSegLogic.editing.click_network import logits_of
from COVIDSegLogic.editing.neighbourhood import FEATURES
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.masks.labels import UNLABELLED

from ..data.dataset import Case
from ..fit.optimisers import Muon
from ..scores.cross_validation import left_out
from .simulated_reader import Lesson, lessons_of

STEPS = 1600
_WIDTHS = _FINE, _MIDDLE, _COARSE = 24, 40, 64
_LAST_WIDTH = 8
_BATCH = 8
_LEARNING_RATE = 1e-2
_WARM_UP_SHARE = 0.0125
# What it costs to change a cell that was not meant, where changing one far from any lesion costs 1.
_COST_IF_TOLERABLE = 0.35
_COST_IF_WRONG_TOO = 0.03


class TorchClickNetwork(nn.ModuleDict):
    def __init__(self) -> None:
        linear = {
            "down1": (8 * FEATURES, _FINE),
            "down2": (8 * _FINE, _MIDDLE),
            "down3": (8 * _MIDDLE, _COARSE),
            "up3": (_COARSE, 8 * _MIDDLE),
            "up2": (_MIDDLE, 8 * _FINE),
            "up1": (_FINE, 8 * _LAST_WIDTH),
            "skip": (FEATURES, _LAST_WIDTH),
            "out": (_LAST_WIDTH, 1),
        }
        super().__init__({name: nn.Linear(*sizes) for name, sizes in linear.items()})
        for level, width in enumerate(_WIDTHS, 1):
            self.update({f"{side}{level}": nn.Conv3d(width, width, 3, padding=1) for side in ("enc", "dec")})
        nn.init.constant_(self.get_parameter("out.bias"), -2)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = logits_of(features, self._layer)
        return logits

    def _layer(self, name: str, cubes: Tensor) -> Tensor:
        layer = self[name]
        result: Tensor = layer(cubes) if isinstance(layer, nn.Linear) else layer(cubes.movedim(-1, 1)).movedim(1, -1)
        return result


def left_out_lessons(cases: Sequence[Case], models: Sequence[Path]) -> Iterator[tuple[Segmenter, list[Lesson]]]:
    """For each whole scan whose lesions are all drawn, the model that drafted it and what it teaches."""
    random = np.random.default_rng(0)
    for _, scan, labels, segmenter in left_out(cases, models):
        if len(scan.array) > 1 and 0 < labels.lesion.max() < UNLABELLED:
            draft = segmenter.segment_for_scoring(scan).draft
            yield segmenter, list(lessons_of(scan, draft, labels.lesion > 0, random))


def train_click_network(lessons: Sequence[Lesson], steps: int = STEPS) -> dict[str, Tensor]:
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), TorchClickNetwork()
    wide = {weights: weights.ndim > 1 and min(weights.shape[:2]) > _LAST_WIDTH for weights in network.parameters()}
    optimisers = (
        Muon([weights for weights in wide if wide[weights]], 0.1, torch.float32),
        torch.optim.Adam(weights for weights in wide if not wide[weights]),
    )
    for step in range(steps):
        batch = [_varied(lessons[number], random) for number in random.integers(len(lessons), size=_BATCH).tolist()]
        features, *shares = map(torch.stack, zip(*batch, strict=True))
        network.zero_grad()
        _loss(network(features), *shares).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(
                (step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps
            )
            optimiser.step()
    return {name: weights.half() for name, weights in network.state_dict().items()}


def _varied(lesson: Lesson, random: np.random.Generator) -> list[Tensor]:
    """Mirrored and turned within its slices, and with another density and contrast."""
    axes, is_turned = [axis for axis in range(3) if random.random() < 0.5], random.random() < 0.5
    cubes = [torch.from_numpy(cells).flip(axes).transpose(1, 1 + is_turned).float() for cells in lesson]
    # The first two features are densities, and the sixth is the second's difference from the click's.
    cubes[0][..., :2] += random.normal(0, 0.3) * torch.tensor([0.3, 1])
    cubes[0][..., [1, 5]] *= np.exp(random.normal(0, 0.2))
    return cubes


def _loss(logits: Tensor, meant: Tensor, wrong: Tensor, tolerable: Tensor, changeable: Tensor) -> Tensor:
    """Dice and cross-entropy, each by lesson, so that a small error counts as much as a large one."""

    def total(cells: Tensor) -> Tensor:
        return cells.sum((1, 2, 3))

    cost = changeable - tolerable + _COST_IF_TOLERABLE * (tolerable - wrong) + _COST_IF_WRONG_TOO * (wrong - meant)
    entropy = total(meant * functional.softplus(-logits) + cost * functional.softplus(logits)) / (total(meant) + 200)
    dice = 2 * total(logits.sigmoid() * meant) / (total(logits.sigmoid() * (meant + cost)) + total(meant) + 1)
    return (0.3 * entropy + 1 - dice).mean()
