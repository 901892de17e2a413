"""The `uatr` command: parses flags, calls a public function, and prints its result or error."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import uatr_keras
from uatr_keras.cli.console import configure_logging, print_error
from uatr_keras.cli.parser import parse_command
from uatr_keras.errors import UatrError
from uatr_keras.runtime import initialization

_EXIT_FAILURE = 1
_EXIT_INTERRUPTED = 130
_GC_ALLOCATION_THRESHOLD = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command line without the program name. Defaults to `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 for invalid input, and 130 after Ctrl-C.

    Raises:
        SystemExit: With status 0 after printing help, or 2 for an unknown command or flag.
    """
    is_entry_point = arguments is None
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments[:1] == ["--version"]:
        print(uatr_keras.__version__)
        return 0
    _configure_process(is_entry_point)
    configure_logging(arguments)
    try:
        command, explicit_arguments = parse_command(arguments)
        return command.execute(explicit_arguments)
    except UatrError as error:
        print_error(str(error))
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Flushing stdout at exit must not raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        description = error.strerror or str(error)
        print_error(f"{description}: {error.filename}" if error.filename else description)
    except KeyboardInterrupt as interrupt:
        print(f"\nStopped. {interrupt}".rstrip(), file=sys.stderr)
        return _EXIT_INTERRUPTED
    return _EXIT_FAILURE


def _configure_process(is_entry_point: bool) -> None:
    """Set process-wide options. The garbage collector is only tuned if `is_entry_point`."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # Idle threads would busy-wait.
    initialization.owns_process = "keras" not in sys.modules
    if is_entry_point:
        # Imports allocate about a million permanent objects. Scanning them for cycles, during the
        # imports and again at exit, would take a fifth of the run time of a short command.
        gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
        atexit.register(gc.freeze)
