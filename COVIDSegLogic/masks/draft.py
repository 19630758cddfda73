"""A model's answer, from which a mask can be drawn at any threshold."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..imaging.boxes import Array, Box, copied_into_box
from ..imaging.flat import NO_VOXELS, flat_indices, values_at
from ..imaging.orientation import Orientation
from ..imaging.volume import Grid, Volume
from ..support.errors import COVIDSegError
from ..support.threads import by_slice
from .kinds import LOBES, Kind, Layer
from .labels import Labels, Source, VoxelRange

DEFAULT_THRESHOLD = 0.5
SLIDER_THRESHOLDS = (0.04, 0.96)
"""Every threshold that a reader can choose lies between these."""
PROBABILITY_SHIFT = 8
PATTERN_SHIFT = 2
_TWO_BITS = 3
_LEFT_LOWER, _RIGHT_LOWER, _RIGHT_MIDDLE, _HAS_LOBES = (1 << bit for bit in range(4, 8))


@dataclass(frozen=True, eq=False)
class Draft:
    """`packed` covers `box` of the scan's grid, with sixteen bits to a voxel.

    The high byte is the lesion probability in 256ths, also outside the lungs. Bits 2 and 3 are the kind that a lesion
    there would be, and bits 0 and 1 the lung. Bits 4 to 7 say which lobe the voxel would be of in either lung, so that
    the lobes can follow edits to the lungs.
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

    @property
    def has_lobes(self) -> bool:
        return bool(self.packed[0, 0, 0] & _HAS_LOBES)

    @property
    def kinds(self) -> set[Kind]:
        lesions = (Kind.GROUND_GLASS, Kind.CONSOLIDATION) if self.has_classes else (Kind.LESION,)
        return {Kind.LEFT_LUNG, Kind.RIGHT_LUNG, *lesions, *(LOBES if self.has_lobes else ())}

    def lobes_at(self, indices: Array, lungs: Array) -> Array:
        """For voxels with these flat indices and lung labels. Beyond the box, they take its nearest voxel's."""
        places = zip(np.unravel_index(indices, self.grid.shape), self.box, strict=True)
        packed = self.packed[tuple(np.clip(place, side.start, side.stop - 1) - side.start for place, side in places)]
        return _lobes(packed.astype(np.uint8), lungs)

    def within(self, box: Box) -> Array:
        return copied_into_box(self.packed, self.box, box)

    def labels(self, threshold: float = DEFAULT_THRESHOLD) -> Labels:
        labels = Labels.empty(self.grid)
        labels.kinds, labels.source = self.kinds, self.source
        if self.has_lobes:
            labels.lobes, labels.lobes_are_estimated = np.zeros(self.grid.shape, np.uint8), True
        layers = [labels.layer(layer)[self.box] for layer in Layer]

        def draw(index: int) -> None:
            self._draw(self.packed[index], threshold, *(layer[index] for layer in layers))

        by_slice(draw, len(self.packed))
        return labels

    def labels_at(self, indices: Array, threshold: float) -> dict[Layer, Array]:
        """For voxels with these flat indices."""
        layers = {layer: np.zeros(len(indices), np.uint8) for layer in Layer}
        self._draw(values_at(indices, self.packed, self.box, self.grid.shape), threshold, *layers.values())
        return layers

    def _draw(self, packed: Array, threshold: float, lesion: Array, lungs: Array, lobes: Array) -> None:
        """Into arrays of zeros."""
        low_byte = packed.astype(np.uint8)
        np.bitwise_and(low_byte, _TWO_BITS, out=lungs)
        if self.has_lobes:
            lobes[:] = _lobes(low_byte, lungs)
        drawn = (packed >= packed_threshold(threshold)) & (lungs > 0)
        if drawn.any():
            # numpy divides bytes several times as fast as it shifts them.
            np.multiply(low_byte // (1 << PATTERN_SHIFT) & _TWO_BITS, drawn.view(np.uint8), out=lesion)

    def between(self, first: float, second: float) -> Array:
        """The voxels that one of two thresholds draws and the other does not."""
        low, high = sorted(map(packed_threshold, (first, second)))
        if low == high:
            return NO_VOXELS
        indices, packed = self._within_slider
        if low < packed_threshold(SLIDER_THRESHOLDS[0]) or high > packed_threshold(SLIDER_THRESHOLDS[1]):
            indices, packed = self._in_range(low, high)
        return np.asarray(indices[(packed >= low) & (packed < high)])

    @cached_property
    def _within_slider(self) -> tuple[Array, Array]:
        return self._in_range(*map(packed_threshold, SLIDER_THRESHOLDS))

    def _in_range(self, low: int, high: int) -> tuple[Array, Array]:
        def in_slice(index: int) -> tuple[Array, Array]:
            packed, number = self.packed[index : index + 1], self.box[0].start + index
            found = (packed >= low) & (packed < high) & (packed.astype(np.uint8) & _TWO_BITS > 0)
            return flat_indices(found, (slice(number, number + 1), *self.box[1:]), self.grid.shape), packed[found]

        indices, packed = map(np.concatenate, zip(*by_slice(in_slice, len(self.packed)), strict=True))
        return indices, packed

    def lesion_voxels(self, thresholds: Sequence[float]) -> list[int]:
        """How many would be drawn at each."""

        def in_slice(index: int) -> list[int]:
            within_lungs = self.packed[index] * (self.packed[index].astype(np.uint8) & _TWO_BITS > 0)
            return [int(np.count_nonzero(within_lungs >= packed_threshold(one))) for one in thresholds]

        return [sum(counts) for counts in zip(*by_slice(in_slice, len(self.packed)), strict=True)]

    def with_volume_range(self, thresholds: tuple[float, float]) -> Draft:
        """The range runs from what the higher threshold draws to what the lower one does."""
        voxels = VoxelRange(*self.lesion_voxels([thresholds[1], DEFAULT_THRESHOLD, thresholds[0]]))
        return dataclasses.replace(self, source=dataclasses.replace(self.source, voxels=voxels))

    def with_labels_digest(self) -> tuple[Draft, Labels]:
        """Record the digest of the untouched labels, by which edits can be told later."""
        labels = self.labels()
        labels.source = dataclasses.replace(self.source, draft_digest=labels.digest_without_lobes())
        return dataclasses.replace(self, source=labels.source), labels


def leave_out(packed: Array, pixels: Array) -> None:
    """In place, make these pixels of every slice no lung, and give them no chance of lesion."""
    kind_and_lobe = (1 << PROBABILITY_SHIFT) - 1 - _TWO_BITS
    packed &= np.where(pixels, np.uint16(kind_and_lobe), ~np.uint16(0))


def packed_lobes(left_lower: Array, right_lower: Array, right_middle: Array) -> Array:
    bits = ((left_lower, _LEFT_LOWER), (right_lower, _RIGHT_LOWER), (right_middle & ~right_lower, _RIGHT_MIDDLE))
    return np.asarray(sum(mask * np.uint8(bit) for mask, bit in bits) | _HAS_LOBES, np.uint8)


def _lobes(low_byte: Array, lungs: Array) -> Array:
    # Arithmetic on bytes, which is several times as fast as a table or np.where.
    left = Kind.LEFT_UPPER_LOBE.label + (low_byte // _LEFT_LOWER & 1)
    right = Kind.RIGHT_UPPER_LOBE.label + (low_byte // _RIGHT_MIDDLE & 1) + 2 * (low_byte // _RIGHT_LOWER & 1)
    return np.asarray(left * (lungs == Kind.LEFT_LUNG.label) + right * (lungs == Kind.RIGHT_LUNG.label))


def packed_threshold(threshold: float) -> int:
    return min(255, max(1, round(threshold * 256))) << PROBABILITY_SHIFT


def probability_of(packed: Array) -> Array:
    return np.asarray(((packed >> PROBABILITY_SHIFT).astype(np.float32) + 0.5) / 256)


def logit_of(packed: Array) -> Array:
    probability = probability_of(packed)
    return np.asarray(np.log(probability / (1 - probability)))


def pattern_of(packed: Array) -> Array:
    return (packed.astype(np.uint8) >> PATTERN_SHIFT) & _TWO_BITS
