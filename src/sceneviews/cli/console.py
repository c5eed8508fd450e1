"""What a user sees: plain messages, and mistakes without a traceback."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from sceneviews.core.errors import SceneviewsError


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def speak() -> None:
    """Show this package's messages, once, and no library's warnings."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    logger = logging.getLogger("sceneviews")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO if os.environ.get("LOCAL_RANK", "0") == "0" else logging.ERROR)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SceneviewsError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
    except MemoryError:
        fail("out of memory; try fewer clips or narrower features")
    except KeyboardInterrupt:
        fail("stopped; finished work is kept, and the same command takes it up again", 130)


def fail(message: str, status: int = 1) -> None:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(status)
