"""A model's answer, from which a mask can be drawn at any threshold."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from ..imaging.boxes import Array, Box, copied_into_box
from ..imaging.orientation import Orientation
from ..imaging.volume import Grid, Volume
from ..support.errors import COVIDSegError
from .kinds import Kind
from .labels import Labels, Source

DEFAULT_THRESHOLD = 0.5
PROBABILITY_SHIFT = 8
PATTERN_SHIFT = 2
_TWO_BITS = 3


@dataclass(frozen=True, eq=False)
class Draft:
    """`packed` covers `box` of the scan's grid, with sixteen bits to a voxel.

    The high byte is the lesion probability in 256ths, also outside the lungs. Bits 2 and 3 are the kind that a lesion
    there would be, and bits 0 and 1 the lung.
    """

    packed: Array
    box: Box
    grid: Grid
    source: Source

    @classmethod
    def from_volume(cls, volume: Volume, grid: Grid, source: Source) -> Draft:
        volume = Orientation.of(volume.grid, like=grid).turn(volume)
        box = volume.grid.box_in(grid)
        if box is None or any(side.start < 0 or side.stop > size for side, size in zip(box, grid.shape, strict=True)):
            raise COVIDSegError("The kept probabilities are of another scan. Segment again.")
        return cls(np.ascontiguousarray(volume.array), box, grid, source)

    @property
    def volume(self) -> Volume:
        return Volume(self.packed, self.grid.cropped(self.box))

    @property
    def has_classes(self) -> bool:
        return bool(pattern_of(self.packed[0, 0, :1])[0] != Kind.LESION.label)

    def within(self, box: Box) -> Array:
        return copied_into_box(self.packed, self.box, box)

    def labels(self, threshold: float = DEFAULT_THRESHOLD) -> Labels:
        labels = Labels.empty(self.grid)
        labels.kinds = {
            Kind.LEFT_LUNG,
            Kind.RIGHT_LUNG,
            *((Kind.GROUND_GLASS, Kind.CONSOLIDATION) if self.has_classes else (Kind.LESION,)),
        }
        labels.source = self.source
        least = packed_threshold(threshold)
        for packed, lesion, lungs in zip(self.packed, labels.lesion[self.box], labels.lungs[self.box], strict=True):
            low_byte = packed.astype(np.uint8)
            np.bitwise_and(low_byte, _TWO_BITS, out=lungs)
            drawn = (packed >= least) & (lungs > 0)
            if drawn.any():
                # numpy divides bytes several times as fast as it shifts them.
                np.multiply(low_byte // (1 << PATTERN_SHIFT), drawn.view(np.uint8), out=lesion)
        return labels

    def with_labels_digest(self) -> tuple[Draft, Labels]:
        """Record the digest of the untouched labels, by which edits can be told later."""
        labels = self.labels()
        labels.source = dataclasses.replace(self.source, draft_digest=labels.digest())
        return dataclasses.replace(self, source=labels.source), labels


def packed_threshold(threshold: float) -> int:
    return min(255, max(1, round(threshold * 256))) << PROBABILITY_SHIFT


def probability_of(packed: Array) -> Array:
    return np.asarray(((packed >> PROBABILITY_SHIFT).astype(np.float32) + 0.5) / 256)


def pattern_of(packed: Array) -> Array:
    return (packed.astype(np.uint8) >> PATTERN_SHIFT) & _TWO_BITS
