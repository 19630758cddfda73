"""From examples to the click network's weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from COVIDSegLogic.editing.click_network import NORM_EPSILON, Kind, logit_shifts
from COVIDSegLogic.inference.devices import fast_precision

from ..optimisers import optimisers_for, take_step
from ..recipe import Optimisation
from .episodes import Regions
from .examples import Example

STEPS = 4000
_SETTINGS = Optimisation(optimiser="muon", learning_rate=4e-3, weight_decay=0.1)
_BATCH = 6
_CLICKS_PER_REGION = 3
_FOCUS_MM = 30
_UNCHANGEABLE_WEIGHT = 0.3
_SMOOTHING_CELLS = 100
_CUBE = (1, 2, 3)


class TrainableClickNetwork(nn.ModuleDict):
    """Makes each layer when the first cube reaches it."""

    def forward(self, cubes: Tensor) -> Tensor:
        shifts: Tensor = logit_shifts(cubes.contiguous(memory_format=torch.channels_last_3d), self._layer)
        return shifts[:, 0]

    def _layer(self, name: str, kind: Kind, features: Tensor, outputs: int) -> Tensor:
        if name not in self:
            convolution = nn.ConvTranspose3d if kind == "double" else nn.Conv3d
            size, stride, padding = (3, 1, 1) if kind == "keep" else (2, 2, 0)
            self[name] = convolution(features.shape[1], outputs, size, stride, padding)
            if kind != "first":
                self[f"{name}-norm"] = nn.GroupNorm(1, features.shape[1], NORM_EPSILON)
            # An untrained network then leaves the draft as it is.
            for weights in self[name].parameters() if name == "head" else ():
                nn.init.zeros_(weights)
        result: Tensor = self[name](features if kind == "first" else self[f"{name}-norm"](features).relu_())
        return result


def fit(examples: Sequence[Example], device: torch.device, steps: int = STEPS) -> dict[str, Tensor]:
    random, regions = np.random.default_rng(0), Regions(examples, device)
    torch.manual_seed(0)
    network, precision = TrainableClickNetwork(), fast_precision(device, training=True)
    network(regions.draw(1, random).click(torch.float32)[0].cpu())
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimisers = optimisers_for(network, _SETTINGS, device)
    for step in range(steps):
        if step % _CLICKS_PER_REGION == 0:
            episode = regions.draw(_BATCH, random)
        cubes, before, truth, signs = episode.click(precision)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            after = before + signs * network(cubes)
        weights = (-episode.distances_mm / _FOCUS_MM).exp() * torch.where(before * signs < 0, 1, _UNCHANGEABLE_WEIGHT)
        losses = functional.binary_cross_entropy_with_logits(after, truth, weights, reduction="none").sum(_CUBE)
        # A voxel counts for more of the volume where there is little lesion.
        sizes = (weights * truth.maximum(before > 0)).sum(_CUBE) + _SMOOTHING_CELLS
        take_step(network, (losses / sizes.sqrt()).mean(), optimisers, _SETTINGS, step / steps)
        episode.apply(before, after.detach())
    return {name: weights.half() for name, weights in network.state_dict().items()}
