"""`predict` with a live stream on standard input."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from uatr_keras.audio.pipe_reader import SampleFormat, open_pipe_stream
from uatr_keras.inference.pipeline import load_inference_model
from uatr_keras.inference.streaming import run_stream_prediction
from uatr_keras.inference.validation import validate_window_options
from uatr_keras.settings import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, Backend, RawFormat
from uatr_keras.utils.validation import require, require_in_range

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier

_STANDARD_INPUT_NAMES = ("-", "/dev/stdin")


def is_standard_input(audio: object) -> bool:
    """Return whether the `audio` argument of `predict` names standard input.

    Raises:
        UatrError: `audio` names standard input together with other paths.
    """
    sources = list(map(str, audio)) if isinstance(audio, list | tuple) else [audio]
    has_standard_input = any(
        isinstance(source, str | Path) and str(source) in _STANDARD_INPUT_NAMES
        for source in sources
    )
    require(
        not has_standard_input or len(sources) == 1,
        f"- (standard input) must be the only audio argument, got {len(sources)} arguments.",
    )
    return has_standard_input


def parse_sample_format(
    raw_format: RawFormat | None, sample_rate: float | None, num_channels: int
) -> SampleFormat | None:
    """Convert the values of `--raw`, `--sample-rate` and `--num-channels` to a sample format.

    Args:
        raw_format: The PCM sample format, or None for a WAV stream.
        sample_rate: Sample rate in Hz. Required with `raw_format`, and otherwise None.
        num_channels: Number of interleaved channels. It must be 1 for a WAV stream.

    Returns:
        The format of a headerless stream, or None for a WAV stream.

    Raises:
        UatrError: The values are incomplete or out of range.
    """
    if raw_format is None or sample_rate is None:
        require(
            raw_format is None and sample_rate is None and num_channels == 1,
            "A headerless stream requires both --raw and --sample-rate, and a WAV stream accepts "
            f"neither them nor --num-channels, got raw={raw_format}, sample_rate={sample_rate}, "
            f"num_channels={num_channels}.",
        )
        return None
    require_in_range(sample_rate, "sample_rate", MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)
    require_in_range(num_channels, "num_channels", 1, MAX_CHANNELS)
    return SampleFormat.from_raw_format(raw_format, sample_rate, num_channels)


def predict_standard_input(
    model: "str | Path | ShipClassifier",
    sample_format: SampleFormat | None,
    *,
    channel: int,
    hop_s: float | None,
    require_detection: bool,
    backend: Backend | None,
) -> None:
    """Print a CSV row for each window of the audio on standard input, until it ends.

    Args:
        model: A run directory, a `.keras` file or a loaded model.
        sample_format: The format of a headerless stream, or None for a WAV stream.
        channel: The 1-based channel to read.
        hop_s: Time between the starts of consecutive windows. None means no overlap.
        require_detection: Reject the windows in which no vessel is detected.
        backend: The Keras backend, or None for the default.

    Raises:
        UatrError: An argument is invalid, or standard input provides no audio.
    """
    validate_window_options(channel, hop_s)
    require(
        sys.stdin is not None and not sys.stdin.isatty(),
        "- reads standard input, which is closed or a terminal. Pipe audio into the command.",
    )
    inference_model = load_inference_model(model, ["probabilities"], backend)
    stream = open_pipe_stream(sys.stdin.fileno(), sample_format, channel)
    run_stream_prediction(
        inference_model, stream, sys.stdout, hop_s=hop_s, require_detection=require_detection
    )
