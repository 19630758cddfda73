"""The fast UNet on 8-bit integers, which an x86 CPU multiplies twice as fast as floats, or more.

A map of features is bytes, and a `_Scale` that says what they stand for. The scales are folded into the weights, so
each convolution goes straight from bytes to bytes. They are measured on a few slices of the scan, in float32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..model.networks.unet import UNet, doubled

# AVX2 adds two products of a byte and a weight in 16 bits, which larger weights would overflow.
_LARGEST_WEIGHT = 63
_MIDDLE = 128
_HEADROOM = 1.25

type _Layer = Callable[[Tensor], Tensor]


class _Scale(NamedTuple):
    """A byte stands for (byte - zero) × its channel's step."""

    steps: Tensor
    zero: int


class _Seen(NamedTuple):
    """By channel, for one convolution."""

    input_means: Tensor
    output_peaks: Tensor


def is_suited(network: nn.Module) -> bool:
    """Only the layout of fast-attention-unet is written out below."""
    return (
        isinstance(network, UNet)
        and isinstance(network.stem, nn.Conv2d)
        and network.coarse is None
        and all(isinstance(block, nn.Sequential) for block in (*network.down, *(up.block for up in network.up)))
        and all(up.gate is not None for up in network.up)
    )


def _watched(network: nn.Module, slices: Tensor) -> dict[nn.Module, _Seen]:
    seen: dict[nn.Module, _Seen] = {}

    def note(layer: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> None:
        # By voxel, which is the order in memory.
        before, after = (one.movedim(1, -1).flatten(0, 2) for one in (inputs[0], output))
        is_rectified = layer.kernel_size == (3, 3)
        seen[layer] = _Seen(before.mean(dim=0), (after if is_rectified else after.abs()).amax(dim=0).clamp(min=1e-3))

    hooks = [layer.register_forward_hook(note) for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    try:
        network(slices)
    finally:
        for hook in hooks:
            hook.remove()
    return seen


def _rounded(weights: Tensor) -> Tensor:
    """Each kernel keeps its sum as nearly as it can. Features are smooth, so its errors then cancel."""
    taps = weights.flatten(2)
    whole = taps.round()
    errors = taps - whole
    lacking = errors.sum(dim=2, keepdim=True).round()
    # The taps that were nearest to going the other way do so.
    ranks = (errors * lacking.sign()).argsort(dim=2, descending=True).argsort(dim=2)
    whole += lacking.sign() * (ranks < lacking.abs())
    return whole.view(weights.shape).to(torch.int8).contiguous()


def _convolution(layer: nn.Conv2d, seen: _Seen, source: _Scale, result: _Scale | None) -> _Layer:
    """From bytes to bytes, or without `result` to floats. Unsigned bytes end at zero, which is the ReLU."""
    assert layer.bias is not None
    divisors = result.steps if result else torch.ones(layer.out_channels)
    weights = layer.weight * source.steps[:, None, None] / divisors[:, None, None, None]
    steps = weights.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / _LARGEST_WEIGHT
    whole = _rounded(weights / steps)
    # The bias makes up for what rounding does to the mean.
    bias = layer.bias / divisors + (weights - whole * steps).sum(dim=(2, 3)) @ (seen.input_means / source.steps)
    layout = (list(layer.stride), list(layer.padding), list(layer.dilation), 1)
    packed = torch.ops.onednn.qconv_prepack(whole, steps.flatten(), 1.0, source.zero, *layout, None)
    kernel = (packed, steps.flatten(), torch.zeros(layer.out_channels, dtype=torch.int64), bias, *layout)
    output = (1.0, result.zero, None) if result else (1.0, 0, torch.float32)
    return lambda features: torch.ops.onednn.qconv2d_pointwise(
        features, 1.0, source.zero, *kernel, *output, "none", [], ""
    )


def _halved(features: Tensor) -> Tensor:
    """torch's own max pooling refuses large maps of bytes."""
    rows = torch.maximum(features[:, :, ::2], features[:, :, 1::2])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


class EightBitUNet(nn.Module):
    def __init__(self, network: Any, sample: Tensor, input_peak: float) -> None:
        """`network` is suited, and has its batch norms folded. `sample` is some of its input."""
        super().__init__()
        self._seen = _watched(network, sample)
        self._input_step = input_peak / (_MIDDLE - 1)
        source = _Scale(torch.full([network.stem.in_channels], self._input_step), _MIDDLE)
        self._stem, scale = self._to_bytes(network.stem, source, signed=True)
        self._down, skips = [], []
        for block in network.down:
            layers, scale = self._block(block, scale)
            self._down.append(layers)
            skips.append(scale)
        self._up = []
        for stage, skip in zip(network.up[::-1], skips[-2::-1], strict=True):
            up, scale = self._up_stage(stage, skip, scale)
            self._up.append(up)
        self._head, self._shuffle = self._to_floats(network.head[0], scale), network.head[1]

    def forward(self, slices: Tensor) -> Tensor:
        skips = [self._down[0](self._stem(slices.div(self._input_step).add_(_MIDDLE + 0.5).byte()))]
        for block in self._down[1:]:
            skips.append(block(_halved(skips[-1])))
        features = skips.pop()
        for up in self._up:
            features = up(skips.pop(), features)
        logits: Tensor = self._shuffle(self._head(features))
        return logits

    def _to_floats(self, layer: nn.Conv2d, source: _Scale) -> _Layer:
        return _convolution(layer, self._seen[layer], source, None)

    def _to_bytes(self, layer: nn.Conv2d, source: _Scale, *, signed: bool) -> tuple[_Layer, _Scale]:
        peaks = self._seen[layer].output_peaks
        # A channel that is quiet in the sample may not be so elsewhere, so each gets room towards the loudest.
        ranges = _HEADROOM * (peaks * peaks.max()).sqrt()
        result = _Scale(ranges / (_MIDDLE - 1), _MIDDLE) if signed else _Scale(ranges / 255, 0)
        return _convolution(layer, self._seen[layer], source, result), result

    def _block(self, block: Any, scale: _Scale) -> tuple[_Layer, _Scale]:
        first, scale = self._to_bytes(block[0][0], scale, signed=False)
        second, scale = self._to_bytes(block[1][0], scale, signed=False)
        return lambda features: second(first(features)), scale

    def _up_stage(self, stage: Any, skip: _Scale, below: _Scale) -> tuple[Callable[[Tensor, Tensor], Tensor], _Scale]:
        narrow, deep = self._to_bytes(stage.narrow, below, signed=True)
        from_skip, from_deep = self._to_floats(stage.gate.from_skip, skip), self._to_floats(stage.gate.from_deep, deep)
        # Joined with signed bytes, the skip has half as many steps.
        block, result = self._block(stage.block, _Scale(torch.cat([2 * skip.steps, deep.steps]), _MIDDLE))

        def up(skipped: Tensor, features: Tensor) -> Tensor:
            features = narrow(features)
            weight = stage.gate.weight(from_skip(skipped), from_deep(features))
            gated = skipped.float().mul_(weight / 2.001).add_(_MIDDLE + 0.5).byte()
            return block(torch.cat([gated, doubled(features)], dim=1))

        return up, result
