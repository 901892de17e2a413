"""Argument checks that `predict` and `embed` have in common."""

from pathlib import Path

from uatr_keras.audio.discovery import is_audio_path
from uatr_keras.settings import MAX_CHANNELS
from uatr_keras.storage.overwrite_guard import require_replaceable
from uatr_keras.utils.validation import require, require_in_range

MAX_DURATION_S = 86_400
_MIN_HOP_S = 0.01


def validate_window_options(channel: int, hop_s: float | None) -> None:
    """Raise `UatrError` if `channel` or `hop_s` is out of range."""
    require_in_range(channel, "channel", 1, MAX_CHANNELS)
    if hop_s is not None:
        require_in_range(hop_s, "hop_s", _MIN_HOP_S, MAX_DURATION_S)


def validate_output_file(path: Path, overwrite: bool) -> None:
    """Check that `path` may be written, before any audio is scored.

    Raises:
        UatrError: `path` is a directory, has the suffix of an audio or model file, or is an
            existing file that may be replaced only if `overwrite` is true.
    """
    require(not path.is_dir(), f"The output path {path} is a directory. Specify a file.")
    require(
        not is_audio_path(path) and path.suffix != ".keras",
        f"The output path {path} has the suffix of an audio or model file ({path.suffix}), so it "
        "is not overwritten. Choose another suffix.",
    )
    require_replaceable(path, overwrite)
