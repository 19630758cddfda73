"""How well two masks agree."""

import numpy as np

from ..imaging.boxes import Array, box_round
from ..support.threads import in_parallel

_CELL_MM = 4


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
    from scipy import spatial

    box = box_round(first, second)
    first, second = first[box], second[box]
    if not (first.any() and second.any()):
        return None if first.any() or second.any() else 0.0

    def places(voxels: Array) -> Array:
        return np.asarray(np.column_stack(np.unravel_index(np.flatnonzero(voxels), voxels.shape)) @ affine[:3, :3].T)

    def furthest(masks: tuple[Array, Array]) -> float:
        source, target = masks
        if not len(outside := places(source > target)):
            return 0.0
        tree = spatial.KDTree(places(_surface(target)), balanced_tree=False, compact_nodes=False)
        # A point is no further away than one of its cell, plus the way between the two. So one search for each cell
        # rules most of them out.
        cells = (outside // _CELL_MM).astype(np.int64) @ (1 << np.array([0, 20, 40]))
        _, chosen, cell_of = np.unique(cells, return_index=True, return_inverse=True)
        distances = tree.query(outside[chosen])[0]
        at_most = distances[cell_of] + np.linalg.norm(outside - outside[chosen][cell_of], axis=1)
        return float(tree.query(outside[at_most >= distances.max()])[0].max())

    return max(in_parallel(furthest, [(first, second), (second, first)]))


def _surface(mask: Array) -> Array:
    """Its voxels that touch the outside, even at a corner."""
    inner = np.pad(mask, 1)
    for _ in range(3):
        inner = np.moveaxis(inner[:-2] & inner[1:-1] & inner[2:], 0, -1)
    return np.asarray(mask > inner)
