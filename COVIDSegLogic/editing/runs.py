"""Runs of voxels with a value each. Joining or comparing two sets works only on the stretch where they differ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..imaging.boxes import Array
from ..imaging.flat import NO_VOXELS, spread, union

_FREE = 255


class Runs(NamedTuple):
    """In rising flat indices, with no overlap. Each ends before its `ends`."""

    starts: Array
    ends: Array
    values: Array

    @classmethod
    def of(cls, indices: Array, values: Array) -> Runs:
        if not len(indices):
            return cls(NO_VOXELS, NO_VOXELS, values)
        last = np.flatnonzero((np.diff(indices) != 1) | (values[1:] != values[:-1]))
        first = np.append(0, last + 1)
        return cls(indices[first], indices[np.append(last, -1)] + 1, values[first])

    @property
    def lengths(self) -> Array:
        return np.asarray(self.ends - self.starts)

    @property
    def indices(self) -> Array:
        return spread(self.starts, self.lengths)

    def part(self, which: slice | Array) -> Runs:
        return Runs(*(column[which] for column in self))

    def meeting(self, first: int, last: int) -> slice:
        """The runs that hold or touch a voxel in this stretch."""
        return slice(int(np.searchsorted(self.ends, first)), int(np.searchsorted(self.starts, last + 1, "right")))

    def found_in(self, indices: Array) -> tuple[Array, Array, Array]:
        """For runs near `indices`: where in them each begins, how many of them it holds, and its value."""
        near = self.part(self.meeting(indices[0], indices[-1]) if len(indices) else slice(0))
        first, last = np.searchsorted(indices, near.starts), np.searchsorted(indices, near.ends)
        return first, last - first, near.values

    def under(self, later: Runs) -> Runs:
        """`later`, which must not be empty, wins where they overlap."""
        near = self.meeting(later.starts[0], later.ends[-1] - 1)
        joined = self.part(near)._under(later) if near.start < near.stop else later
        parts = self.part(slice(near.start)), joined, self.part(slice(near.stop, None))
        return Runs(*map(np.concatenate, zip(*parts, strict=True)))

    def differing_from(self, other: Runs) -> Array:
        """The voxels that the two do not hold alike."""
        own = self
        for _ in ("start", "end"):
            alike = own._count_alike(other)
            own, other = (runs.part(slice(alike, None)).part(slice(None, None, -1)) for runs in (own, other))
        if not len(own.starts) or not len(other.starts):
            return union(own.indices, other.indices)
        edges, own_values, other_values = own._side_by_side(other)
        return Runs(edges[:-1], edges[1:], own_values).part(np.flatnonzero(own_values != other_values)).indices

    def _count_alike(self, other: Runs) -> int:
        """How many runs both begin with."""
        count = min(len(self.starts), len(other.starts))
        differs = np.logical_or.reduce([a[:count] != b[:count] for a, b in zip(self, other, strict=True)])
        return int(differs.argmax()) if differs.any() else count

    def _under(self, later: Runs) -> Runs:
        edges, own, others = self._side_by_side(later)
        values = np.where(others == _FREE, own, others)
        first = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
        runs = Runs(edges[first], edges[np.append(first[1:], -1)], values[first])
        return runs.part(np.flatnonzero(runs.values != _FREE))

    def _side_by_side(self, other: Runs) -> tuple[Array, Array, Array]:
        """The edges of the stretches in which neither changes, and the values that each has in them."""
        edges = np.concatenate([np.column_stack([runs.starts, runs.ends]).ravel() for runs in (self, other)])
        # A stable sort merges the two in one pass, and its order counts how many edges of each have gone by.
        order = np.argsort(edges, kind="stable")
        edges, own_passed = edges[order], np.cumsum(order < 2 * len(self.starts))
        last = np.flatnonzero(edges[1:] != edges[:-1])
        own_passed = own_passed[last]
        return edges[np.append(last, -1)], self._after_edges(own_passed), other._after_edges(last + 1 - own_passed)

    def _after_edges(self, counts: Array) -> Array:
        values = np.full(2 * len(self.starts) + 1, _FREE, np.uint8)
        values[1::2] = self.values
        return np.asarray(values[counts])
