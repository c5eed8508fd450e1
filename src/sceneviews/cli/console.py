"""What a user sees: plain messages, and mistakes and interruptions without a traceback."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import readable

_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(readable(record.getMessage()), file=sys.stderr)


def is_first_rank() -> bool:
    """By what torchrun, Lightning and srun put in the environment, which is known before the ranks have met."""
    return all(os.environ.get(name, "0") == "0" for name in _RANK_VARIABLES)


@contextmanager
def speaking() -> Iterator[None]:
    """Show this package's messages on standard error. Of several ranks, all but the first show only errors."""
    logger = logging.getLogger("sceneviews")
    handlers, propagate, level = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO if is_first_rank() else logging.ERROR)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


def print_any_text() -> None:
    """Escape what the terminal's encoding cannot show, as standard error already does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def describe(error: OSError) -> str:
    cause = error.strerror or str(error)
    return f"{cause}: {error.filename}" if error.filename else cause


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the command with one message for each error that a user can fix."""
    try:
        yield
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SceneviewsError as error:
        fail(str(error))
    except OSError as error:
        fail(describe(error))
    except MemoryError:
        fail("out of memory; try fewer clips or narrower features")


@contextmanager
def plain_stops() -> Iterator[None]:
    """Let SIGTERM unwind the command as Ctrl+C does. Either ends it with one message and the shell's usual status."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except BaseException as error:
            # A library may turn the interruption into an error of its own, or into an exit with status 0.
            if not received and not isinstance(error, KeyboardInterrupt):
                raise
            cause = signal.Signals(received[0] if received else signal.SIGINT)
            fail(f"stopped by {cause.name}; finished work is kept, and the same command takes it up again", 128 + cause)


def fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {readable(message)}", file=sys.stderr)
    raise SystemExit(status)
