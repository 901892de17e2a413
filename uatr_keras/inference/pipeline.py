"""Assembly of the inference stages, for `predict`, `embed`, the live stream and `survey`.

load_inference_model -> InferenceModel.create_scorer -> score_audio -> detect_vessels -> transits
"""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.artifacts.run_directory import resolve_model_path
from uatr_keras.audio.progress import create_progress_bar
from uatr_keras.audio.reader import diagnose_damaged_files
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.audio.windowing import AudioStream
from uatr_keras.inference.audio_input import AudioInput, FileInput, WaveformInput
from uatr_keras.inference.detection_stage import TimedRecording, detect_vessels
from uatr_keras.inference.model_loader import load_compiled_model
from uatr_keras.inference.result_cache import score_files_with_cache
from uatr_keras.inference.results import RecordingPredictions, Transit, WindowPredictions
from uatr_keras.inference.scoring_stage import score_recordings
from uatr_keras.inference.transits import find_transits
from uatr_keras.inference.window_scorer import BatchedModel, WindowScorer
from uatr_keras.runtime.initialization import initialize_runtime
from uatr_keras.settings import Backend
from uatr_keras.storage.result_store import ResultStore
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier

logger = logging.getLogger(__name__)

# Short clips never have a background estimate, so the warning about hum would always apply.
_MIN_HUM_WARNING_DURATION_S = 60
_WAVEFORM_NAME = "the waveform"


@dataclass(frozen=True)
class InferenceModel:
    """A model that is ready for scoring.

    Attributes:
        forward: The compiled forward pass.
        metadata: The model's classes and front end.
        path: The `.keras` file, or None if the model was not loaded from a file.
    """

    forward: BatchedModel
    metadata: ModelMetadata
    path: Path | None

    def create_scorer(
        self,
        *,
        channel: int,
        hop_s: float | None = None,
        extract_tonal_features: bool = True,
        filter_taps: np.ndarray | None = None,
    ) -> WindowScorer:
        """Create a `WindowScorer` for this model.

        Args:
            channel: The 1-based channel to read.
            hop_s: Time between the starts of consecutive windows. None means no overlap.
            extract_tonal_features: Whether to compute the vessel detector's input.
            filter_taps: A symmetric FIR filter to apply after resampling, or None.

        Returns:
            A scorer without progress or decoding callbacks.
        """
        return WindowScorer(
            self.forward, self.metadata, channel, hop_s, extract_tonal_features, filter_taps
        )


@dataclass(frozen=True)
class PredictionResults:
    """The results for all recordings of one `predict` call.

    Attributes:
        recordings: One result per recording, each with the transits that start in it.
        transits: All transits in order. Their positions index `recordings`.
        diagnostics: Warnings about the audio, the model and the detector.
    """

    recordings: tuple[RecordingPredictions, ...]
    transits: tuple[Transit, ...]
    diagnostics: Diagnostics


def load_inference_model(
    model: "str | Path | ShipClassifier", stages: Sequence[str], backend: Backend | None = None
) -> InferenceModel:
    """Initialize the runtime, then load and compile `model`.

    Args:
        model: A run directory, a `.keras` file or a loaded model.
        stages: The outputs to compute: "probabilities", and optionally "embedding" or
            "spectrogram".
        backend: The Keras backend, or None for the default.

    Returns:
        The compiled forward pass, with the model's metadata and path.

    Raises:
        UatrError: `model` does not exist or is not a `ShipClassifier`.
    """
    path_or_model = resolve_model_path(model) if isinstance(model, str | Path) else model
    initialize_runtime(backend)
    metadata, forward = load_compiled_model(path_or_model, stages)
    model_path = path_or_model if isinstance(path_or_model, Path) else None
    return InferenceModel(forward, metadata, model_path)


def score_audio(
    scorer: WindowScorer, audio: AudioInput, cache: ResultStore | None
) -> Iterator[TimedRecording]:
    """Score `audio` with `scorer`, showing a progress bar.

    Args:
        scorer: The model and the windowing options.
        audio: Files or a waveform.
        cache: The resume cache for files, or None.

    Yields:
        Each scored recording with its timestamp, in order.
    """
    if isinstance(audio, WaveformInput):
        stream = AudioStream([audio.samples], audio.sample_rate)
        with create_progress_bar([], len(audio.samples) / audio.sample_rate) as on_progress:
            scorer = dataclasses.replace(scorer, on_progress=on_progress)
            for recording in score_recordings(scorer, [stream]):
                yield recording, FileTimestamp()
        return
    with create_progress_bar(audio.paths) as on_progress:
        scorer = dataclasses.replace(scorer, on_progress=on_progress)
        if cache is None:
            recordings = score_recordings(scorer, audio.paths)
        else:
            recordings = score_files_with_cache(scorer, audio.paths, cache)
        yield from zip(recordings, audio.timestamps, strict=True)


