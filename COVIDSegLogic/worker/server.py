"""The worker's main loop: one job at a time, from standard input."""

import importlib
import os
import shutil
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..support.errors import CancelledError, COVIDSegError, one_line
from . import messages


def serve(folder: Path) -> None:
    # Slicer shares the cores, and threads that spin while they wait then take nearly twice as long.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints goes to the log, not among the messages.
    os.dup2(2, 1)
    try:
        # A closed pipe means that Slicer has gone.
        with suppress(BrokenPipeError):
            replies.write(b"\n" + messages.encode({"pid": os.getpid()}, folder))
            replies.flush()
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
        send(result=_jobs()[request["name"]](report, **request["arguments"]))
    except ImportError as error:
        problem = f"A package is missing or broken in {sys.executable}: {one_line(error)}."
        send(error=f"{problem} Install it again, or give the worker another Python.", restart=True)
    except Exception as error:  # The worker outlives any one job.
        if not isinstance(error, COVIDSegError):
            traceback.print_exc()
        send(error=one_line(error))


def _jobs() -> dict[str, Callable[..., Any]]:
    try:
        importlib.import_module("torch")
    except OSError as error:  # As when one of its libraries does not load.
        raise ImportError(f"torch ({error})") from error
    from .jobs import JOBS

    return JOBS
