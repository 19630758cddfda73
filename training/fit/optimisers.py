"""Adam, and Muon for the convolutions, which reaches the same loss in several times fewer steps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from COVIDSegLogic.inference.devices import fast_precision

from ..recipes.recipe import Optimisation

_MOMENTUM = 0.95
# From Jordan et al. (2024): five rounds of this polynomial bring every singular value near 1.
_ROUNDS = 5
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ADAMS_STEP_SIZE = 0.2


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised and scaled to the size of Adam's step, so that one learning rate serves both.

    torch.optim.Muon takes no convolutions, needs torch 2.9, and computes in bfloat16 even where that is emulated.
    """

    def __init__(self, kernels: Sequence[Tensor], weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})
        self._precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            ahead = kernel.grad.lerp(momentum, _MOMENTUM).movedim(1, -1)
            matrix = orthogonalised(ahead.flatten(1).to(self._precision))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            step_size = group["lr"] * _ADAMS_STEP_SIZE * max(matrix.shape) ** 0.5
            kernel.sub_(matrix.reshape(ahead.shape).movedim(-1, 1), alpha=step_size)


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, third, fifth = _POLYNOMIAL
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first)
    return matrix


def optimisers_for(network: nn.Module, settings: Optimisation, device: torch.device) -> list[torch.optim.Optimizer]:
    def is_kernel(weights: Tensor) -> bool:
        return settings.optimiser == "muon" and set(weights.shape[2:]) == {3}

    kernels = [weights for weights in network.parameters() if is_kernel(weights)]
    others = [weights for weights in network.parameters() if not is_kernel(weights)]
    kind = torch.optim.AdamW if settings.decoupled_decay else torch.optim.Adam
    adam = [kind(others, weight_decay=settings.weight_decay, fused=device.type != "mps")] if others else []
    muon = [Muon(kernels, settings.weight_decay, fast_precision(device, training=True))] if kernels else []
    return [*adam, *muon]
