"""Grow a mask as the bits of one long integer, where a step along an axis is a shift of eight voxels to the byte."""

import numpy as np

from ..imaging.boxes import Array


def grown(mask: Array, counts: Array) -> Array:
    """By this many steps along each axis, to about a ball: a diamond and a box in turn."""
    if not (counts > 0).any():
        return mask
    # The empty border keeps a step from reaching the next row or slice across the edge.
    padded = np.zeros(np.add(mask.shape, (0, 1, 1)), bool)
    padded[:, 1:, 1:] = True
    inside = _as_integer(padded)
    padded[:, 1:, 1:] = mask
    bits = _as_integer(padded)
    for done in range(int(counts.max())):
        before = bits
        for axis in np.flatnonzero(counts > done):
            source, shift = before if done % 2 == 0 else bits, padded.strides[axis]
            bits |= (source << shift | source >> shift) & inside
    packed = np.frombuffer(bits.to_bytes(-(-padded.size // 8), "little"), np.uint8)
    return np.unpackbits(packed, count=padded.size, bitorder="little").view(bool).reshape(padded.shape)[:, 1:, 1:]


def _as_integer(mask: Array) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
