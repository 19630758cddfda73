"""The loss, over the pixels that have a label."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from COVIDSegLogic.inference.devices import fast_precision
from COVIDSegLogic.inference.preprocessing import normalised
from COVIDSegLogic.model.networks.base import Network, enlarged

from ..recipes.recipe import Recipe
from .sampling import Batch

_CLASS_WEIGHTS = {"lesion": 1.0, "lung": 0.5, "consolidation": 0.3}
_ALL_BUT_CLASS = (0, 2, 3)
_PLANE = (2, 3)
_SMOOTHING_PIXELS = 100
_PATCH_SMOOTHING_PIXELS = 10


def segmentation_loss(
    logits: Tensor, targets: Tensor, known: Tensor, dice_weight: float, squared: bool = True, by_patch: bool = False
) -> Tensor:
    """For each class, binary cross-entropy plus Dice loss, which is of the whole batch or a mean over its patches."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, weight=known, reduction="none")
    losses = entropy.sum(_ALL_BUT_CLASS) / (known.sum(_ALL_BUT_CLASS) + _SMOOTHING_PIXELS)
    if dice_weight:
        predicted = logits.sigmoid()
        # With squares below, the loss is least at the true probability, so outputs stay calibrated.
        sizes = predicted.square() + targets.square() if squared else predicted + targets
        axes, smoothing = (_PLANE, _PATCH_SMOOTHING_PIXELS) if by_patch else (_ALL_BUT_CLASS, _SMOOTHING_PIXELS)
        total = (sizes * known).sum(axes, keepdim=True)
        error = total - 2 * (predicted * targets * known).sum(axes, keepdim=True)
        losses = losses + (dice_weight * error / (total + smoothing)).mean(_ALL_BUT_CLASS)
    return losses


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    precision = fast_precision(device, training=True)
    # Not `enabled=False`: torch 2.4 refuses even that on MPS.
    return nullcontext() if precision == torch.float32 else torch.autocast(device.type, precision)


class Objective(nn.Module):
    """From a batch to the number to minimise."""

    def __init__(self, network: Network, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.network = network
        self._recipe = recipe
        self._class_weights = torch.tensor([_CLASS_WEIGHTS[name] for name in recipe.classes], device=device)

    def forward(self, batch: Batch) -> Tensor:
        settings = self._recipe.optimisation
        slices = normalised(batch.hu, self._recipe.preprocessing).contiguous(memory_format=torch.channels_last)
        with mixed_precision(slices.device):
            logits, coarse = self.network.heads(slices)

        def loss(values: Tensor) -> Tensor:
            values = values.to(torch.float32, memory_format=torch.contiguous_format)
            by_class = segmentation_loss(
                values, batch.targets, batch.known, settings.dice_weight, settings.squared_dice, settings.dice_by_patch
            )
            return by_class @ self._class_weights

        return (
            loss(logits) if coarse is None else loss(logits) + settings.coarse_weight * loss(enlarged(coarse, slices))
        )
