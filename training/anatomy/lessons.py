"""What the loop teaches the anatomy network and the lobe network."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.model.networks.anatomy import LOBE_FIELD_VOXELS, VOXEL_MM, anatomy_input

from ..fit.losses import mixed_precision, segmentation_loss
from ..fit.sampling import Batch
from .chests import TrainingChest
from .random_space import RandomSpace, looked_up, soft_step, thickened
from .simulation import SimulatedScan, SourceChest

SHAPE_STEP_MM = 4.0
"""Of the lobes that the lobe network learns from."""
# Slabs, tight and wide fields of view, and the whole chest with its surroundings.
_VIEWS = ((14, 80, 88), (24, 88, 96), (36, 72, 88), (48, 48, 64), (56, 64, 80), (64, 56, 72), (80, 88, 96))


class VolumeObjective(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        inputs, targets, known = batch
        with mixed_precision(inputs.device):
            logits = self.network(inputs.contiguous(memory_format=torch.channels_last_3d))
        logits, targets, known = (values.float().contiguous().flatten(2, 3) for values in (logits, targets, known))
        return segmentation_loss(logits, targets, known, dice_weight=0.5).sum()


class VolumeLesson:
    memory_format = torch.channels_last_3d
    is_validated = False
    epoch_steps = 1

    def __init__(self, device: torch.device) -> None:
        self.device = device
        # A CPU gets further with more steps on fewer volumes.
        self._batch_size = 6 if device.type == "cuda" else 2

    def objective(self, network: nn.Module) -> nn.Module:
        return VolumeObjective(network)

    def validation_batches(self) -> Iterator[Batch]:
        return iter(())


class AnatomyLesson(VolumeLesson):
    def __init__(self, chests: Sequence[TrainingChest], device: torch.device) -> None:
        super().__init__(device)
        self._sources = [SourceChest(chest, device) for chest in chests]

    def batch(self, random: np.random.Generator) -> Batch:
        shape = _VIEWS[random.integers(len(_VIEWS))]
        chosen = random.integers(len(self._sources), size=self._batch_size)
        scans = (SimulatedScan(self._sources[index], RandomSpace(shape, random, self.device)) for index in chosen)
        hu, shares = map(torch.stack, zip(*(scan.altered() for scan in scans), strict=True))
        return Batch(anatomy_input(hu[:, None]), shares, torch.ones_like(shares))


class LobeLesson(VolumeLesson):
    def __init__(self, shapes: Sequence[Array], device: torch.device) -> None:
        """Each shape is each voxel's share of the five lobes, from 0 to 255, cropped to the lungs."""
        super().__init__(device)
        self._shapes = [torch.from_numpy(shape).to(device) for shape in shapes]

    def batch(self, random: np.random.Generator) -> Batch:
        chosen = random.integers(len(self._shapes), size=self._batch_size)
        examples = (
            self._example(self._shapes[index], RandomSpace(LOBE_FIELD_VOXELS, random, self.device)) for index in chosen
        )
        return Batch(*map(torch.stack, zip(*examples, strict=True)))

    def _example(self, shape: Tensor, space: RandomSpace) -> tuple[Tensor, Tensor, Tensor]:
        random = space.random
        zoom = np.exp(random.uniform(-0.12, 0.1) + random.normal(0, 0.05, 3))
        places = space.places_mm(random.normal(0, 8, 3), zoom, random.normal(0, 8), space.between(0, 4))
        lobes = looked_up(shape, SHAPE_STEP_MM, places) / 255
        if space.happens(0.15):
            lobes *= soft_step(space.between(50, 130) + int(random.choice([-1, 1])) * space.axes_mm[0], VOXEL_MM)
        if space.happens(0.08):
            lobes[slice(2) if space.happens(0.5) else slice(2, 5)] = 0
        left_upper, left_lower, right_upper, right_middle, right_lower = lobes
        left, right_front = left_upper + left_lower, right_upper + right_middle
        known = torch.stack([left, right_front + right_lower, right_front])
        targets = torch.stack([left_lower, right_lower, right_middle]) / known.clamp(min=1e-3)
        # Our lungs are drawn otherwise than these, and on thick slices too.
        lungs = thickened(known[:2], space.between(4.5, 9)) if space.happens(0.3) else known[:2]
        edge = 0.5 + space.between(-0.12, 0.12) + space.between(0, 0.15) * space.field(space.between(10, 40))
        return soft_step(lungs - edge.clamp(0.3, 0.7), space.between(0.4, 0.6)), targets.clamp(0, 1), known
