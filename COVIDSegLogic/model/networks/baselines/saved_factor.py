"""Lets a network's formula change while the models that users have saved keep their answers."""

from typing import Any

import torch
from torch import Tensor, nn


class SavedFactor(nn.Module):
    """Multiplies by a constant that is saved with the weights. Weights that lack it were trained with `if_absent`."""

    value: Tensor

    def __init__(self, value: float, *, if_absent: float) -> None:
        super().__init__()
        self.register_buffer("value", torch.tensor(value))
        self._if_absent = if_absent

    def forward(self, features: Tensor) -> Tensor:
        return self.value * features

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        state_dict.setdefault(f"{prefix}value", torch.tensor(self._if_absent))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
