"""FCN-8s (Long et al., 2015): VGG-16 made convolutional, with scores added up from three depths."""

import itertools

from torch import Tensor, nn
from torch.nn import functional

from ..base import Network, convolution, enlarged, narrowed

_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))


class WideConvolution(nn.Conv2d):
    """One matrix product, because a CPU's convolution spends longer reordering so large a kernel than using it."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)

    def forward(self, features: Tensor) -> Tensor:
        size = self.kernel_size[0]
        windows = functional.pad(features, [size // 2] * 4).unfold(2, size, 1).unfold(3, size, 1)
        kernel = self.weight.movedim(1, -1).flatten(1)
        return functional.linear(windows.movedim(1, -1).flatten(3), kernel, self.bias).movedim(-1, 1)


class FCN8s(Network):
    def __init__(self, inputs: int, outputs: int, *, narrowing: int = 1) -> None:
        super().__init__()
        widths = [inputs, *(narrowed(width, narrowing) for width, _ in _STAGES)]
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(convolution(width if index else before, width, batch_norm=False) for index in range(depth)),
                nn.MaxPool2d(2),
            )
            for (before, width), (_, depth) in zip(itertools.pairwise(widths), _STAGES, strict=True)
        )
        dense = narrowed(4096, narrowing)
        self.classifier = nn.Sequential(
            *(WideConvolution(widths[-1], dense, 7), nn.ReLU(), nn.Dropout()),
            *(nn.Conv2d(dense, dense, 1), nn.ReLU(), nn.Dropout()),
        )
        # With torch's own initial weights, the signal dies out in fifteen layers that have no normalisation.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        self.scores = nn.ModuleList(nn.Conv2d(width, outputs, 1) for width in (widths[3], widths[4], dense))

    def heads(self, slices: Tensor) -> tuple[Tensor, Tensor | None]:
        features = [slices]
        for stage in self.stages:
            features.append(stage(features[-1]))
        scored = (features[3], features[4], self.classifier(features[5]))
        fine, middle, deep = (score(one) for score, one in zip(self.scores, scored, strict=True))
        return enlarged(fine + enlarged(middle + enlarged(deep, middle), fine), slices), None
