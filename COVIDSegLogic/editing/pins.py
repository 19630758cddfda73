"""The voxels that a person has decided, which no model or threshold may change."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ..imaging.boxes import Array, Box
from ..imaging.flat import NO_VOXELS, as_mask, spread
from ..masks import run_lengths
from .runs import Runs


class Pins:
    """Kept as runs, so that a small edit stays quick after millions of voxels have been pinned."""

    def __init__(self, indices: Array = NO_VOXELS, values: Array = NO_VOXELS) -> None:
        """`indices` are flat and rising."""
        self._voxels: tuple[Array, Array] | None = indices, values.astype(np.uint8, copy=False)

    @cached_property
    def _runs(self) -> Runs:
        """Only once they are needed, since most pins are just drawn and dropped."""
        return Runs.of(self.indices, self.values)

    def __len__(self) -> int:
        return len(self._voxels[0]) if self._voxels else int(self._runs.lengths.sum())

    @property
    def indices(self) -> Array:
        return self._voxels[0] if self._voxels else self._runs.indices

    @property
    def values(self) -> Array:
        return self._voxels[1] if self._voxels else np.repeat(self._runs.values, self._runs.lengths)

    def has_value(self, value: int) -> bool:
        return bool((self._runs.values == value).any())

    @classmethod
    def where_different(cls, new: Iterable[Array], old: Array) -> Pins:
        """`new` gives one slice after another."""
        indices, values = [NO_VOXELS], [NO_VOXELS]
        for number, (plane, old_plane) in enumerate(zip(new, old, strict=True)):
            # Most slices are alike, and a bytearray compares several times as fast as an array.
            if bytearray(plane.data) != np.ascontiguousarray(old_plane).data:
                found = np.flatnonzero(plane != old_plane)
                indices.append(found + number * plane.size)
                values.append(plane.flat[found])
        return cls(np.concatenate(indices), np.concatenate(values))

    @classmethod
    def holding(cls, layer: Array, indices: Array) -> Pins:
        """Keep these voxels as they are in `layer`."""
        return cls(indices, layer.ravel()[indices])

    @classmethod
    def filling(cls, indices: Array, value: int) -> Pins:
        return cls(indices, np.full(len(indices), value, np.uint8))

    def then(self, later: Pins) -> Pins:
        return Pins._of_runs(self._runs.under(later._runs)) if len(later) else self

    def only(self, kept: Array) -> Pins:
        return Pins(self.indices[kept], self.values[kept])

    def among(self, indices: Array) -> Pins:
        first, counts, values = self._runs.found_in(indices)
        pinned = indices if counts.sum() == len(indices) else indices[spread(first, counts)]
        return Pins(pinned, np.repeat(values, counts))

    def differing_from(self, other: Pins) -> Array:
        """The voxels that are not pinned alike in both."""
        return NO_VOXELS if self is other else self._runs.differing_from(other._runs)

    def with_slices_reversed(self, shape: tuple[int, ...]) -> Pins:
        slices, within = np.divmod(self.indices, shape[1] * shape[2])
        indices = (shape[0] - 1 - slices) * (shape[1] * shape[2]) + within
        order = np.argsort(indices)
        return Pins(indices[order], self.values[order])

    def mask(self, box: Box, shape: tuple[int, ...]) -> Array:
        """Which voxels in `box` are pinned."""
        begin, end = np.array([box[0].start, box[0].stop]) * shape[1] * shape[2]
        return as_mask(self._runs.part(self._runs.meeting(begin, end)).indices, box, shape)

    @cached_property
    def text(self) -> str:
        return run_lengths.to_text(np.stack([self._runs.starts, self._runs.lengths, self._runs.values]))

    @classmethod
    def from_text(cls, text: str) -> Pins:
        starts, lengths, values = run_lengths.from_text(text, 3)
        return cls._of_runs(Runs(starts, starts + lengths, values.astype(np.uint8)))

    @classmethod
    def _of_runs(cls, runs: Runs) -> Pins:
        pins = cls()
        pins._voxels, pins._runs = None, runs
        return pins
