"""A small 3D UNet for coarse volumes of any size."""

import itertools
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Conv3d):
    def forward(self, features: Tensor) -> Tensor:
        # For one small volume on a CPU, torch would choose a plain loop that takes three to six times as long.
        if features.is_cpu and len(features) == 1 and torch.backends.mkldnn.is_available():
            padding = cast("tuple[int, ...]", self.padding)
            return torch.mkldnn_convolution(features, self.weight, self.bias, padding, self.stride, self.dilation, 1)
        return super().forward(features)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (Convolution(width, width, 3, padding=1) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.second(self.first(features).relu_())).relu_()


class VolumeUNet(nn.Module):
    """It halves the volume at once, and predicts 2 × 2 × 2 voxels from each of its finest features.

    It has no normalisation layers, whose statistics would depend on how much air and body a scan holds.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.down = nn.ModuleList([nn.Sequential(Convolution(inputs, widths[0], 4, 2, 1), ResidualBlock(widths[0]))])
        self.down.extend(nn.Sequential(Convolution(width, deep, 3, 2, 1), ResidualBlock(deep)) for width, deep in pairs)
        self.narrow = nn.ModuleList(Convolution(deep, width, 1) for width, deep in pairs)
        self.up = nn.ModuleList(ResidualBlock(width) for width, _ in pairs)
        self.head = nn.ConvTranspose3d(widths[0], outputs, 2, 2)

    def forward(self, volumes: Tensor) -> Tensor:
        slices, rows, columns = volumes.shape[-3:]
        features = functional.pad(volumes, (0, columns % 2, 0, rows % 2, 0, slices % 2), mode="replicate")
        skips = []
        for block in self.down:
            features = block(features)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            deep = self.narrow[level](features)
            # Doubled and then cropped, so that an odd size shifts nothing.
            doubled = functional.interpolate(deep, scale_factor=2.0).to(deep.dtype)
            depth, height, width = skips[level].shape[-3:]
            features = self.up[level](skips[level] + doubled[..., :depth, :height, :width])
        logits: Tensor = self.head(features)
        return logits[..., :slices, :rows, :columns]
