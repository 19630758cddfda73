"""What the loop is given to teach: batches, and the loss on them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from COVIDSegLogic.inference.devices import fast_precision
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.model.card import OUTPUTS
from COVIDSegLogic.model.networks.base import Network

from ..data.prepared import PreparedCase
from ..recipes.recipe import Augmentation, Recipe
from . import processes
from .augmentation import from_other_scanner, with_other_disease
from .losses import Objective
from .sampling import Batch, Sampler


class Lesson(Protocol):
    device: torch.device
    memory_format: torch.memory_format
    epoch_steps: int
    is_validated: bool

    def objective(self, network: Any) -> nn.Module:
        """A module from a batch to the number to minimise."""

    def batch(self, random: np.random.Generator) -> Batch: ...

    def validation_batches(self) -> Iterator[Batch]: ...


class SliceLesson:
    """Patches of slices. Where their labels are missing, the network is held to what the `teachers` say."""

    memory_format = torch.channels_last

    def __init__(
        self,
        cases: Sequence[PreparedCase],
        recipe: Recipe,
        device: torch.device,
        teachers: Sequence[Model] = (),
        validation: Sequence[PreparedCase] = (),
    ) -> None:
        self.device, self.is_validated = device, bool(validation)
        self._recipe, self._teachers = recipe, teachers
        own_share = dataclasses.replace(recipe.sampling, batch=math.ceil(recipe.sampling.batch / processes.count()))
        self._sampler = Sampler(cases, dataclasses.replace(recipe, sampling=own_share))
        plain = dataclasses.replace(recipe, augmentation=Augmentation(flip=False))
        self._validation = Sampler(validation, plain) if validation else None
        self.epoch_steps = math.ceil(self._sampler.slice_count / recipe.sampling.batch)
        self._classes = [OUTPUTS.index(name) for name in recipe.classes]

    def objective(self, network: Network) -> nn.Module:
        return Objective(network, self._recipe, self.device)

    def batch(self, random: np.random.Generator) -> Batch:
        settings = self._recipe.augmentation
        batch = with_other_disease(self._draw(self._sampler, random), settings, random)
        # The teacher sees the scan as it is, so that the answer to learn does not change with the dose or kernel.
        return from_other_scanner(self._taught(batch, random), settings, random)

    def validation_batches(self) -> Iterator[Batch]:
        """The same patches every time, so that the losses can be compared."""
        assert self._validation
        random = np.random.default_rng(self._recipe.seed)
        everything = math.ceil(self._validation.slice_count / self._recipe.sampling.batch)
        for _ in range(self._recipe.optimisation.validation_batches or everything):
            yield self._taught(self._draw(self._validation, random), random)

    def _draw(self, sampler: Sampler, random: np.random.Generator) -> Batch:
        return Batch(*(tensor.to(self.device) for tensor in sampler.batch(random)))

    def _taught(self, batch: Batch, random: np.random.Generator) -> Batch:
        """The recipe's classes, with a teacher's answer wherever they have no label."""
        hu, targets, known = batch.hu, batch.targets[:, self._classes], batch.known[:, self._classes]
        if not self._teachers:
            return Batch(hu, targets, known)
        classes, distillation = self._recipe.classes, self._recipe.distillation
        # Over many steps, one teacher at a time teaches the mean of them all.
        teacher = self._teachers[int(random.integers(len(self._teachers)))]
        taught, wanted = teacher.probabilities(hu, fast_precision(self.device)), torch.ones_like(known)
        if "lung" in classes:
            taught[:, classes.index("lung")].clamp_(min=targets[:, 0])
        taught = taught.lerp(targets, known * (1 - distillation.weight if distillation.teachers else 1))
        if "consolidation" in classes:
            wanted[:, classes.index("consolidation")] = taught[:, 0] > 0.25
        return Batch(hu, taught, torch.maximum(known, wanted))
