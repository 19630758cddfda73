"""Connected pieces of a mask, found among its runs along the rows, which are far fewer than its voxels."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

from .boxes import Array
from .flat import spread


def pieces_of_runs(starts: Array, ends: Array, offsets: Iterable[int], reach: int = 0) -> Array:
    """Each run's piece. Runs are joined if they overlap, or come within `reach`, when one is moved by an offset.

    The flat indices must be of a grid with an empty border, so that no run meets another across an edge.
    """
    runs, neighbours = [], []
    for offset in offsets:
        first = np.searchsorted(ends, starts + offset - reach, "right")
        last = np.searchsorted(starts, ends + offset + reach)
        runs.append(np.repeat(np.arange(len(starts)), last - first))
        neighbours.append(spread(first, last - first))
    pairs = np.concatenate(runs), np.concatenate(neighbours)
    graph = coo_array((np.ones(len(pairs[0]), bool), pairs), (len(starts), len(starts)))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def touching_pieces(indices: Array, shape: Sequence[int]) -> list[Array]:
    """Split at least one rising flat index into the sets that touch, even at a corner."""
    first = np.flatnonzero((np.diff(indices, prepend=-2) != 1) | (indices % shape[2] == 0))
    lengths = np.diff(first, append=len(indices))
    _, rows, columns = bordered = np.add(shape, (0, 1, 1)).tolist()
    starts = np.ravel_multi_index(np.unravel_index(indices[first], shape), bordered)
    offsets = [columns, *((rows + step) * columns for step in (-1, 0, 1))]
    pieces = pieces_of_runs(np.asarray(starts), starts + lengths, offsets, reach=1)
    order = np.argsort(pieces, kind="stable")
    edges = np.searchsorted(pieces[order], np.arange(pieces.max() + 2))
    groups = (order[start:stop] for start, stop in itertools.pairwise(edges))
    return [spread(indices[first[runs]], lengths[runs]) for runs in groups]
