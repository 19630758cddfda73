"""One training across the processes that torchrun starts. Alone, each function does the obvious."""

import os

import torch
from torch import distributed, nn


def rank() -> int:
    return int(os.environ.get("RANK", "0")) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1")) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def join(device: torch.device) -> torch.device:
    """This process's own device."""
    if count() == 1:
        return device
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def synchronised(network: nn.Module, device: torch.device) -> nn.Module:
    if count() == 1:
        return network
    if device.type == "cuda":
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
    # Some of MONAI's networks have heads that they do not use.
    return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)


def agreed(value: float, device: torch.device) -> float:
    """The first process's value, so that all stop at the same step."""
    if count() == 1:
        return value
    tensor = torch.tensor(value, device=device)
    distributed.broadcast(tensor, 0)
    return float(tensor)
