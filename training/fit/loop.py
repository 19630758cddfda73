"""The one training loop. It needs only torch, numpy and safetensors."""

import copy
import dataclasses
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from COVIDSegLogic.inference.devices import fast_precision
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.model.card import OUTPUTS
from COVIDSegLogic.model.networks.base import Network
from COVIDSegLogic.support.errors import CancelledError, COVIDSegError

from ..data.prepared import PreparedCase
from ..recipes.recipe import Augmentation, Optimisation, Recipe
from . import processes
from .augmentation import augmented
from .checkpoint import Checkpoint, Position
from .losses import Objective
from .optimisers import optimisers_for
from .sampling import Batch, Sampler

_REPORT_SECONDS = 0.5
_CHECKPOINT_SECONDS = 30
_POLYNOMIAL_POWER = 0.9

type Report = Callable[[float, Position], None]
"""Takes the share done. It may raise CancelledError, which saves the checkpoint."""


class DivergedError(COVIDSegError):
    def __init__(self) -> None:
        super().__init__("Training diverged: the loss is not a number. Lower the recipe's learning_rate.")


class Trainer:
    """Trains `network` in place. Where labels are missing, it is held to what `teacher` says."""

    def __init__(
        self,
        network: Network,
        cases: Sequence[PreparedCase],
        recipe: Recipe,
        device: torch.device,
        teacher: Model | None = None,
        validation: Sequence[PreparedCase] = (),
    ) -> None:
        settings = recipe.optimisation
        self._recipe, self._device, self._teacher = recipe, device, teacher
        own_share = dataclasses.replace(recipe.sampling, batch=math.ceil(recipe.sampling.batch / processes.count()))
        self._sampler = Sampler(cases, dataclasses.replace(recipe, sampling=own_share))
        plain = dataclasses.replace(recipe, augmentation=Augmentation(flip=False))
        self._validation = Sampler(validation, plain) if validation else None
        self.epoch_steps = math.ceil(self._sampler.slice_count / recipe.sampling.batch)
        self._classes = [OUTPUTS.index(name) for name in recipe.classes]
        self._network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._average, self._best = copy.deepcopy(network).eval(), copy.deepcopy(network if validation else nn.Module())
        self._objective = processes.synchronised(Objective(network, recipe, device), device)
        for module in network.modules() if settings.freeze_batch_norm else ():
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                module.eval()
        self._optimisers = optimisers_for(network, settings, device)

    def run(self, checkpoint: Checkpoint, report: Report, minutes: float | None = None) -> Position:
        """Train as long as the recipe says, or for `minutes`, counting what the checkpoint has already done."""
        settings = self._recipe.optimisation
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
                if position.step % (settings.validate_every or self.epoch_steps) == 0 or share >= 1:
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
        return position.step / (self._recipe.optimisation.epochs * self.epoch_steps or self._recipe.optimisation.steps)

    def _step(self, step: int, share: float) -> Tensor:
        settings = self._recipe.optimisation
        # Seeded by the step, so that a resumed run sees what an unbroken one would.
        random = np.random.default_rng([self._recipe.seed, step, processes.rank()])
        batch = augmented(self._draw(self._sampler, random), self._recipe.augmentation, random)
        torch.manual_seed(int(random.integers(2**63)))
        loss: Tensor = self._objective(self._taught(batch))
        self._network.zero_grad()
        loss.backward()
        if settings.max_gradient_norm:
            nn.utils.clip_grad_norm_(self._network.parameters(), settings.max_gradient_norm)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = _learning_rate(settings, share)
            optimiser.step()
        self._update_average(min(settings.averaging, step / (step + 10)))
        return loss.detach()

    def _draw(self, sampler: Sampler, random: np.random.Generator) -> Batch:
        return Batch(*(tensor.to(self._device) for tensor in sampler.batch(random)))

    def _taught(self, batch: Batch) -> Batch:
        """The recipe's classes, with the teacher's answer wherever they have no label."""
        hu, targets, known = batch.hu, batch.targets[:, self._classes], batch.known[:, self._classes]
        if self._teacher is None:
            return Batch(hu, targets, known)
        classes = self._recipe.classes
        taught, wanted = self._teacher.probabilities(hu, fast_precision(self._device)), torch.ones_like(known)
        if "consolidation" in classes:
            wanted[:, classes.index("consolidation")] = targets[:, 0] > 0.25
        if "lung" in classes:
            taught[:, classes.index("lung")].clamp_(min=targets[:, 0])
        return Batch(hu, taught.lerp(targets, known), torch.maximum(known, wanted))

    @torch.no_grad()
    def _validate(self, position: Position) -> None:
        if self._validation is None:
            return
        everything = math.ceil(self._validation.slice_count / self._recipe.sampling.batch)
        # The same patches every time, so that the losses can be compared.
        random, objective = (
            np.random.default_rng(self._recipe.seed),
            Objective(self._average, self._recipe, self._device),
        )
        batches = (
            self._draw(self._validation, random)
            for _ in range(self._recipe.optimisation.validation_batches or everything)
        )
        loss = _finite_mean([objective(self._taught(batch)) for batch in batches])
        position.validation.append((position.step, processes.agreed(loss, self._device)))
        if position.validations_since_best == 0:
            self._best.load_state_dict(self._average.state_dict())

    @torch.no_grad()
    def _update_average(self, decay: float) -> None:
        for average, current in zip(_floats(self._average), _floats(self._network), strict=True):
            average.lerp_(current, 1 - decay)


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
