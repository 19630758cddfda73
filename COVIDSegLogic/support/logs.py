"""The log that a user can attach to a bug report.

Nothing in it may identify a patient, so it gets no path, no DICOM value and no error's message, which may quote either.
"""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("COVIDSeg")
# Without a handler, Python would print warnings that the user has already been told in other words.
log.addHandler(logging.NullHandler())


def log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)


def log_failure(error: BaseException) -> None:
    """Its type and where in the code it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    trail = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    log.info("%s at %s", type(error).__name__, trail)
    if error.__cause__:
        log_failure(error.__cause__)


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    log.info("%s took %.2f s", step, time.perf_counter() - start)
