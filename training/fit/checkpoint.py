"""All that a training needs to carry on after it was stopped."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn
from torch.optim import Optimizer

from COVIDSegLogic.support.atomic import replacing_files


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[int, float]] = field(default_factory=list)
    validation: list[tuple[int, float]] = field(default_factory=list)

    @property
    def validations_since_best(self) -> int:
        losses = [loss for _, loss in self.validation]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    key: str
    """Stands for the recipe, data and starting weights. A checkpoint of anything else is not resumed."""

    def save(self, networks: nn.Module, optimisers: Sequence[Optimizer], position: Position) -> None:
        tensors = {f"networks/{name}": tensor for name, tensor in networks.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}.{index}/{name}": tensor for name, tensor in state.items()}
        metadata = {"key": self.key, "position": json.dumps(dataclasses.asdict(position))}
        with replacing_files(self.path.parent) as staging:
            (staging / self.path.name).write_bytes(to_safetensors(tensors, metadata))

    def restore(self, networks: nn.Module, optimisers: Sequence[Optimizer]) -> Position:
        if not self.path.is_file():
            return Position()
        with safetensors.safe_open(self.path, "pt") as stored:
            metadata = stored.metadata()
        if metadata["key"] != self.key:
            return Position()
        groups: dict[str, dict[str, Any]] = {}
        for key, tensor in safetensors.torch.load(self.path.read_bytes()).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor
        networks.load_state_dict(groups.pop("networks"))
        for number, optimiser in enumerate(optimisers):
            # The fused optimiser needs its moments laid out in memory as their weights are.
            state = {
                index: {
                    name: torch.empty_like(weights).copy_(tensor) if tensor.dim() else tensor
                    for name, tensor in moments.items()
                }
                for index, weights in enumerate(optimiser.param_groups[0]["params"])
                if (moments := groups.get(f"{number}.{index}"))
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return Position(**json.loads(metadata["position"]))


def to_safetensors(tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)
