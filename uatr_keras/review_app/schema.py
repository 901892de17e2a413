"""The JSON objects that the review page and its server exchange.

`static/store.js` documents the same keys for the JavaScript side.
"""

from typing import Any, Self

import msgspec
from msgspec import Struct, field

from uatr_keras.errors import UatrError
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.review_log import Decision
from uatr_keras.surveys.transits import Transit
from uatr_keras.utils.validation import require

MAX_NAME_LENGTH = 100
_MAX_ABSOLUTE_TIME_S = 1e10
_MIN_TRANSIT_DURATION_S = 1


class TransitEdit(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The body of `POST /decision`.

    Attributes:
        transit_id: The edited transit. An unused identifier adds a transit.
        version: The transit's entry in `ReviewLog.versions` when the page showed it, or 0.
        clear: Whether to clear the transit's decision. The fields below are then ignored.
        recorder_index: Index of the transit's recorder.
        start: Start of the transit on that recorder's time axis.
        end: End of the transit on the recorder's time axis.
        is_vessel: False to reject the detection.
        class_name: The assigned class, or empty.
        vessel_name: The vessel's name, or empty.
    """

    transit_id: str = field(name="id")
    version: int = field(name="version")
    clear: bool = field(name="clear", default=False)
    recorder_index: int = field(name="recorder_index", default=0)
    start: float = field(name="start", default=0.0)
    end: float = field(name="end", default=1.0)
    is_vessel: bool = field(name="is_vessel", default=True)
    class_name: str = field(name="class_name", default="")
    vessel_name: str = field(name="vessel_name", default="")

    def __post_init__(self) -> None:
        require(
            abs(self.start) <= _MAX_ABSOLUTE_TIME_S and abs(self.end) <= _MAX_ABSOLUTE_TIME_S,
            f"start and end must be within ±{_MAX_ABSOLUTE_TIME_S:g} s, "
            f"got {self.start:g} and {self.end:g}.",
        )
        require(
            self.end - self.start >= _MIN_TRANSIT_DURATION_S,
            f"A transit's end must be at least {_MIN_TRANSIT_DURATION_S} s after its start, "
            f"got a duration of {self.end - self.start:g} s.",
        )
        for key, value in (
            ("id", self.transit_id),
            ("class_name", self.class_name),
            ("vessel_name", self.vessel_name),
        ):
            require(
                len(value) <= MAX_NAME_LENGTH,
                f"{key} must have at most {MAX_NAME_LENGTH} characters, got {len(value)}.",
            )

    @classmethod
    def from_json(cls, document: object) -> Self:
        """Validate and convert the parsed JSON `document`.

        Raises:
            UatrError: If a key is missing or unknown, or a value is invalid.
        """
        try:
            return msgspec.convert(document, cls)
        except msgspec.ValidationError as error:
            raise UatrError(f"The request body is not a valid edit: {error}.") from None


def serialize_transit(
    transit_id: str, transit: Transit, decision: Decision | None
) -> dict[str, Any]:
    """Convert a transit to the JSON object that the review page receives.

    Args:
        transit_id: The identifier by which the page refers to it.
        transit: The transit, with the reviews applied.
        decision: The current review decision on `transit`, or None.

    Returns:
        The `Transit` object of `static/store.js`.
    """
    return {
        "id": transit_id,
        "recorder_index": transit.recorder,
        "start": transit.start,
        "peak": transit.peak,
        "end": transit.end,
        "vessel_score": transit.vessel_score,
        "level_db": transit.level_db,
        "model_class": transit.model_class,
        "probabilities": transit.probabilities,
        "ais_status": transit.ais,
        "mmsi": transit.mmsi,
        "ais_name": transit.ais_name,
        "ais_type_code": transit.ais_type_code,
        "ais_class": transit.ais_class,
        "closest_m": transit.closest_m,
        "speed_knots": transit.speed_knots,
        "has_review": bool(transit.review_id),
        "is_vessel": transit.is_vessel,
        "reviewed_class": transit.reviewed_class,
        "vessel_name": transit.reviewed_name,
        "model_class_at_review": decision.model_class if decision else "",
        "is_manually_added": decision is not None and decision.detected_bounds_s is None,
    }


def serialize_recorder(recorder: Recorder) -> dict[str, Any]:
    """Return the JSON object for `recorder`."""
    return {
        "name": recorder.name,
        "clock": recorder.clock,
        "recorded_intervals": recorder.recorded_intervals,
        "nyquist_hz": max(file.sample_rate for file in recorder.files) / 2,
    }
