"""Networks named by import path, such as MONAI's."""

import importlib
import inspect
import os
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ...support.errors import COVIDSegError, one_line
from .base import Network

MONAI = "monai.networks.nets"
_TRUST_VARIABLE = "COVIDSEG_TRUSTED_NETWORKS"
_named_by_recipes: set[str] = set()


def trust(path: str) -> None:
    """A recipe is the user's own word. A card may come from anyone, so it cannot have code imported."""
    _named_by_recipes.add(path)


def import_beside_torch(module: str) -> ModuleType:
    """MONAI 1.6 marks two classes for TorchScript, which torch 2.16 no longer has. The mark does nothing else."""
    vars(torch.jit).setdefault("interface", lambda marked: marked)
    return importlib.import_module(module)


class Imported(Network):
    def __init__(self, path: str, inputs: int, outputs: int, **options: Any) -> None:
        super().__init__()
        module, _, name = path.rpartition(".")
        if module != MONAI and path not in {*_named_by_recipes, *os.environ.get(_TRUST_VARIABLE, "").split(",")}:
            raise COVIDSegError(
                f"This model wants to import {path}. If you trust that code, name it in {_TRUST_VARIABLE}."
            )
        try:
            kind = getattr(import_beside_torch(module), name)
        except (ImportError, AttributeError) as error:
            raise COVIDSegError(f"{path} cannot be imported ({one_line(error)}). Install its package.") from error
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise COVIDSegError(f"{path} is not a torch module. Name a network's class.")
        given = {"spatial_dims": 2, "in_channels": inputs, "out_channels": outputs}
        # Pretrained weights would be downloaded, and nothing may leave the machine.
        given |= {key: False for key in inspect.signature(kind).parameters if "pretrained" in key}
        self.inner = kind(
            **options | {key: value for key, value in given.items() if key in inspect.signature(kind).parameters}
        )

    def heads(self, slices: Tensor) -> tuple[Tensor, Tensor | None]:
        logits = self.inner(slices)
        return logits if isinstance(logits, Tensor) else logits[-1], None
