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
from .augmentation import augmented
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
    """Patches of slices. Where their labels are missing, the network is held to what `teacher` says."""

    memory_format = torch.channels_last

    def __init__(
        self,
        cases: Sequence[PreparedCase],
        recipe: Recipe,
        device: torch.device,
        teacher: Model | None = None,
        validation: Sequence[PreparedCase] = (),
    ) -> None:
        self.device, self.is_validated = device, bool(validation)
        self._recipe, self._teacher = recipe, teacher
        own_share = dataclasses.replace(recipe.sampling, batch=math.ceil(recipe.sampling.batch / processes.count()))
        self._sampler = Sampler(cases, dataclasses.replace(recipe, sampling=own_share))
        plain = dataclasses.replace(recipe, augmentation=Augmentation(flip=False))
        self._validation = Sampler(validation, plain) if validation else None
        self.epoch_steps = math.ceil(self._sampler.slice_count / recipe.sampling.batch)
        self._classes = [OUTPUTS.index(name) for name in recipe.classes]

    def objective(self, network: Network) -> nn.Module:
        return Objective(network, self._recipe, self.device)

    def batch(self, random: np.random.Generator) -> Batch:
        return self._taught(augmented(self._draw(self._sampler, random), self._recipe.augmentation, random))

    def validation_batches(self) -> Iterator[Batch]:
        """The same patches every time, so that the losses can be compared."""
        assert self._validation
        random = np.random.default_rng(self._recipe.seed)
        everything = math.ceil(self._validation.slice_count / self._recipe.sampling.batch)
        for _ in range(self._recipe.optimisation.validation_batches or everything):
            yield self._taught(self._draw(self._validation, random))

    def _draw(self, sampler: Sampler, random: np.random.Generator) -> Batch:
        return Batch(*(tensor.to(self.device) for tensor in sampler.batch(random)))

    def _taught(self, batch: Batch) -> Batch:
        """The recipe's classes, with the teacher's answer wherever they have no label."""
        hu, targets, known = batch.hu, batch.targets[:, self._classes], batch.known[:, self._classes]
        if self._teacher is None:
            return Batch(hu, targets, known)
        classes = self._recipe.classes
        taught, wanted = self._teacher.probabilities(hu, fast_precision(self.device)), torch.ones_like(known)
        if "consolidation" in classes:
            wanted[:, classes.index("consolidation")] = targets[:, 0] > 0.25
        if "lung" in classes:
            taught[:, classes.index("lung")].clamp_(min=targets[:, 0])
        return Batch(hu, taught.lerp(targets, known), torch.maximum(known, wanted))
