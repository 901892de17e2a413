"""Debounced rewriting of a survey's tables and report during a review.

For a long deployment a rewrite takes seconds, so it runs in a subprocess and does not block the
server. That subprocess runs this module as a script.
"""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

from uatr_keras.errors import UatrError
from uatr_keras.reports.survey_outputs import write_survey_outputs
from uatr_keras.surveys.survey_directory import SurveyDirectory

logger = logging.getLogger(__name__)

_DEBOUNCE_S = 3.0
_SUBPROCESS_NICENESS = 10
# The subprocess's working directory, so that it imports this copy of the package.
_IMPORT_ROOT = Path(__file__).parents[2]


class OutputRefresher:
    """A background thread that runs one refresh at a time, and coalesces pending requests.

    Args:
        directory: The survey whose outputs are rewritten.

    Attributes:
        error_message: The cause of the last refresh's failure; empty if it succeeded.
    """

    def __init__(self, directory: SurveyDirectory) -> None:
        self.error_message = ""
        self._survey_path = directory.path.resolve()
        self._condition = threading.Condition()
        self._is_pending = False
        self._is_closed = False
        self._thread = threading.Thread(target=self._run_worker_loop, daemon=True)
        self._thread.start()

    def schedule_refresh(self) -> None:
        """Request a refresh, which starts after `_DEBOUNCE_S` without a further request."""
        with self._condition:
            self._is_pending = True
            self._condition.notify()

    def close(self) -> None:
        """Run any pending refresh immediately, and wait for the thread to exit."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()

    def _run_worker_loop(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._is_pending or self._is_closed)
                # Each notification restarts the debounce interval.
                while not self._is_closed and self._condition.wait(_DEBOUNCE_S):
                    pass
                if not self._is_pending:
                    return
                self._is_pending = False
            self._run_subprocess()

    def _run_subprocess(self) -> None:
        """Rewrite the outputs in a subprocess, log its stderr and update `error_message`."""
        process = subprocess.run(
            [sys.executable, "-m", __name__, self._survey_path],
            cwd=_IMPORT_ROOT,
            capture_output=True,
            text=True,
            errors="replace",
            start_new_session=True,  # Ctrl-C in the terminal must not interrupt the subprocess.
        )
        stderr_text = process.stderr.strip()
        if process.returncode:
            last_line = stderr_text.rpartition("\n")[2]
            self.error_message = (
                f"The decisions are saved, but the tables and report were not updated: {last_line}"
            )
        else:
            self.error_message = ""
        if warning_message := self.error_message or stderr_text:
            logger.warning("%s", warning_message)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(_SUBPROCESS_NICENESS)
    try:
        write_survey_outputs(SurveyDirectory(Path(sys.argv[1])), include_levels=False)
    except (OSError, UatrError) as error:
        sys.exit(str(error))
