"""The marker on each predicted label, whose checksum indicates whether a user has edited the label.

Users' label files contain these markers, so the marker text and the checksum must not change.
"""

import hashlib
import itertools
import math
import re

from uatr_keras.tabular.name_normalization import normalize_name

MARKER_HEADING = "model_labelled"

# The parenthesis after the class in an Audacity label. Release 0.1.0 wrote only the score in it.
_LABEL_SUFFIX_PATTERN = re.compile(
    r"\s*\((?:[01][.,]\d\d\)$|([^()]*model-label[^()]*))", re.IGNORECASE
)
_CHECKSUM_LENGTH = 6
_CHECKSUM_PATTERN = re.compile(rf"\b[0-9a-f]{{{_CHECKSUM_LENGTH}}}\b")
_TICKS_PER_SECOND = 10
# Editors round times when they save a file, which can move a bound by one tick.
_TOLERATED_TICK_OFFSETS = (0, -1, 1)


def format_prediction_marker(label: str, start_s: float, end_s: float) -> str:
    """Return the marker for `label` from `start_s` to `end_s`, such as "model-labelled 3fa2c1"."""
    checksum = _compute_checksum(label, _round_to_ticks(start_s), _round_to_ticks(end_s))
    return f"model-labelled {checksum}"


def split_label_and_marker(text: str) -> tuple[str, str]:
    """Split the label `text` into its class name and its marker, which is empty if it has none."""
    match = _LABEL_SUFFIX_PATTERN.search(text)
    if match is None:
        return text, ""
    return text[: match.start()], match[1] or "model"


def is_unedited_prediction(marker: str, label: str, start_s: float, end_s: float) -> bool:
    """Return whether `marker` still identifies an annotation as a model's prediction.

    Args:
        marker: Text that contains the marker, or empty.
        label: Current class name of the annotation.
        start_s: Current start time.
        end_s: Current end time, or infinity if the row has none.

    Returns:
        True if there is a marker whose checksum matches the current values or cannot be verified.
    """
    if "model" not in marker.lower():
        return False
    checksum_match = _CHECKSUM_PATTERN.search(marker.lower())
    if checksum_match is None or end_s == math.inf:
        return True
    start_tick = _round_to_ticks(start_s)
    end_tick = _round_to_ticks(end_s)
    return any(
        _compute_checksum(label, start_tick + start_offset, end_tick + end_offset)
        == checksum_match[0]
        for start_offset, end_offset in itertools.product(_TOLERATED_TICK_OFFSETS, repeat=2)
    )


def _round_to_ticks(time_s: float) -> int:
    """Round `time_s` to the resolution of the checksum."""
    return round(_TICKS_PER_SECOND * time_s)


def _compute_checksum(label: str, start_tick: int, end_tick: int) -> str:
    """Return the truncated SHA-256 of the normalized `label`, `start_tick` and `end_tick`."""
    payload = f"{normalize_name(label)} {start_tick} {end_tick}"
    return hashlib.sha256(payload.encode()).hexdigest()[:_CHECKSUM_LENGTH]
