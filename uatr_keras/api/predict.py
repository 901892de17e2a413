"""`predict`: classify audio files, a waveform or a live stream, and detect vessel transits."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from uatr_keras.api.arguments import public_api
from uatr_keras.api.predict_stream import (
    is_standard_input,
    parse_sample_format,
    predict_standard_input,
)
from uatr_keras.inference.audio_input import AudioArgument, resolve_audio_input
from uatr_keras.inference.pipeline import PredictionResults
from uatr_keras.inference.prediction import OutputSpec, run_prediction
from uatr_keras.inference.results import RecordingPredictions
from uatr_keras.inference.validation import (
    MAX_DURATION_S,
    validate_output_file,
    validate_window_options,
)
from uatr_keras.settings import Backend, FrontEnd, RawFormat
from uatr_keras.storage.overwrite_guard import guard_output
from uatr_keras.utils.validation import require, require_in_range

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier


@public_api()
def predict(
    model: "str | Path | ShipClassifier",
    audio: AudioArgument,
    *,
    sample_rate: float | None = None,
    out: str | Path | None = None,
    format: Literal["csv", "raven", "audacity"] = "csv",
    report: str | Path | None = None,
    channel: int = 1,
    hop_s: float | None = None,
    smooth_s: float = 60.0,
    unknown: bool = True,
    time_format: str | None = None,
    raw: RawFormat | None = None,
    num_channels: int = 1,
    overwrite: bool = False,
    backend: Backend | None = None,
) -> list[RecordingPredictions]:
    """Classify every window of `audio`, and detect vessel transits.

    Args:
        model: A run directory, a `.keras` file or a loaded model.
        audio: Files or directories, or one waveform of shape `(samples,)`, `(samples, channels)`
            or `(channels, samples)`. "-" reads a live stream from standard input, and prints each
            window as a CSV row as soon as it ends.
        sample_rate: Sample rate in Hz of a waveform or of a `raw` stream.
        out: The file to write. For a label format it may be a directory, which receives one file
            per recording.
        format: "csv" writes a row per window. "raven" and "audacity" write a row per transit.
        report: An HTML file to write.
        channel: The 1-based channel to read.
        hop_s: Time between the starts of consecutive windows. By default, windows do not overlap.
        smooth_s: Duration of the moving average of the tonal level, whose minima separate transits.
        unknown: Assign a vessel class only to windows in which a vessel is detected. Silent windows
            are always labeled "unknown".
        time_format: A `strptime` pattern for the clock time in file names, if it is not recognized
            automatically.
        raw: The sample format of a stream that has no WAV header. Requires `sample_rate`.
        num_channels: Number of channels of a `raw` stream.
        overwrite: Replace existing files even if they are not unmodified outputs of this package.
        backend: The Keras backend. Defaults to `KERAS_BACKEND`, or else "jax".

    Returns:
        One result per recording, or an empty list for a live stream. A file that cannot be decoded
        does not raise; its result has an `error`.

    Raises:
        UatrError: An argument is invalid, the model cannot be loaded, or an output file may not be
            replaced.

    Example:
        for recording in uatr_keras.predict("runs/first", "recordings"):
            print(recording.path, recording.start_s, recording.labels)
    """
    if is_standard_input(audio):
        require(
            out is None and report is None and format == "csv" and time_format is None,
            "--out, --format, --report and --time-format do not apply to standard input (-), whose "
            "windows are printed as CSV without clock times. Omit them.",
        )
        predict_standard_input(
            model,
            parse_sample_format(raw, sample_rate, num_channels),
            channel=channel,
            hop_s=hop_s,
            require_detection=unknown,
            backend=backend,
        )
        return []

    require(
        raw is None and num_channels == 1,
        "--raw and --num-channels apply only to standard input (-), "
        f"got raw={raw}, num_channels={num_channels}.",
    )
    require(out is not None or format == "csv", f"--format {format} requires --out.")
    require_in_range(smooth_s, "smooth_s", 0, MAX_DURATION_S)
    output = OutputSpec(Path(out), format, overwrite) if out else None
    write_report = None
    if report:
        require(
            output is None or output.path != Path(report),
            f"--report and --out must be different files, got {report} for both.",
        )
        validate_output_file(Path(report), overwrite)
        write_report = functools.partial(_write_report, Path(report), overwrite)
    if output and not output.is_directory:
        validate_output_file(output.path, overwrite)
    validate_window_options(channel, hop_s)

    results = run_prediction(
        model,
        resolve_audio_input(audio, sample_rate, channel, time_format),
        output=output,
        write_report=write_report,
        channel=channel,
        hop_s=hop_s,
        smooth_s=smooth_s,
        require_detection=unknown,
        backend=backend,
    )
    return list(results.recordings)


def _write_report(
    path: Path, overwrite: bool, results: PredictionResults, front_end: FrontEnd
) -> None:
    # Imported here, because matplotlib would slow down every call without a report.
    from uatr_keras.reports.prediction_report import write_prediction_report

    with guard_output(path, overwrite):
        write_prediction_report(path, results, front_end)
