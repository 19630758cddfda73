"""The one training loop. It needs only torch, numpy and safetensors."""

import copy
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from COVIDSegLogic.card import OUTPUTS
from COVIDSegLogic.errors import CancelledError, COVIDSegError
from COVIDSegLogic.inference.devices import fast_precision
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.inference.preprocessing import normalised

from .augmentation import augmented
from .checkpoint import Checkpoint, Position
from .losses import segmentation_loss
from .prepared import PreparedCase
from .recipe import Optimisation, Recipe
from .sampling import Batch, Sampler

_CLASS_WEIGHTS = {"lesion": 1.0, "lung": 0.5, "consolidation": 0.2}
_REPORT_SECONDS = 0.5
_CHECKPOINT_SECONDS = 30
_MAX_GRADIENT_NORM = 1.0

Report = Callable[[float, Position], None]
"""Takes the share done. It may raise CancelledError, which saves the checkpoint."""


class Trainer:
    """Trains `network` in place. Where labels are missing, it is held to what `teacher` says."""

    def __init__(
        self,
        network: nn.Module,
        cases: Sequence[PreparedCase],
        recipe: Recipe,
        device: torch.device,
        teacher: Model | None = None,
    ) -> None:
        self._recipe = recipe
        self._device = device
        self._teacher = teacher
        self._sampler = Sampler(cases, recipe)
        self._precision = fast_precision(device, training=True)
        self._classes = [OUTPUTS.index(name) for name in recipe.classes]
        self._class_weights = torch.tensor([_CLASS_WEIGHTS[name] for name in recipe.classes], device=device)
        self._network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        if recipe.optimisation.freeze_batch_norm:
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        self._average = copy.deepcopy(self._network)
        self._optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=recipe.optimisation.weight_decay, fused=device.type != "mps"
        )

    def run(self, checkpoint: Checkpoint, report: Report, minutes: float | None = None) -> Position:
        """Train for the recipe's steps, or for `minutes`, counting what the checkpoint has already done."""
        networks = nn.ModuleList([self._network, self._average])
        position = checkpoint.restore(networks, self._optimiser)
        saved = reported = time.monotonic()
        started = saved - position.seconds
        recent: list[Tensor] = []

        def share() -> float:
            return position.seconds / (60 * minutes) if minutes else position.step / self._recipe.optimisation.steps

        try:
            while share() < 1:
                recent.append(self._step(position.step, share()))
                now = time.monotonic()
                position.step += 1
                position.seconds = now - started
                if now - reported > _REPORT_SECONDS or share() >= 1:
                    position.losses.append((position.step, _finite_mean(recent)))
                    recent, reported = [], now
                    report(min(share(), 1), position)
                if now - saved > _CHECKPOINT_SECONDS:
                    checkpoint.save(networks, self._optimiser, position)
                    saved = now
        except (CancelledError, KeyboardInterrupt):
            checkpoint.save(networks, self._optimiser, position)
            raise
        checkpoint.save(networks, self._optimiser, position)
        self._network.load_state_dict(self._average.state_dict())
        self._network.cpu().eval()
        return position

    def _step(self, step: int, share: float) -> Tensor:
        settings = self._recipe.optimisation
        hu, targets, known = self._batch(step)
        slices = normalised(hu, self._recipe.preprocessing).contiguous(memory_format=torch.channels_last)
        with torch.autocast(self._device.type, self._precision, enabled=self._precision != torch.float32):
            logits = self._network(slices)
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        loss = segmentation_loss(logits, targets, known, settings.dice_weight) @ self._class_weights
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        self._optimiser.param_groups[0]["lr"] = _learning_rate(settings, share)
        self._optimiser.step()
        self._update_average(min(settings.averaging, step / (step + 10)))
        return loss.detach()

    def _batch(self, step: int) -> Batch:
        # Seeded by the step, so that a resumed run sees what an unbroken one would.
        random = np.random.default_rng([self._recipe.seed, step])
        batch = Batch(*(tensor.to(self._device) for tensor in self._sampler.batch(random)))
        hu, targets, known = augmented(batch, self._recipe.augmentation, random)
        targets, known = targets[:, self._classes], known[:, self._classes]
        if self._teacher is not None:
            taught = self._teacher.probabilities(hu, fast_precision(self._device))
            wanted = torch.ones_like(known)
            if "consolidation" in self._recipe.classes:
                wanted[:, self._recipe.classes.index("consolidation")] = targets[:, 0] > 0.25
            if "lung" in self._recipe.classes:
                lung = taught[:, self._recipe.classes.index("lung")]
                lung.copy_(torch.maximum(lung, targets[:, 0]))
            targets, known = taught.lerp(targets, known), torch.maximum(known, wanted)
        return Batch(hu, targets, known)

    @torch.no_grad()
    def _update_average(self, decay: float) -> None:
        for average, current in zip(_floats(self._average), _floats(self._network), strict=True):
            average.lerp_(current, 1 - decay)


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]


def _learning_rate(settings: Optimisation, share: float) -> float:
    rise = min(1.0, 0.01 + share / settings.warmup) if settings.warmup else 1.0
    return settings.learning_rate * rise * (1 + math.cos(math.pi * share)) / 2


def _finite_mean(losses: list[Tensor]) -> float:
    mean = float(torch.stack(losses).mean())
    if not math.isfinite(mean):
        raise COVIDSegError("Training diverged: the loss is not a number. Lower the recipe's learning_rate.")
    return mean
