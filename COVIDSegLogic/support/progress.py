"""How long work reports on itself."""

from collections.abc import Callable

type Progress = Callable[[float, str], None]
"""Takes the share done, from 0 to 1, and what is being done. It may raise to stop the work."""


def silent(share: float, stage: str) -> None:
    """Report to nobody."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Give one step of a longer job its own scale from 0 to 1."""
    return lambda share, stage: progress(start + share * (end - start), stage)
