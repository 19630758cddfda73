"""The synthetic chest with its true labels."""

from collections.abc import Sequence

from ..imaging.phantom import draw_phantom
from ..imaging.volume import Volume
from .kinds import Kind
from .labels import Labels


def chest_phantom(shape: Sequence[int] = (80, 300, 300), seed: int = 0) -> tuple[Volume, Labels]:
    phantom = draw_phantom(shape, seed)
    labels = Labels.empty(phantom.scan.grid)
    for kind, mask in (
        (Kind.GROUND_GLASS, phantom.lesion),
        (Kind.CONSOLIDATION, phantom.consolidation),
        (Kind.LEFT_LUNG, phantom.left_lung),
        (Kind.RIGHT_LUNG, phantom.right_lung),
    ):
        labels.kinds.add(kind)
        labels.layer(kind.layer)[mask] = kind.label
    return phantom.scan, labels
