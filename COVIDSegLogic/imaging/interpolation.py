"""Linear resampling as one matrix for each axis."""

import numpy as np

from .boxes import Array


def axis_weights(size: int, new_size: int) -> Array:
    """A (new_size, size) matrix that interpolates linearly, and averages when it shrinks."""
    ratio = size / new_size
    centres = (np.arange(new_size, dtype=np.float32) + 0.5) * ratio - 0.5
    weights = np.maximum(1 - np.abs(np.arange(size, dtype=np.float32) - centres[:, None]) / max(ratio, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def resized(array: Array, shape: tuple[int, ...]) -> Array:
    """For small arrays. Whole scans go through `inference.resampling`, in slabs and on the GPU."""
    slices, rows, columns = map(axis_weights, array.shape, shape)
    return np.asarray(np.tensordot(slices, rows @ (array.astype(np.float32) @ columns.T), 1))
