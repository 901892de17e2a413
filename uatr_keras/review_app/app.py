"""The Flask application of the review page. It rejects cross-origin requests."""

import math
from http import HTTPStatus
from typing import Any

import flask
from flask import request
from werkzeug.exceptions import HTTPException

from uatr_keras.errors import UatrError
from uatr_keras.review_app.playback import encode_playback_wav
from uatr_keras.review_app.schema import TransitEdit
from uatr_keras.review_app.session import EditConflictError, ReviewSession
from uatr_keras.review_app.spectrogram import render_spectrogram_png
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.utils.validation import require

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; media-src blob:; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MAX_REQUEST_BYTES = 2**16
_MIN_FREQUENCY_HZ = 10.0
_MAX_FREQUENCY_HZ = 2e6
_MIN_VIEW_DURATION_S = 0.1
_MAX_VIEW_DURATION_S = 1e5


def create_app(session: ReviewSession) -> flask.Flask:
    """Create the WSGI application that serves the page and the JSON and media of `session`."""
    app = flask.Flask(__name__)
    app.config.update(
        TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES
    )
    app.before_request(_reject_cross_origin_request)
    app.after_request(_add_response_headers)
    for error_type in (UatrError, OSError, HTTPException):
        app.register_error_handler(error_type, _make_error_response)

    def get_requested_source() -> tuple[Recorder, int]:
        """Return the recorder in the query, and the survey's channel."""
        results = session.results
        recorder_index = int(_parse_query_number("recorder_index", 0, len(results.recorders) - 1))
        return results.recorders[recorder_index], results.metadata.channel

    @app.get("/")
    def get_page() -> flask.Response:
        return app.send_static_file("review.html")

    @app.get("/state")
    def get_state() -> dict[str, Any]:
        return session.get_state(
            request.args.get("results_version", ""), request.args.get("since_line", -1, int)
        )

    @app.post("/decision")
    def post_decision() -> dict[str, Any]:
        edit = TransitEdit.from_json(request.get_json())
        session.save_decision(request.args.get("results_version", ""), edit)
        return get_state()

    @app.post("/class")
    def post_class() -> dict[str, Any]:
        class_name = request.get_json()
        require(
            isinstance(class_name, str), f"The class name must be a string, got {class_name!r}."
        )
        session.add_class(class_name)
        return get_state()

    @app.get("/similarity")
    def get_similarity() -> dict[str, float]:
        return session.compute_similarity(request.args["id"])

    @app.get("/spectrogram")
    def get_spectrogram() -> flask.Response:
        start = _parse_query_number("start")
        end = _parse_query_number("end", start + _MIN_VIEW_DURATION_S, start + _MAX_VIEW_DURATION_S)
        low_hz = _parse_query_number("low_hz", _MIN_FREQUENCY_HZ, _MAX_FREQUENCY_HZ / 2)
        high_hz = _parse_query_number("high_hz", low_hz + 1, _MAX_FREQUENCY_HZ)
        png_bytes = render_spectrogram_png(*get_requested_source(), (start, end), (low_hz, high_hz))
        return flask.Response(png_bytes, mimetype="image/png")

    @app.get("/audio")
    def get_audio() -> flask.Response:
        wav_bytes = encode_playback_wav(*get_requested_source(), _parse_query_number("start"))
        return flask.Response(wav_bytes, mimetype="audio/wav")

    return app


def _reject_cross_origin_request() -> None:
    """Abort with 403 if another origin sent the request. A link to the page itself is allowed."""
    server_origin = request.host_url.removesuffix("/")
    has_foreign_origin = request.headers.get("Origin", server_origin) != server_origin
    is_cross_origin_fetch = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if has_foreign_origin or (is_cross_origin_fetch and request.path != "/"):
        flask.abort(HTTPStatus.FORBIDDEN)


def _add_response_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_RESPONSE_HEADERS)
    return response


def _make_error_response(error: Exception) -> tuple[dict[str, str], int]:
    """Convert `error` to a JSON body and an HTTP status code."""
    if isinstance(error, HTTPException):
        return {"error": error.description or error.name}, error.code or HTTPStatus.BAD_REQUEST
    if isinstance(error, OSError):
        status = HTTPStatus.INTERNAL_SERVER_ERROR
    elif isinstance(error, EditConflictError):
        status = HTTPStatus.CONFLICT
    else:
        status = HTTPStatus.BAD_REQUEST
    return {"error": str(error)}, status


def _parse_query_number(name: str, minimum: float = -1e10, maximum: float = 1e10) -> float:
    """Return the query parameter `name`, which must be a number from `minimum` to `maximum`."""
    value = request.args.get(name, math.nan, float)
    require(
        minimum <= value <= maximum,
        f"{name} must be between {minimum:g} and {maximum:g}, got {request.args.get(name)}.",
    )
    return value
