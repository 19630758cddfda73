"""Run independent tasks on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence

from ..support.errors import COVIDSegError


def on_cluster[Item, Answer](
    scheduler: str, work: Callable[[Item], Answer], items: Sequence[Item]
) -> Iterator[tuple[Item, Answer | Exception]]:
    """As they finish. Dask gives a dead worker's task to another, and gives up on one that kills several."""
    try:
        import distributed
    except ImportError as error:
        raise COVIDSegError("--scheduler needs Dask. Install this package with its cluster extra.") from error
    try:
        client = distributed.Client(scheduler, timeout=20)
    except (OSError, ValueError) as error:
        raise COVIDSegError(
            f"No Dask scheduler answers at {scheduler}. Start one, or leave --scheduler out."
        ) from error
    with client:
        tasks = {client.submit(work, item, pure=False): item for item in items}
        for task in distributed.as_completed(tasks):
            try:
                yield tasks[task], task.result()
            except Exception as error:
                yield tasks[task], error
