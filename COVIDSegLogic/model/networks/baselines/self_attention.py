"""DANet (Fu et al., 2019) and CCNet (Huang et al., 2019): self-attention on a dilated ResNet, at 1/8 of the size."""

import torch
from torch import Tensor, nn

from ..base import Network, convolution, enlarged, narrowed
from .resnet import ResNet50
from .saved_factor import SavedFactor


class Attention(nn.Module):
    """Adds what each position gathers, with a learnt weight that starts at zero."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1))

    def gathered(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        return features + self.weight * self.gathered(features)


class ChannelAttention(Attention):
    """Each channel gathers those least like it, as in the authors' code."""

    def __init__(self) -> None:
        super().__init__()
        # With the paper's positive sign, a channel gathers little but itself.
        self.sign = SavedFactor(-1.0, if_absent=1.0)

    def gathered(self, features: Tensor) -> Tensor:
        # A sum over every position overflows half precision.
        channels = features.flatten(2).float()
        shares: Tensor = self.sign(channels @ channels.mT).softmax(dim=-1)
        return (shares @ channels).reshape_as(features).to(features.dtype)


class PositionAttention(Attention):
    """Each position looks at all."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Conv2d(width, size, 1) for size in (width // 8, width // 8, width))

    def gathered(self, features: Tensor) -> Tensor:
        queries, keys, values = (project(features).flatten(2) for project in self.projections)
        return torch.matmul(values, (queries.mT @ keys).softmax(dim=-1).mT).reshape_as(features)


class CrissCrossAttention(PositionAttention):
    """Each position looks along its row and its column. A second pass with the same weights reaches the rest."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(super().forward(features))

    def gathered(self, features: Tensor) -> Tensor:
        queries, keys, values = (project(features) for project in self.projections)
        rows, columns = features.shape[-2:]
        # A position is in both its row and its column, and must count once.
        itself = torch.eye(rows, dtype=torch.bool, device=features.device)[:, None]
        in_column = torch.einsum("bcyx,bcvx->byxv", queries, keys).masked_fill(itself, -torch.inf)
        in_row = torch.einsum("bcyx,bcyu->byxu", queries, keys)
        in_column, in_row = torch.cat([in_column, in_row], dim=-1).softmax(dim=-1).split([rows, columns], dim=-1)
        return torch.einsum("byxv,bcvx->bcyx", in_column, values) + torch.einsum("byxu,bcyu->bcyx", in_row, values)


class DilatedResNet(Network):
    size_multiple = 8

    def __init__(self, inputs: int, outputs: int, narrowing: int) -> None:
        super().__init__()
        self.backbone = ResNet50(inputs, 8, narrowing)
        self.deep, self.width = self.backbone.widths[-1], narrowed(512, narrowing)
        self.head = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(self.width, outputs, 1))

    def branch(self, attention: Attention) -> nn.Module:
        return nn.Sequential(convolution(self.deep, self.width), attention, convolution(self.width, self.width))

    def with_context(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def heads(self, slices: Tensor) -> tuple[Tensor, Tensor | None]:
        return enlarged(self.head(self.with_context(self.backbone(slices)[-1])), slices), None


class DANet(DilatedResNet):
    def __init__(self, inputs: int, outputs: int, *, narrowing: int = 1) -> None:
        super().__init__(inputs, outputs, narrowing)
        self.by_position, self.by_channel = self.branch(PositionAttention(self.width)), self.branch(ChannelAttention())

    def with_context(self, features: Tensor) -> Tensor:
        return torch.add(self.by_position(features), self.by_channel(features))


class CCNet(DilatedResNet):
    def __init__(self, inputs: int, outputs: int, *, narrowing: int = 1) -> None:
        super().__init__(inputs, outputs, narrowing)
        self.criss_cross = self.branch(CrissCrossAttention(self.width))
        self.fuse = convolution(self.deep + self.width, self.width)

    def with_context(self, features: Tensor) -> Tensor:
        fused: Tensor = self.fuse(torch.cat([features, self.criss_cross(features)], dim=1))
        return fused
