"""Find the patient's body in an axial slice."""

import numpy as np

from .boxes import Array

BODY_ABOVE_HU = -400
THINNEST_BODY_MM = 8


def body_in(solid: Array, pixel_mm: Array) -> Array:
    """The largest solid with all that it encloses, once its thin ties to the table and blankets are cut."""
    from scipy import ndimage  # Slow to import, and most commands never get here.

    width = np.ceil(THINNEST_BODY_MM / pixel_mm).astype(int).tolist()
    parts, count = ndimage.label(ndimage.grey_opening(solid.view(np.uint8), width))
    if not count:
        return np.zeros_like(solid)
    return np.asarray(ndimage.binary_fill_holes(parts == np.bincount(parts[parts > 0]).argmax()))
