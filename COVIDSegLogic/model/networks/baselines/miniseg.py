"""MiniSeg (Qiu et al., 2021): a very small network of attentive pyramids, with a second, shallow path beside them."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..base import Network, enlarged, narrowed
from .saved_factor import SavedFactor

_WIDTHS, _DEPTHS = (8, 24, 32, 64), (3, 4, 9, 7)
_DILATIONS = (1, 2, 4, 8)


def _activated(*layers: nn.Module, width: int) -> nn.Module:
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.PReLU(width))


def _pointwise(inputs: int, outputs: int, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 1, groups=groups, bias=False)


def _depthwise(width: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Conv2d(width, width, size, stride, dilation * (size // 2), dilation, groups=width, bias=False)


def _plain_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    return _activated(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), width=outputs)


def _shallow_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    return _activated(_pointwise(inputs, outputs), _depthwise(outputs, 5, stride), width=outputs)


class AttentivePyramid(nn.Module):
    """Each dilated branch adds to the one before it, and gets a weight at each position."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride, count = stride, len(_DILATIONS)
        self.narrow = _pointwise(inputs, outputs // count)
        self.branches = nn.ModuleList(_depthwise(outputs // count, 3, stride, rate) for rate in _DILATIONS)
        self.weights = _pointwise(outputs, count, groups=count)
        self.merge = _activated(_pointwise(outputs, outputs, groups=count), width=outputs)

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.narrow(features)
        sums = [functional.avg_pool2d(narrow, 3, self.stride, 1)]
        for branch in self.branches:
            sums.append(sums[-1] + branch(narrow))
        scales = torch.cat(sums[1:], dim=1)
        weights = self.weights(scales).sigmoid().repeat_interleave(narrow.shape[1], dim=1)
        merged: Tensor = self.merge(scales * (1 + weights))
        return merged


class TwoPaths(nn.Module):
    """One stage of the encoder, which halves both paths. Each block reads their sum; the shallow path has fewer."""

    def __init__(self, inputs: int, width: int, depth: int, *, is_first: bool) -> None:
        super().__init__()
        block = _plain_block if is_first else AttentivePyramid
        self.exchange = None if is_first else _pointwise(2 * inputs, 2 * inputs)
        self.entry, self.shallow_entry = block(inputs, width, 2), _shallow_block(inputs, width, 2)
        self.shallow_blocks = nn.ModuleList(_shallow_block(width, width, 1) for _ in range((depth - 1) // 2))
        self.blocks = nn.ModuleList(block(width, width, 1) for _ in range(depth - 1))
        self.to_shallow = SavedFactor(1.0, if_absent=0.0)

    def forward(self, deep: Tensor, shallow: Tensor) -> tuple[Tensor, Tensor]:
        if self.exchange is not None:
            both = torch.cat([deep, shallow], dim=1)
            deep, shallow = (both + self.exchange(both)).chunk(2, dim=1)
        deep, shallow = self.entry(deep), self.shallow_entry(shallow)
        for block, shallow_block in itertools.zip_longest(self.blocks, self.shallow_blocks):
            both = deep + shallow
            if shallow_block is not None:
                shallow = shallow + shallow_block(shallow + self.to_shallow(deep))
            deep = deep + block(both)
        return deep, shallow


class Fusion(nn.Module):
    def __init__(self, width: int, deep: int) -> None:
        super().__init__()
        self.narrow, self.from_skip = _pointwise(deep, width), _pointwise(width, width)
        self.near, self.far = _depthwise(width), _depthwise(width, dilation=2)
        self.finish = _activated(width=width)

    def forward(self, skip: Tensor, deep: Tensor) -> Tensor:
        deep = enlarged(self.narrow(deep), skip)
        fused: Tensor = self.finish(self.near(deep) + self.far(deep) + self.from_skip(skip))
        return fused


class MiniSeg(Network):
    size_multiple = 16

    def __init__(self, inputs: int, outputs: int, *, narrowing: int = 1) -> None:
        super().__init__()
        widths = [narrowed(width, narrowing) for width in _WIDTHS]
        self.down = nn.ModuleList(
            TwoPaths(before, width, _DEPTHS[level], is_first=not level)
            for level, (before, width) in enumerate(itertools.pairwise((inputs, *widths)))
        )
        self.bottom = _activated(_pointwise(widths[-1], widths[-1]), width=widths[-1])
        self.up = nn.ModuleList(itertools.starmap(Fusion, itertools.pairwise(widths)))
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def heads(self, slices: Tensor) -> tuple[Tensor, Tensor | None]:
        deep, shallow, skips = slices, slices, []
        for stage in self.down:
            deep, shallow = stage(deep, shallow)
            skips.append(deep)
        features = self.bottom(skips.pop())
        for fusion in reversed(self.up):
            features = fusion(skips.pop(), features)
        return enlarged(self.head(features), slices), None
