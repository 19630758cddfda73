"""Choose where a network runs, and in what precision."""

import os

import torch
from numpy.typing import ArrayLike

from ..support.errors import COVIDSegError

CPU = torch.device("cpu")


def choose_device(name: str) -> tuple[torch.device, list[str]]:
    """The device, and what the user should be told about the choice."""
    if name == "cpu":
        return CPU, []
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, present in available.items() if present)), []
    if name not in available:
        raise COVIDSegError(f"There is no device {name!r}. Choose from: auto, {', '.join(available)}.")
    if not available[name]:
        return CPU, [f"No {name.upper()} device is available, so the CPU was used."]
    return torch.device(name), []


def sent(values: ArrayLike, device: torch.device) -> torch.Tensor:
    """A few numbers, without waiting for CUDA's queue to empty."""
    return torch.tensor(values, dtype=torch.float32).to(device, non_blocking=device.type == "cuda")


def has_fast_bytes(device: torch.device) -> bool:
    """Whether 8-bit integers are faster than float32: on an x86 CPU with AVX2."""
    is_recent = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
    return device == CPU and is_recent


def fast_precision(device: torch.device, *, training: bool = False) -> torch.dtype:
    """The narrowest float that the hardware computes natively. Emulated ones are slower than float32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        if training:
            return torch.bfloat16 if major >= 8 else torch.float32
        return torch.float16 if major >= 7 else torch.float32
    if device.type == "mps":
        return torch.float32 if training else torch.float16
    ceiling = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "DEFAULT")).upper()
    allowed = ceiling in ("DEFAULT", "ALL") or any(word in ceiling for word in ("BF16", "FP16", "AMX", "AVX10"))
    # The public torch.cpu.get_capabilities is too new for the versions that users have.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native and allowed and torch.backends.mkldnn.is_available() else torch.float32
