"""The networks by name. A model's card can ask for these and nothing else, so loading one runs no foreign code."""

from collections.abc import Callable
from functools import partial

from ..errors import COVIDSegError
from .unet import UNet

_ALL_LEVELS = range(4)

ARCHITECTURES: dict[str, Callable[[int, int], UNet]] = {
    "fast-attention-unet": partial(UNet, widths=(32, 48, 64, 96, 128), gated=_ALL_LEVELS, batch_norm=True, slim=True),
    "unet": UNet,
    "attention-unet": partial(UNet, gated=_ALL_LEVELS),
    "r2-unet": partial(UNet, recurrent=_ALL_LEVELS),
    "r2-attention-unet": partial(UNet, gated=_ALL_LEVELS, recurrent=_ALL_LEVELS),
}


def build_network(architecture: str, inputs: int = 1, outputs: int = 1) -> UNet:
    if architecture not in ARCHITECTURES:
        raise COVIDSegError(f"There is no architecture {architecture!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[architecture](inputs, outputs)


def parameter_counts() -> dict[str, int]:
    """The trainable parameters of each network with one input and one class."""
    return {name: sum(weights.numel() for weights in build_network(name).parameters()) for name in ARCHITECTURES}
