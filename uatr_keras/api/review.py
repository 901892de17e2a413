"""`review`: serve the local web page for correcting the transits of a survey."""

from pathlib import Path

from uatr_keras.api.arguments import public_api
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.utils.validation import require_in_range


@public_api()
def review(survey: str | Path, *, port: int = 0, browser: bool = True) -> None:
    """Serve the page for listening to a survey's transits and correcting them, until Ctrl-C.

    Args:
        survey: The output directory of `uatr_keras.survey`.
        port: The TCP port on 127.0.0.1, or 0 to select a free one.
        browser: Whether to open the page in the default browser.

    Raises:
        UatrError: If `survey` is not a finished survey, or if `port` is invalid or unavailable.

    Example:
        uatr_keras.review("site")
    """
    from uatr_keras.review_app.server import run_review_server

    require_in_range(port, "port", 0, 65_535)
    run_review_server(SurveyDirectory(Path(survey)), port, open_browser=browser)
