"""A small 3D UNet that says how a click should move the lesion's logits round it.

Slicer has no torch. The network is therefore written over a `Layer`, which numpy provides here and torch in training.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..locations import RESOURCES
from ..volume import Array

SHIPPED = RESOURCES / "Clicks" / "weights.safetensors"
CELLS = 48
CELL_MM = 2.0
CENTRE = CELLS // 2
"""The network sees a cube of cells, whose first axis runs across the axial slices. The click is in this one."""
HU_RANGE = (-1024, 250)
DECIDED_LOGIT = 4.0
"""Stands in for the draft's where a person, or the edge of the lung, has decided."""
NORM_EPSILON = 1e-5
_WIDTHS = (32, 48, 64, 64)
_SHIFT_UNIT = 3

Kind = Literal["first", "halve", "keep", "double"]
Layer = Callable[[str, Kind, Any, int], Any]
"""Normalisation, a ReLU and the named convolution, with so many outputs. "first" is a bare halving convolution."""


@functools.cache
def distances_mm() -> Array:
    """From the click to each cell."""
    offsets = np.indices((CELLS,) * 3, np.float32) - CENTRE
    return np.asarray(np.linalg.norm(offsets, axis=0) * CELL_MM)


def caution() -> Array:
    """Taken off each cell's shift, so that a change needs more evidence far from the click, and ends in the cube."""
    return np.asarray(distances_mm() / 60 + (distances_mm() - 42).clip(0))


def input_channels(hu: Any, logit: Any, lungs: Any, pinned: Any, sign: Any, distance_mm: Any) -> list[Any]:
    """`logit` is above 0 in the mask. `lungs` and `pinned` are 0 or 1, and `sign` is 1 to add or -1 to remove."""

    def at_click(values: Any) -> Any:
        near = slice(CENTRE - 1, CENTRE + 2)
        return values[..., near, near, near].mean((-3, -2, -1), keepdims=True)

    side = sign * logit.clip(-1, 1)
    return [
        (hu + 500) / 400,
        (hu.clip(-1000, -500) + 750) / 150,
        abs(hu - at_click(hu)).clip(0, 300) / 100 - 1.5,
        logit / 3 + 1,
        side,
        (sign * (logit - at_click(logit))).clip(-3, 3) / 2,
        lungs - 0.5,
        2 * pinned * side,
        0 * hu + 4 / (1 + (distance_mm / 4) ** 2),
        0 * hu + (2 - distance_mm / 22),
        0 * hu + sign,
    ]


def logit_shifts(features: Any, layer: Layer) -> Any:
    """Towards what the click asks for."""

    def block(name: str, level: int, features: Any) -> Any:
        width = _WIDTHS[level]
        # The finest level costs most, so it has one convolution.
        hidden = layer(f"{name}-{level}-inner", "keep", features, width) if level else features
        return features + layer(f"{name}-{level}", "keep", hidden, width)

    skips = []
    for level, width in enumerate(_WIDTHS):
        features = block("down", level, layer(f"halve-{level}", "halve" if level else "first", features, width))
        skips.append(features)
    for level, width in reversed(list(enumerate(_WIDTHS[:-1]))):
        features = block("up", level, skips[level] + layer(f"double-{level}", "double", features, width))
    return _SHIFT_UNIT * layer("head", "double", features, 1)


class ClickNetwork:
    """Runs torch's weights on (slice, row, column, channel) arrays."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self._weights = {name: values.astype(np.float32) for name, values in weights.items()}

    def shifts(self, channels: list[Array]) -> Array:
        return np.asarray(logit_shifts(np.stack(channels, axis=-1, dtype=np.float32), self._layer)[..., 0])

    def _layer(self, name: str, kind: Kind, features: Array, outputs: int) -> Array:
        kernel, size = self._weights[f"{name}.weight"], len(features)
        features = features if kind == "first" else self._activated(name, features)
        if kind == "keep":
            result = _convolved(features, kernel)
        elif kind == "double":
            eighths = np.tensordot(features, np.moveaxis(kernel, 1, -1), 1)
            result, size = eighths.transpose(0, 3, 1, 4, 2, 5, 6), 2 * size
        else:
            size //= 2
            eighths = features.reshape(size, 2, size, 2, size, 2, -1)
            result = np.tensordot(eighths, kernel, ((1, 3, 5, 6), (2, 3, 4, 1)))
        return np.asarray(result.reshape(size, size, size, outputs) + self._weights[f"{name}.bias"])

    def _activated(self, name: str, features: Array) -> Array:
        scale = self._weights[f"{name}-norm.weight"] / np.sqrt(features.var() + NORM_EPSILON)
        result = features * scale
        result += self._weights[f"{name}-norm.bias"] - features.mean() * scale
        return np.asarray(np.maximum(result, 0, out=result))


def _convolved(cube: Array, kernel: Array) -> Array:
    """One matrix product gives each slice's part in itself and in its two neighbours."""
    windows = sliding_window_view(np.pad(cube, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    matrix = kernel.transpose(3, 4, 1, 2, 0).reshape(-1, 3 * len(kernel))
    parts = (np.moveaxis(windows, 3, -1).reshape(-1, len(matrix)) @ matrix).reshape(len(cube), -1, 3, len(kernel))
    result = parts[:, :, 1].copy()
    result[1:] += parts[:-1, :, 0]
    result[:-1] += parts[1:, :, 2]
    return np.asarray(result)


@functools.cache
def load_click_network(path: Path = SHIPPED) -> ClickNetwork:
    # Here, so that the panel opens before this is installed.
    import safetensors.numpy

    return ClickNetwork(safetensors.numpy.load(path.read_bytes()))
