"""The HTTP server of the review page."""

import logging
import sys
import webbrowser

import waitress

from uatr_keras.errors import UatrError
from uatr_keras.review_app.app import create_app
from uatr_keras.review_app.session import ReviewSession
from uatr_keras.runtime import initialization
from uatr_keras.surveys.survey_directory import SurveyDirectory

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_THREAD_COUNT = 8
# Rendering a spectrogram reacquires the GIL about a thousand times. With the default interval of
# 5 ms it would stall while another thread saves a decision.
_GIL_SWITCH_INTERVAL_S = 0.0002


def run_review_server(directory: SurveyDirectory, port: int, *, open_browser: bool) -> None:
    """Serve the review page until interrupted, then finish any pending refresh of the outputs.

    Args:
        directory: The survey to review.
        port: The TCP port on the loopback interface, or 0 to select a free one.
        open_browser: Whether to open the page in the default browser.

    Raises:
        UatrError: If `directory` is not a finished survey, or if `port` is unavailable.
    """
    session = ReviewSession(directory)
    app = create_app(session)
    try:
        server = waitress.create_server(app, host=_HOST, port=port, threads=_THREAD_COUNT)
    except OSError as error:
        raise UatrError(
            f"--port {port} cannot be used: {error.strerror}. Omit --port to select a free port."
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # The previous server may have been killed before it refreshed the outputs.
    if directory.review_log_path.exists():
        session.output_refresher.schedule_refresh()
    url = f"http://{_HOST}:{server.effective_port}/"
    logger.info("Review at %s . Each decision is saved immediately. Press Ctrl-C to stop.", url)
    if open_browser:
        webbrowser.open(url)
    if initialization.owns_process:
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    try:
        server.run()
    finally:
        server.close()
        session.output_refresher.close()
