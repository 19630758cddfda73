"""Use several cores for numpy's and scipy's work, which releases the interpreter."""

import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

# More threads than this wait for memory or for the interpreter.
_THREADS = min(4, os.cpu_count() or 1)


def in_parallel[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, items))


def by_slice[R](work: Callable[[int], R], count: int) -> list[R]:
    """Each thread takes one run of slices, as handing them out one by one would cost more than it saves."""
    runs = itertools.batched(range(count), max(1, -(-count // _THREADS)))
    return [result for run in in_parallel(lambda run: list(map(work, run)), runs) for result in run]


def share_cores_fairly() -> None:
    """Call before torch is imported. Its threads would spin while they wait, and be several times slower whenever
    another program, such as Slicer, uses a core."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
