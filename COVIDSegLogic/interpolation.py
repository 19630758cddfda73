"""Linear resampling as one matrix for each axis."""

from collections.abc import Sequence

import numpy as np

from .volume import Array


def weights_at(centres: Array, size: int, step: float) -> Array:
    """A (centres, size) matrix that interpolates linearly, and averages when the `step` between centres is over 1."""
    distances = np.abs(np.arange(size, dtype=np.float32) - centres.clip(-0.499, size - 0.501)[:, None])
    weights = np.maximum(1 - distances / max(step, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def axis_weights(size: int, new_size: int) -> Array:
    """Between two grids that cover the same space."""
    ratio = size / new_size
    return weights_at((np.arange(new_size, dtype=np.float32) + 0.5) * ratio - 0.5, size, ratio)


def interpolated(array: Array, weights: Sequence[Array]) -> Array:
    """For small arrays. Whole scans go through `inference.resampling`, in slabs and on the GPU."""
    slices, rows, columns = weights
    return np.asarray(np.tensordot(slices, rows @ (array.astype(np.float32, copy=False) @ columns.T), 1))


def resized(array: Array, shape: tuple[int, ...]) -> Array:
    return interpolated(array, list(map(axis_weights, array.shape, shape)))
