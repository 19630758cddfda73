"""The loss, over the pixels that have a label."""

from torch import Tensor
from torch.nn import functional

_ALL_BUT_CLASS = (0, 2, 3)
_SMOOTHING_PIXELS = 100


def segmentation_loss(logits: Tensor, targets: Tensor, known: Tensor, dice_weight: float) -> Tensor:
    """For each class, binary cross-entropy plus Dice loss over the whole batch."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, weight=known, reduction="none")
    losses = entropy.sum(_ALL_BUT_CLASS) / (known.sum(_ALL_BUT_CLASS) + _SMOOTHING_PIXELS)
    if dice_weight:
        predicted = logits.sigmoid()
        # With squares below, the loss is least at the true probability, so outputs stay calibrated.
        error = ((predicted - targets).square() * known).sum(_ALL_BUT_CLASS)
        total = ((predicted.square() + targets.square()) * known).sum(_ALL_BUT_CLASS)
        losses = losses + dice_weight * error / (total + _SMOOTHING_PIXELS)
    return losses
