"""A loop that a reader has drawn on one slice."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..imaging.boxes import Array, Voxel
from ..imaging.volume import Grid
from ..support.errors import COVIDSegError


class Outline:
    def __init__(self, grid: Grid, corners: Array) -> None:
        """`corners` are indices of the scan, and may have fractions."""
        if len(corners) < 3:
            raise COVIDSegError("A loop needs three points or more. Click round the area, then right-click.")
        extents = np.ptp(corners, axis=0)
        self.axis = int(extents.argmin())
        """The one across its slice."""
        if extents[self.axis] > 1:
            raise COVIDSegError("Draw the whole loop on one slice, in a view that is not turned against the scan.")
        middle = np.rint(corners.min(axis=0) + extents / 2).astype(int)
        if (middle < 0).any() or (middle >= grid.shape).any():
            raise COVIDSegError("That loop is outside the scan.")
        self.middle: Voxel = tuple(middle.tolist())
        self.radius_mm = float((extents * grid.spacing).max() / 2)
        self._corners = corners

    def prism(self, first: Array, steps: Array, shape: Sequence[int]) -> Array:
        """What the loop holds, on every slice of a lattice that begins at the scan's index `first`."""
        height, width = np.delete(shape, self.axis).tolist()
        image = Image.new("1", (width, height))
        corners = np.delete((self._corners - first) / steps, self.axis, axis=1)[:, ::-1]
        ImageDraw.Draw(image).polygon(np.rint(corners).ravel().tolist(), fill=1)
        return np.broadcast_to(np.expand_dims(np.array(image), self.axis), shape)
