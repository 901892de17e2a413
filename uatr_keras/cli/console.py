"""Terminal output of the commands: log messages and errors."""

import logging
import sys
from collections.abc import Sequence
from typing import TextIO

from tqdm import tqdm

from uatr_keras.utils.formatting import replace_surrogates


class _TqdmHandler(logging.Handler):
    """Writes log records to `stream` without corrupting active progress bars."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Note: " if record.levelno == logging.WARNING else ""
        tqdm.write(prefix + replace_surrogates(record.getMessage()), self.stream)
        self.stream.flush()


def configure_logging(arguments: Sequence[str]) -> None:
    """Send the package's log to stdout, or to stderr if `arguments` sends results to stdout."""
    is_stdout_reserved = any(
        argument == "-" or argument.endswith(("/dev/stdout", "/fd/1")) for argument in arguments
    )
    logger = logging.getLogger("uatr_keras")
    logger.handlers = [_TqdmHandler(sys.stderr if is_stdout_reserved else sys.stdout)]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def print_error(message: str) -> None:
    """Print `message` to stderr, with the prefix "Error: "."""
    print(f"Error: {replace_surrogates(message)}", file=sys.stderr)


def report_bad_files(error_messages: Sequence[str]) -> int:
    """Print each of `error_messages`, and return the exit status: 1 if there are any, else 0."""
    for message in error_messages:
        print_error(message)
    return 1 if error_messages else 0
