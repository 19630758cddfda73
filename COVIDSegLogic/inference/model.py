"""A trained model, ready to run on slices."""

import copy
import functools
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..model.card import WEIGHTS_FILE, Card, read_card
from ..model.catalogue import find_model, read_weights
from ..model.networks.architectures import build_network
from ..model.networks.base import Network
from ..support.errors import COVIDSegError
from .devices import CPU
from .eight_bit import EightBitUNet, is_suited
from .preprocessing import normalised


class Model:
    def __init__(self, name: str, card: Card, network: Network) -> None:
        self.name = name
        self.card = card
        self.network = network.eval()
        self._tuned: dict[tuple[torch.device, torch.dtype], nn.Module] = {}

    @classmethod
    def load(cls, name_or_folder: str | Path) -> "Model":
        folder = find_model(name_or_folder)
        card = read_card(folder)
        network = build_network(card.architecture, card.preprocessing.channels, len(card.classes), card.options)
        try:
            network.load_state_dict(safetensors.torch.load(read_weights(folder / WEIGHTS_FILE, card.weights_sha256)))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise COVIDSegError(
                f"The weights in {folder} are not those of its card's {card.architecture}. Copy the model again."
            ) from error
        return cls(folder.name, card, network)

    @torch.no_grad()
    def probabilities(self, hu: Tensor, precision: torch.dtype) -> Tensor:
        """(slices, channels, rows, columns) in HU to (slices, classes, rows, columns), on the same device."""
        return self._answer(self._tuned_for(hu.device, precision), hu, precision)

    @property
    def can_use_bytes(self) -> bool:
        return is_suited(self.network) and not self.card.preprocessing.z_score

    @torch.no_grad()
    def on_bytes(self, sample: Tensor) -> Callable[[Tensor], Tensor]:
        """Nearly `probabilities`, for slices like these."""
        peak = max(map(abs, self.card.preprocessing.window_to))
        network = EightBitUNet(self._tuned_for(CPU, torch.float32), self._input(sample, torch.float32), peak)
        return functools.partial(self._answer, network, precision=torch.float32)

    def _answer(self, network: nn.Module, hu: Tensor, precision: torch.dtype) -> Tensor:
        rows, columns = hu.shape[-2:]
        return torch.sigmoid_(network(self._input(hu, precision))[..., :rows, :columns].float())

    def _input(self, hu: Tensor, precision: torch.dtype) -> Tensor:
        rows, columns = (-size % self.network.size_multiple for size in hu.shape[-2:])
        slices = normalised(hu, self.card.preprocessing).to(precision)
        if rows or columns:
            slices = functional.pad(slices, (0, columns, 0, rows), mode="replicate")
        return slices.contiguous(memory_format=torch.channels_last)

    def _tuned_for(self, device: torch.device, precision: torch.dtype) -> nn.Module:
        if (device, precision) not in self._tuned:
            network = _with_batch_norm_folded(self.network)
            self._tuned[device, precision] = network.to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self._tuned[device, precision]


def _with_batch_norm_folded(network: nn.Module) -> nn.Module:
    network = copy.deepcopy(network)
    for module in list(network.modules()):
        match list(module.children()):
            case [nn.Conv2d() as convolution, nn.BatchNorm2d() as norm, *_] if type(module) is nn.Sequential:
                module[0], module[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return network
