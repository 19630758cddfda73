"""The voxels that a person has decided, which no model or threshold may change."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..imaging.boxes import Array, Box, box_shape
from ..masks import run_lengths


@dataclass(frozen=True, eq=False)
class Pins:
    indices: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Flat and rising."""
    values: Array = field(default_factory=lambda: np.zeros(0, np.uint8))

    def __len__(self) -> int:
        return len(self.indices)

    @classmethod
    def where_different(cls, new: Array, old: Array) -> Pins:
        planes = enumerate(zip(new, old, strict=True))
        return cls.holding(new, np.concatenate([np.flatnonzero(a != b) + number * a.size for number, (a, b) in planes]))

    @classmethod
    def holding(cls, layer: Array, indices: Array) -> Pins:
        """Keep these voxels as they are in `layer`."""
        return cls(indices, layer.ravel()[indices])

    def then(self, later: Pins) -> Pins:
        if not len(later):
            return self
        indices = np.concatenate([later.indices, self.indices])
        # A stable sort merges the two rising runs in one pass, and puts the later pin first.
        order = np.argsort(indices, kind="stable")
        order = order[np.diff(indices[order], prepend=-1) > 0]
        return Pins(indices[order], np.concatenate([later.values, self.values])[order])

    def only(self, kept: Array) -> Pins:
        return Pins(self.indices[kept], self.values[kept])

    def with_slices_reversed(self, shape: tuple[int, ...]) -> Pins:
        slices, within = np.divmod(self.indices, shape[1] * shape[2])
        indices = (shape[0] - 1 - slices) * (shape[1] * shape[2]) + within
        return Pins(indices, self.values).only(np.argsort(indices))

    def mask(self, box: Box, shape: tuple[int, ...]) -> Array:
        """Which voxels in `box` are pinned."""
        first, last = np.searchsorted(self.indices, np.array([box[0].start, box[0].stop]) * shape[1] * shape[2])
        places = np.stack(np.unravel_index(self.indices[first:last], shape), axis=1) - [side.start for side in box]
        mask = np.zeros(box_shape(box), bool)
        mask[tuple(places[((places >= 0) & (places < mask.shape)).all(axis=1)].T)] = True
        return mask

    @cached_property
    def text(self) -> str:
        breaks = (np.diff(self.indices, prepend=-2) != 1) | (np.diff(self.values, prepend=0) != 0)
        starts = np.flatnonzero(breaks)
        return run_lengths.to_text(
            np.stack([self.indices[starts], np.diff(starts, append=len(self)), self.values[starts]])
        )

    @classmethod
    def from_text(cls, text: str) -> Pins:
        starts, lengths, values = run_lengths.from_text(text, 3)
        indices = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return cls(indices, np.repeat(values, lengths).astype(np.uint8))


def flat_indices(mask: Array, box: Box, shape: tuple[int, ...]) -> Array:
    """Where `mask`, which fills `box`, is set."""
    places = tuple(found + side.start for found, side in zip(np.nonzero(mask), box, strict=True))
    return np.asarray(np.ravel_multi_index(places, shape), np.int64)
