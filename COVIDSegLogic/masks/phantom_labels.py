"""The synthetic chest with its true labels."""

from collections.abc import Sequence

from ..imaging.phantom import draw_phantom
from ..imaging.volume import Volume
from .kinds import CONSOLIDATION, GROUND_GLASS, LEFT_LUNG, RIGHT_LUNG
from .labels import Labels


def chest_phantom(shape: Sequence[int] = (80, 300, 300), seed: int = 0) -> tuple[Volume, Labels]:
    phantom = draw_phantom(shape, seed)
    labels = Labels.empty(phantom.scan.grid)
    for kind, mask in (
        (GROUND_GLASS, phantom.lesion),
        (CONSOLIDATION, phantom.consolidation),
        (LEFT_LUNG, phantom.left_lung),
        (RIGHT_LUNG, phantom.right_lung),
    ):
        labels.kinds.add(kind)
        labels.layer(kind.layer)[mask] = kind.value
    return phantom.scan, labels
