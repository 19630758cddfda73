"""How well two masks agree."""

import numpy as np

from ..imaging.boxes import Array, bounding_box


def dice(first: Array, second: Array) -> float:
    """Two empty masks agree fully."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


def overlap_scores(predicted: Array, truth: Array) -> dict[str, float]:
    """With nothing predicted, precision is 1 only if there was nothing to find; recall is its mirror image."""
    both, found, real = (int(np.count_nonzero(mask)) for mask in (predicted & truth, predicted, truth))
    return {
        "dice": dice(predicted, truth),
        "precision": both / found if found else float(not real),
        "recall": both / real if real else float(not found),
    }


def hausdorff_mm(first: Array, second: Array, affine: Array) -> float | None:
    """The furthest that a voxel of either mask lies from the other mask. None if only one is empty."""
    from scipy import ndimage, spatial

    box = bounding_box(first | second)
    if box is None:
        return 0.0
    first, second = first[box], second[box]
    if not (first.any() and second.any()):
        return None

    def furthest(source: Array, target: Array) -> float:
        surface = target & ~ndimage.binary_erosion(target, np.ones((3, 3, 3), bool))
        tree = spatial.KDTree(np.argwhere(surface) @ affine[:3, :3].T)
        return float(tree.query(np.argwhere(source & ~target) @ affine[:3, :3].T, workers=-1)[0].max(initial=0))

    return max(furthest(first, second), furthest(second, first))
