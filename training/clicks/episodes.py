"""Batches of regions in which a reader clicks a few times, each time on what the network's last answer left."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from COVIDSegLogic.draft import SUREST_LOGIT
from COVIDSegLogic.editing.click_network import (
    CELL_MM,
    CELLS,
    CENTRE,
    DECIDED_LOGIT,
    caution,
    distances_mm,
    input_channels,
)
from COVIDSegLogic.inference.devices import sent

from .examples import RANGES, Example

_CLICKED_CELLS = 24
_REGION_CELLS = CELLS + _CLICKED_CELLS
# The shares of regions that get each kind of made-up mistake. Real ones alone are too few.
_MISSED, _FALSE, _DRIFTING, _RESTYLED = 0.12, 0.05, 0.25, 0.25


class Regions:
    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self._examples = examples
        self._planes = [torch.from_numpy(one.planes).to(device) for one in examples]
        self._lesions = [torch.from_numpy(one.lesions[0]).to(device) for one in examples]
        self._ranges = torch.from_numpy(np.vstack([RANGES, [0, 255]])).float().to(device).view(-1, 2, 1, 1, 1)
        scans = Counter(one.patient for one in examples)
        self._chances = np.array([1 / scans[one.patient] for one in examples]) / len(scans)

    def draw(self, count: int, random: np.random.Generator) -> "Episode":
        kinds = random.choice(3, count, p=[1 - _MISSED - _FALSE, _MISSED, _FALSE])
        regions = torch.stack([self._region(bool(kind), random) for kind in kinds])
        low, high = self._ranges.unbind(1)
        hu, truth, lungs, logit, lesion = (regions * ((high - low) / 255) + low).unbind(1)

        def each(values: np.ndarray, share: float = 1.0) -> Tensor:
            return sent(values * (random.random(count) < share), hu.device).view(-1, 1, 1, 1)

        def drift(cells: int) -> Tensor:
            coarse = torch.randn(count, 1, *[_REGION_CELLS // cells] * 3, device=hu.device)
            return functional.interpolate(coarse, hu.shape[1:], mode="trilinear")[:, 0]

        # Another reader's margins, which also keeps the network from learning these labels by heart.
        margin = (0.2 * drift(8)).clamp(-0.4, 0.4)
        redrawn = (3 * (_blurred(_blurred(truth)) + margin - 0.5) + 0.5).clamp(0, 1).minimum(truth.maximum(lungs))
        truth = truth.lerp(redrawn, each(np.ones(count), _RESTYLED))
        logit = (
            logit + each(random.uniform(0, 1, count), _DRIFTING) * drift(10) * (logit + SUREST_LOGIT).clamp(0, 4) / 4
        )

        missed, false = (lesion * each(kinds == kind) for kind in (1, 2))
        faintness = each(random.uniform(0, 0.45, count), 0.5)
        logit = logit.lerp(faintness * (logit + SUREST_LOGIT) - SUREST_LOGIT, missed)
        lungs = lungs * (1 - missed * truth * each(np.ones(count), 0.3))
        truth = truth * (1 - false)

        hu = hu + each(random.uniform(-0.7, 1, count)) * (hu - _blurred(hu))
        hu = (hu + 1000) * each(random.uniform(0.9, 1.1, count)) + each(random.uniform(-1050, -950, count))
        hu = hu + each(random.uniform(0, 25, count), 0.5) * torch.randn_like(hu)
        logit = logit.where((logit < 0) | (lungs > 0.1), -DECIDED_LOGIT)
        state = [hu, logit, (lungs > 0.5).float(), torch.zeros_like(hu), truth]
        return Episode(torch.stack(state, dim=1), each(random.uniform(0, 0.7, count) ** 2))

    def _region(self, on_lesion: bool, random: np.random.Generator) -> Tensor:
        """The planes round a mistake or a lesion, turned and zoomed, and then one that marks that lesion."""
        number = random.choice(len(self._examples), p=self._chances)
        example, planes = self._examples[number], self._planes[number]
        draft = random.integers(len(example.mistakes))
        numbers, in_lesions = example.lesions
        flat = random.choice(in_lesions if on_lesion else example.mistakes[draft])
        marked = self._lesions[number][None] == (int(numbers.flat[flat]) if on_lesion else -1)
        chosen = torch.cat([planes[:3], planes[3 + draft, None], marked])
        angle = random.uniform(0, 2 * np.pi)
        turn = np.array([[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]])
        zoom = np.exp(random.uniform(-0.2, 0.2) + random.uniform(-0.12, 0.12, 3)) * random.choice([-1, 1], 3)
        shape = np.array(numbers.shape)
        # grid_sample wants (column, row, slice), from -1 to 1 across the scan.
        matrix = turn * zoom * _REGION_CELLS * CELL_MM / (shape * example.spacing)[:, None]
        centre = (2 * np.array(np.unravel_index(flat, numbers.shape)) + 1) / shape - 1
        theta = sent(np.column_stack([matrix[::-1, ::-1], centre[::-1]]), planes.device)
        grid = functional.affine_grid(theta[None], [1, 1, *[_REGION_CELLS] * 3], align_corners=False)
        return functional.grid_sample(chosen[None].float(), grid, padding_mode="border", align_corners=False)[0]


class Episode:
    """`state` is (region, plane, slice, row, column): the image, logit, lungs, pins and truth."""

    def __init__(self, state: Tensor, carelessness: Tensor) -> None:
        self._state, self._carelessness = state, carelessness
        self.distances_mm = sent(distances_mm(), state.device)
        self._cubes: list[Tensor] = []
        self._signs = torch.empty(0)

    def click(self, precision: torch.dtype) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The network's input round a click in each region, the logits and the truth there, and the clicks' signs."""
        inner = slice(CENTRE - 3, CENTRE + _CLICKED_CELLS + 3)
        _, logit, _, _, truth = self._state[..., inner, inner, inner].unbind(1)
        mask = (logit > 0).float()
        errors = torch.stack([mask - truth, truth - mask], dim=1).relu()
        # Thick and wide: nearly where the simulated reader clicks, for a small part of the cost.
        scores = errors * _blurred(errors) * _blurred(errors, 7).sqrt()
        scores = scores[..., 3:-3, 3:-3, 3:-3]
        scores = scores * (self._carelessness[..., None] * torch.randn_like(scores)).exp()
        adds, *corners = np.unravel_index(scores.flatten(1).argmax(1).tolist(), scores.shape[1:])
        self._cubes = [
            region[:, k : k + CELLS, j : j + CELLS, i : i + CELLS]
            for region, k, j, i in zip(self._state, *corners, strict=True)
        ]
        self._signs = sent(2 * adds - 1, self._state.device).view(-1, 1, 1, 1)
        hu, logit, lungs, pinned, truth = torch.stack(self._cubes, dim=1)
        channels = input_channels(hu, logit, lungs, pinned, self._signs, self.distances_mm)
        return torch.stack([channel.to(precision) for channel in channels], dim=1), logit, truth, self._signs

    def apply(self, before: Tensor, after: Tensor) -> None:
        """Change and pin what the click would, given the logits before and after it."""
        wanted = (after * self._signs > sent(caution(), after.device)) | (self.distances_mm <= CELL_MM)
        changed = wanted & (before * self._signs < 0)
        for cube, change, sign in zip(self._cubes, changed, self._signs, strict=True):
            cube[1] = cube[1].where(~change, DECIDED_LOGIT * sign)
            cube[3].masked_fill_(change, 1)


def _blurred(values: Tensor, size: int = 3) -> Tensor:
    """The mean over a cube, one axis at a time."""
    for axis in (-3, -2, -1):
        padding = [0, 0] * (-1 - axis) + [size // 2] * 2
        padded = functional.pad(values, padding)
        first, *others = (padded.narrow(axis, start, values.shape[axis]) for start in range(size))
        values = sum(others, first)
    return values / size**3
