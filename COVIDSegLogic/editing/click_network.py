"""A small 3D U-Net that says which cells near a click or in a loop share its mistake.

Its layers are written for numpy's arrays and torch's alike: torch trains it, and numpy runs it inside Slicer.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..imaging.boxes import Array
from ..support.locations import RESOURCES

SHIPPED = RESOURCES / "Clicks" / "weights.safetensors"


def logits_of(features: Any, layer: Callable[[str, Any], Any]) -> Any:
    """For a batch of cubes, with their channels last. `layer` applies the weights of that name."""

    def rectified(name: str, values: Any) -> Any:
        return layer(name, values.clip(min=0))

    def refined(name: str, values: Any) -> Any:
        return values + rectified(name, values)

    fine = refined("enc1", layer("down1", _halved(features)))
    middle = refined("enc2", rectified("down2", _halved(fine)))
    coarse = refined("dec3", refined("enc3", rectified("down3", _halved(middle))))
    middle = refined("dec2", middle + _doubled(rectified("up3", coarse)))
    fine = refined("dec1", fine + _doubled(rectified("up2", middle)))
    return rectified("out", _doubled(rectified("up1", fine)) + layer("skip", features))[..., 0]


def _halved(cubes: Any) -> Any:
    """Each eight cells become one, with all their channels."""
    batch, half, channels = len(cubes), cubes.shape[1] // 2, cubes.shape[-1]
    grouped = cubes.reshape(batch, half, 2, half, 2, half, 2 * channels).swapaxes(2, 3).swapaxes(3, 5)
    return grouped.reshape(batch, half, half, half, 8 * channels)


def _doubled(cubes: Any) -> Any:
    batch, side, channels = len(cubes), cubes.shape[1], cubes.shape[-1] // 8
    parted = cubes.reshape(batch, side, side, side, 2, 2, 2 * channels).swapaxes(3, 5).swapaxes(2, 3)
    return parted.reshape(batch, 2 * side, 2 * side, 2 * side, channels)


class ClickNetwork:
    def __init__(self, weights: dict[str, Array]) -> None:
        """As torch's Linear and Conv3d hold them."""
        self._weights = {
            name: np.ascontiguousarray(np.moveaxis(array, 1, -1) if array.ndim > 1 else array, np.float32)
            for name, array in weights.items()
        }

    def logits(self, features: Array) -> Array:
        return np.asarray(logits_of(features[None], self._layer)[0])

    def _layer(self, name: str, cubes: Array) -> Array:
        weight, shape = self._weights[f"{name}.weight"], cubes.shape[:-1]
        if weight.ndim > 2:
            padded = np.pad(cubes, [(0, 0), (1, 1), (1, 1), (1, 1), (0, 0)])
            cubes = np.moveaxis(sliding_window_view(padded, (3, 3, 3), (1, 2, 3)), 4, -1)
        matrix = weight.reshape(len(weight), -1).T
        return np.asarray(cubes.reshape(-1, len(matrix)) @ matrix + self._weights[f"{name}.bias"]).reshape(*shape, -1)


@functools.cache
def load_click_network(path: Path = SHIPPED) -> ClickNetwork:
    # Here, so that the panel opens before this is installed.
    import safetensors.numpy

    return ClickNetwork(safetensors.numpy.load(path.read_bytes()))
