"""A small network that says which voxels near a click share its mistake. It runs on numpy, inside Slicer."""

import functools
from pathlib import Path

import numpy as np

from ..imaging.boxes import Array
from ..support.locations import RESOURCES

SHIPPED = RESOURCES / "Clicks" / "weights.safetensors"


class ClickNetwork:
    """Two perceptrons, `add` and `remove`, with ReLU between their layers."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights

    def logits(self, features: Array, adds: bool) -> Array:
        prefix = "add" if adds else "remove"
        layers = sorted({name.rsplit(".", 1)[0] for name in self.weights if name.startswith(prefix)})
        for layer in layers:
            features = features @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]
            if layer != layers[-1]:
                np.maximum(features, 0, out=features)
        return features[:, 0]


@functools.cache
def load_click_network(path: Path = SHIPPED) -> ClickNetwork:
    # Here, so that the panel opens before this is installed.
    import safetensors.numpy

    return ClickNetwork(safetensors.numpy.load(path.read_bytes()))
