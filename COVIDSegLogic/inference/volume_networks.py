"""The two 3D networks with their weights, ready to run."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from ..imaging.boxes import Array
from ..model.anatomy_card import ANATOMY_FOLDER, ANATOMY_WEIGHTS, LOBE_WEIGHTS, read_anatomy_card
from ..model.catalogue import read_weights
from ..model.networks.anatomy import LOBE_FIELD_VOXELS, anatomy_input, anatomy_network, lobe_network
from .devices import CPU


class VolumeNetworks:
    def __init__(self, folder: Path = ANATOMY_FOLDER) -> None:
        self.card = read_anatomy_card(folder)
        self._networks = {ANATOMY_WEIGHTS: anatomy_network(), LOBE_WEIGHTS: lobe_network()}
        for name, network in self._networks.items():
            network.load_state_dict(safetensors.torch.load(read_weights(folder / name, self.card.weights_sha256[name])))

    def anatomy(self, hu: Tensor) -> Array:
        """The probabilities of left lung, right lung and airway."""
        return self._run(ANATOMY_WEIGHTS, anatomy_input(hu)[None]).sigmoid().numpy()

    def fissures(self, lungs: Tensor) -> Array:
        """From the shares of the two lungs to the logits of `lobe_network`."""
        lacking = np.maximum(0, np.subtract(LOBE_FIELD_VOXELS, lungs.shape[1:])) + 4
        padding = [int(side) for extra in lacking[::-1] for side in (extra // 2, extra - extra // 2)]
        box = (slice(extra // 2, extra // 2 + size) for extra, size in zip(lacking, lungs.shape[1:], strict=True))
        return self._run(LOBE_WEIGHTS, functional.pad(lungs, padding))[:, *box].numpy()

    def _run(self, name: str, channels: Tensor) -> Tensor:
        # Older torch has no 3D transposed convolution on MPS, and these networks are small.
        device = CPU if channels.device.type == "mps" else channels.device
        network = self._networks[name].to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        logits: Tensor = network(channels[None].to(device, memory_format=torch.channels_last_3d))
        return logits[0].cpu().contiguous()
