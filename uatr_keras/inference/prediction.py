"""The `predict` workflow for files and waveforms: run the pipeline, then write the outputs."""

import collections
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from uatr_keras.inference.audio_input import AudioInput, FileInput
from uatr_keras.inference.pipeline import (
    PredictionResults,
    load_inference_model,
    predict_recordings,
)
from uatr_keras.inference.result_cache import open_resume_cache
from uatr_keras.inference.writers import write_label_directory, write_label_file, write_window_csv
from uatr_keras.settings import Backend, FrontEnd
from uatr_keras.storage.atomic import is_stream
from uatr_keras.storage.overwrite_guard import guard_output
from uatr_keras.utils.diagnostics import log_diagnostics
from uatr_keras.utils.validation import require

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier

logger = logging.getLogger(__name__)

ReportWriter = Callable[[PredictionResults, FrontEnd], None]


@dataclass(frozen=True)
class OutputSpec:
    """The destination and the format of the predictions.

    Attributes:
        path: A file or, for a label format, a directory.
        output_format: "csv", "raven" or "audacity".
        overwrite: Replace files that are not unmodified outputs of `predict`.
    """

    path: Path
    output_format: str
    overwrite: bool

    @property
    def is_directory(self) -> bool:
        """Whether each recording gets a label file. A new path without a suffix is a directory."""
        if self.output_format == "csv":
            return False
        is_file = bool(self.path.suffix) or self.path.exists() or is_stream(self.path)
        return self.path.is_dir() or not is_file


def run_prediction(
    model: "str | Path | ShipClassifier",
    audio: AudioInput,
    *,
    output: OutputSpec | None,
    write_report: ReportWriter | None,
    channel: int,
    hop_s: float | None,
    smooth_s: float,
    require_detection: bool,
    backend: Backend | None,
) -> PredictionResults:
    """Predict on `audio`, log the warnings, and write the outputs if any window was scored.

    Args:
        model: A run directory, a `.keras` file or a loaded model.
        audio: Files or a waveform.
        output: The destination and format, or None to write no file.
        write_report: Called with the results, which then include spectrograms, and the model's
            front end. The resume cache is deleted only after it returns.
        channel: The 1-based channel to read.
        hop_s: Time between the starts of consecutive windows. None means no overlap.
        smooth_s: Smoothing duration for `find_transits`.
        require_detection: Reject the windows in which no vessel is detected.
        backend: The Keras backend, or None for the default.

    Returns:
        The result of each recording, the transits and the warnings.

    Raises:
        UatrError: The model cannot be loaded, or `output` cannot be written.
    """
    if output and output.is_directory:
        require(
            isinstance(audio, FileInput),
            f"out must be a file when audio is a NumPy array, got the directory {output.path}.",
        )
    stages = ["probabilities", "spectrogram"] if write_report else ["probabilities"]
    inference_model = load_inference_model(model, stages, backend)
    front_end = inference_model.metadata.front_end
    scorer = inference_model.create_scorer(channel=channel, hop_s=hop_s)
    output_path = output.path if output else None
    with open_resume_cache(output_path, inference_model.path, [channel, hop_s, stages]) as cache:
        results = predict_recordings(
            scorer, audio, cache, require_detection=require_detection, smooth_s=smooth_s
        )
        log_diagnostics(logger, results.diagnostics)
        if any(recording.windows.window_count for recording in results.recordings):
            _log_transit_counts(results)
            if output:
                _write_output(output, results, front_end)
            if write_report:
                write_report(results, front_end)
    return results


def _log_transit_counts(results: PredictionResults) -> None:
    label_counts = collections.Counter(transit.label for transit in results.transits)
    summary = ", ".join(
        f"{label} {transit_count}" for label, transit_count in label_counts.most_common()
    )
    logger.info("Transits: %s", summary or "none")


def _write_output(output: OutputSpec, results: PredictionResults, front_end: FrontEnd) -> None:
    if output.is_directory:
        write_label_directory(
            output.path,
            output.output_format,
            results.recordings,
            results.transits,
            front_end,
            overwrite=output.overwrite,
        )
        return
    with guard_output(output.path, output.overwrite):
        if output.output_format == "csv":
            write_window_csv(output.path, results.recordings)
        else:
            write_label_file(
                output.path, output.output_format, results.recordings, results.transits, front_end
            )
