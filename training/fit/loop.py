"""The one training loop. It needs only torch, numpy and safetensors."""

import copy
import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import swa_utils

from COVIDSegLogic.support.errors import CancelledError, COVIDSegError

from ..recipes.recipe import Optimisation
from . import processes
from .checkpoint import Checkpoint, Position
from .lessons import Lesson
from .optimisers import optimisers_for

_REPORT_SECONDS = 0.5
_CHECKPOINT_SECONDS = 30
_POLYNOMIAL_POWER = 0.9

type Report = Callable[[float, Position], None]
"""Takes the share done. It may raise CancelledError, which saves the checkpoint."""


class DivergedError(COVIDSegError):
    def __init__(self) -> None:
        super().__init__("Training diverged: the loss is not a number. Lower the recipe's learning_rate.")


class Trainer:
    """Trains `network` in place."""

    def __init__(self, network: nn.Module, lesson: Lesson, settings: Optimisation, seed: int) -> None:
        self._lesson, self._settings, self._seed = lesson, settings, seed
        self._device = device = lesson.device
        self._network = network.to(device, memory_format=lesson.memory_format).train()  # type: ignore[call-overload]
        self._average = copy.deepcopy(network).eval()
        self._best = copy.deepcopy(network) if lesson.is_validated else nn.Module()
        self._objective = processes.synchronised(lesson.objective(network), device)
        for module in network.modules() if settings.freeze_batch_norm else ():
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                module.eval()
        self._optimisers = optimisers_for(network, settings, device)

    def run(self, checkpoint: Checkpoint, report: Report, minutes: float | None = None) -> Position:
        """Train as long as the settings say, or for `minutes`, counting what the checkpoint has already done."""
        settings = self._settings
        networks = nn.ModuleList([self._network, self._average, self._best])
        position = checkpoint.restore(networks, self._optimisers)
        saved = reported = time.monotonic()
        started = saved - position.seconds
        recent: list[Tensor] = []

        def save() -> None:
            if processes.rank() == 0:
                checkpoint.save(networks, self._optimisers, position)

        share = self._share(position, minutes)
        try:
            while share < 1 and not 0 < settings.patience <= position.validations_since_best:
                recent.append(self._step(position.step, share))
                now = time.monotonic()
                position.step += 1
                position.seconds = now - started
                share = self._share(position, minutes)
                if position.step % (settings.validate_every or self._lesson.epoch_steps) == 0 or share >= 1:
                    self._validate(position)
                if now - reported > _REPORT_SECONDS or share >= 1:
                    position.losses.append((position.step, _finite_mean(recent)))
                    recent, reported = [], now
                    report(min(share, 1), position)
                if now - saved > _CHECKPOINT_SECONDS:
                    save()
                    saved = now
        except (CancelledError, KeyboardInterrupt):
            save()
            raise
        save()
        self._network.load_state_dict((self._best if position.validation else self._average).state_dict())
        self._network.cpu().eval()
        return position

    def _share(self, position: Position, minutes: float | None) -> float:
        if minutes:
            return processes.agreed(position.seconds / (60 * minutes), self._device)
        return position.step / (self._settings.epochs * self._lesson.epoch_steps or self._settings.steps)

    def _step(self, step: int, share: float) -> Tensor:
        settings = self._settings
        # Seeded by the step, so that a resumed run sees what an unbroken one would.
        random = np.random.default_rng([self._seed, step, processes.rank()])
        batch = self._lesson.batch(random)
        torch.manual_seed(int(random.integers(2**63)))
        loss: Tensor = self._objective(batch)
        self._network.zero_grad()
        loss.backward()
        if settings.max_gradient_norm:
            nn.utils.clip_grad_norm_(self._network.parameters(), settings.max_gradient_norm)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = _learning_rate(settings, share)
            optimiser.step()
        self._update_average(min(settings.averaging, step / (step + 10)))
        return loss.detach()

    @torch.no_grad()
    def _validate(self, position: Position) -> None:
        if not self._lesson.is_validated:
            return
        objective = self._lesson.objective(self._average)
        loss = _finite_mean([objective(batch) for batch in self._lesson.validation_batches()])
        position.validation.append((position.step, processes.agreed(loss, self._device)))
        if position.validations_since_best == 0:
            self._best.load_state_dict(self._average.state_dict())

    @torch.no_grad()
    def _update_average(self, decay: float) -> None:
        swa_utils.get_ema_multi_avg_fn(decay)(_floats(self._average), _floats(self._network), None)


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]


def _learning_rate(settings: Optimisation, share: float) -> float:
    rise = min(1.0, 0.01 + share / settings.warmup) if settings.warmup else 1.0
    fall = {
        "cosine": (1 + math.cos(math.pi * share)) / 2,
        "polynomial": (1 - share) ** _POLYNOMIAL_POWER,
        "constant": 1,
    }
    return float(settings.learning_rate * rise * fall[settings.schedule])


def _finite_mean(losses: list[Tensor]) -> float:
    mean = float(torch.stack(losses).mean())
    if not math.isfinite(mean):
        raise DivergedError
    return mean
