"""Turn a scan in any of the 48 axis orders to the standard one and back, without resampling."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from .boxes import Array
from .volume import Grid, Volume

# Slices run to the head, rows to the back, columns to the patient's left.
_STANDARD = np.eye(3)[::-1]


@dataclass(frozen=True)
class Orientation:
    """New axis n is the old axis `order[n]`, reversed if n is in `flipped`."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]

    @classmethod
    def of(cls, grid: Grid, like: Grid | None = None) -> Orientation:
        """The turn that brings `grid` nearest to the standard orientation, or to that of `like`."""
        wanted = _STANDARD if like is None else like.affine[:3, :3] / like.spacing
        cosines = wanted.T @ (grid.affine[:3, :3] / grid.spacing)
        order = max(itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        return cls(order, tuple(new for new, old in enumerate(order) if cosines[new, old] < 0))

    def turn_array(self, array: Array) -> Array:
        return np.flip(array.transpose(self.order), self.flipped)

    def turn_array_back(self, array: Array) -> Array:
        return np.flip(array, self.flipped).transpose([self.order.index(axis) for axis in range(3)])

    def led_by(self, old_axis: int) -> Orientation:
        """The same, but with this axis moved to the front."""
        places = sorted(range(3), key=lambda place: self.order[place] != old_axis)
        flipped = tuple(new for new, place in enumerate(places) if place in self.flipped)
        return Orientation(tuple(self.order[place] for place in places), flipped)

    def turn_grid(self, grid: Grid) -> Grid:
        shape = tuple(grid.shape[axis] for axis in self.order)
        affine = grid.affine[:, [*self.order, 3]]
        for axis in self.flipped:
            affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
            affine[:, axis] *= -1
        return Grid(shape, affine)

    def turn(self, volume: Volume) -> Volume:
        return Volume(self.turn_array(volume.array), self.turn_grid(volume.grid))


NO_TURN = Orientation((0, 1, 2), ())
ALL_ORIENTATIONS = tuple(
    Orientation(order, flipped)
    for order in itertools.permutations(range(3))
    for count in range(4)
    for flipped in itertools.combinations(range(3), count)
)


def upright(volume: Volume) -> Volume:
    """A view of `volume` in the standard orientation."""
    return Orientation.of(volume.grid).turn(volume)


def lying_straight(leftward: Array) -> Orientation:
    """The quarter turns about its long axis that put an upright array's patient on their back.

    `leftward` is the way from their right to their left in that array, in millimetres.
    """
    _, down, across = leftward
    if abs(across) >= abs(down):
        return Orientation((0, 1, 2), () if across >= 0 else (1, 2))
    return Orientation((0, 2, 1), (1,) if down > 0 else (2,))
