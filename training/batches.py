"""Draw the batches of coming steps while a GPU works on this one."""

import itertools
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import torch

_THREADS = 4


def drawn_in_turn[T](draw: Callable[[int], T], first_step: int, device: torch.device) -> Generator[T]:
    """Yield `draw(step)` for each step in order. A CPU has no time to spare, and MPS allows only one thread."""
    steps = itertools.count(first_step)
    if device.type != "cuda":
        yield from map(draw, steps)
        return
    with ThreadPoolExecutor(_THREADS) as threads:
        coming = deque(threads.submit(draw, step) for step in itertools.islice(steps, _THREADS))
        for step in steps:
            coming.append(threads.submit(draw, step))
            yield coming.popleft().result()
