"""Run-length coding, which makes a mask small enough to keep in a tag or a JSON file."""

import base64
import zlib

import numpy as np

from ..imaging.boxes import Array


def encode(array: Array) -> Array:
    """Two rows: the flat index where each run starts, and its value."""
    rows = []
    for number, plane in enumerate(array):
        flat = plane.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        rows.append(np.stack([starts + number * flat.size, flat[starts]]))
    return np.concatenate(rows, axis=1).astype("<i8")


def decode(runs: Array, shape: tuple[int, ...]) -> Array:
    starts, values = runs
    return np.repeat(values.astype(np.uint8), np.diff(starts, append=np.prod(shape))).reshape(shape)


def to_text(rows: Array) -> str:
    """Pack rows of integers, of which the first rises."""
    steps = np.vstack([np.diff(rows[0], prepend=0), rows[1:]]).astype("<i8")
    return base64.b64encode(_deflated(steps.tobytes())).decode("ascii")


def _deflated(data: bytes) -> bytes:
    """Each edit packs all the pins again, and isal is several times as quick. Slicer lacks it until the first use."""
    try:
        from isal import isal_zlib
    except ImportError:
        return zlib.compress(data, 1)
    return bytes(isal_zlib.compress(data, 1))


def from_text(text: str, row_count: int) -> Array:
    steps = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8").reshape(row_count, -1)
    return np.vstack([np.cumsum(steps[0]), steps[1:]])