def predict_recordings(
    scorer: WindowScorer,
    audio: AudioInput,
    cache: ResultStore | None,
    *,
    require_detection: bool,
    smooth_s: float,
) -> PredictionResults:
    """Run scoring, detection and transit segmentation, and log a summary of each recording.

    Args:
        scorer: The model and the windowing options.
        audio: Files or a waveform.
        cache: The resume cache for files, or None.
        require_detection: Reject the windows in which no vessel is detected.
        smooth_s: Smoothing duration for `find_transits`.

    Returns:
        The result of each recording, the transits and the warnings.
    """
    recordings = []
    scored_recordings = score_audio(scorer, audio, cache)
    for recording in detect_vessels(scored_recordings, require_detection=require_detection):
        recordings.append(recording)
        if recording.windows.window_count:
            logger.info("%s: %s", recording.path, recording.format_summary())

    transits = find_transits(recordings, smooth_s)
    transits_by_start_file = collections.defaultdict(list)
    for transit in transits:
        transits_by_start_file[transit.start.file].append(transit)
    recordings = [
        dataclasses.replace(recording, transits=transits_by_start_file[index])
        for index, recording in enumerate(recordings)
    ]
    predictions = [recording.windows for recording in recordings]
    diagnostics = (
        *diagnose_audio(audio, predictions, scorer.model_metadata),
        *_diagnose_missing_background(recordings),
    )
    return PredictionResults(tuple(recordings), tuple(transits), diagnostics)


def diagnose_audio(
    audio: AudioInput, predictions: Sequence[WindowPredictions], metadata: ModelMetadata
) -> Diagnostics:
    """Return warnings about skipped or damaged files, and about the model's suitability.

    Args:
        audio: The input that was scored.
        predictions: The result for each of its recordings.
        metadata: The model's metadata.

    Returns:
        The warnings from file discovery, from decoding and from `diagnose_model_mismatch`.
    """
    sample_rates = {windows.path or _WAVEFORM_NAME: windows.sample_rate for windows in predictions}
    return (
        *(audio.diagnostics if isinstance(audio, FileInput) else ()),
        *diagnose_damaged_files([windows.decode_warning for windows in predictions]),
        *diagnose_model_mismatch(metadata, sample_rates),
    )


def diagnose_model_mismatch(
    metadata: ModelMetadata, sample_rates: Mapping[str, float]
) -> Diagnostics:
    """Warn if audio lacks bands that the model uses, or if its training data was simulated.

    Args:
        metadata: The model's metadata.
        sample_rates: Sample rates in Hz, by the name to show. A rate of 0 is ignored.

    Returns:
        At most one warning for each of the two conditions.
    """
    top_hz = metadata.top_hz or metadata.front_end.top_hz
    if metadata.architecture and metadata.architecture.missing_bands:
        consequence = "Predictions use only the available bands, which reduces their accuracy."
    else:
        consequence = (
            "The model was not trained with missing bands, so these predictions are unreliable."
        )
    diagnostics = diagnose_items(
        Category.MODEL_LIMITATION,
        f"The model uses frequencies up to {top_hz:g} Hz, but some audio has a lower Nyquist "
        "frequency",
        (
            f"{name} ({sample_rate / 2:g} Hz)"
            for name, sample_rate in sample_rates.items()
            if 0 < sample_rate / 2 < top_hz
        ),
        remedy=consequence,
    )
    if metadata.simulated:
        summary = "This model was trained on simulated audio, so it cannot classify real vessels"
        diagnostics += (Diagnostic(Category.MODEL_LIMITATION, summary),)
    return diagnostics


def _diagnose_missing_background(recordings: Sequence[RecordingPredictions]) -> Diagnostics:
    """Warn about the `recordings` whose transits were detected without hum removal."""
    affected_recordings = [
        recording
        for recording in recordings
        if recording.transits and not recording.detections.blocks.has_background
    ]
    durations_s = [recording.windows.duration_s for recording in affected_recordings]
    if max(durations_s, default=0) < _MIN_HUM_WARNING_DURATION_S:
        return ()
    return diagnose_items(
        Category.MODEL_LIMITATION,
        "Recorder hum may have been detected as a vessel in these recordings",
        (recording.path or _WAVEFORM_NAME for recording in affected_recordings),
        remedy="Hum removal requires 30 minutes of audio, in one file or in files of one directory "
        "whose names differ only in their timestamp.",
        max_listed=3,
    )
