"""The worker's main loop: one job at a time, from standard input."""

import importlib
import logging
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..support.errors import CancelledError, one_line
from ..support.logs import log, log_failure, timed
from ..support.threads import share_cores_fairly
from . import messages


class _Forwarder(logging.Handler):
    """Sends the log to the client, which adds it to Slicer's."""

    def __init__(self, folder: Path, replies: BinaryIO) -> None:
        super().__init__()
        self._folder, self._replies = folder, replies

    def emit(self, record: logging.LogRecord) -> None:
        self._replies.write(messages.encode({"log": record.getMessage(), "level": record.levelno}, self._folder))
        self._replies.flush()


def serve(folder: Path) -> None:
    share_cores_fairly()
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints goes to the log, not among the messages.
    os.dup2(2, 1)
    try:
        # A closed pipe means that Slicer has gone.
        with suppress(BrokenPipeError):
            replies.write(b"\n" + messages.encode({"pid": os.getpid()}, folder))
            replies.flush()
            log.addHandler(_Forwarder(folder, replies))
            log.setLevel(logging.INFO)
            for line in sys.stdin.buffer:
                _run(messages.decode(line, folder), folder, replies)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run(request: dict[str, Any], folder: Path, replies: BinaryIO) -> None:
    def send(**reply: Any) -> None:
        replies.write(messages.encode({"job": request["job"], **reply}, folder))
        replies.flush()

    def report(share: float, stage: str, **details: Any) -> None:
        if messages.cancel_flag(folder, request["job"]).exists():
            raise CancelledError("Cancelled.")
        send(share=share, stage=stage, details=details)

    try:
        jobs, arguments = _jobs(), request["arguments"]
        with timed(f"The job {request['name']}"):
            result = jobs[request["name"]](report, **arguments)
        send(result=result)
    except ImportError as error:
        problem = f"A package is missing or broken in {sys.executable}: {one_line(error)}."
        send(error=f"{problem} Install it again, or give the worker another Python.", restart=True)
    except Exception as error:  # The worker outlives any one job.
        log_failure(error)
        send(error=one_line(error))


def _jobs() -> dict[str, Callable[..., Any]]:
    try:
        importlib.import_module("torch")
    except OSError as error:  # As when one of its libraries does not load.
        raise ImportError(f"torch ({error})") from error
    from .jobs import JOBS

    return JOBS
