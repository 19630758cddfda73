"""One segment, channel or label value of a file, before anything is known of what it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...imaging.volume import Volume


@dataclass(frozen=True)
class Mask:
    image: Volume
    value: int
    """Its voxels' value in `image`, which other masks may share."""
    name: str
    """What the file calls it, or else its number."""
    number: int | None = None
    """By which the user can also say what it is."""
    tags: Mapping[str, str] = field(default_factory=dict)
    is_plain: bool = False
    """Only its file's name, or the lack of anything else, says what it is."""

    @property
    def cm3(self) -> float:
        return (
            sum(np.count_nonzero(plane == self.value) for plane in self.image.array) * self.image.grid.voxel_mm3 / 1000
        )
