"""Measurement of audio files in one decoding pass: predictions, tonal features and sound levels.

This module stores nothing; see `measurement_store`.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.acoustics.sensitivity import Sensitivity
from uatr_keras.acoustics.sound_levels import LevelMeter, MinuteLevels
from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.audio.progress import create_progress_bar
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.inference.pipeline import InferenceModel, load_inference_model
from uatr_keras.inference.results import ScoredRecording, WindowPredictions
from uatr_keras.inference.scoring_stage import score_recordings
from uatr_keras.inference.window_scorer import ModelOutputs, WindowScorer
from uatr_keras.settings import FrontEnd
from uatr_keras.storage.hashing import hash_file, hash_json
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.transits import UNCLASSIFIED_LABEL
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics

# This rate covers all frequencies that the vessel detector uses.
_DETECTOR_SAMPLE_RATE = 4000


class _SingleClassModel:
    """The model of a survey without `--model`. It assigns every window to its only class."""

    batch_size = 8

    def submit_batch(self, waveforms: Sequence[np.ndarray]) -> Callable[[], ModelOutputs]:
        return lambda: {"probabilities": np.ones((len(waveforms), 1), np.float32)}


@dataclass(frozen=True)
class MeasurementConfig:
    """The inputs of a measurement other than the file.

    Attributes:
        scorer: The model, the channel and the flattening filter.
        config_hash: A hash of those inputs. It is stored, so its computation must not change.
        diagnostics: A warning if the model receives unflattened audio despite a response curve.
    """

    scorer: WindowScorer
    config_hash: str
    diagnostics: Diagnostics = ()


@dataclass(frozen=True, eq=False)
class FileMeasurement:
    """The values that a survey computes from one audio file.

    Attributes:
        recording: The window predictions, without embeddings, and the tonal features.
        levels: The uncalibrated band powers of each minute.
        minute_embeddings: `(minutes, features)`, the normalized mean embedding of each minute of
            the file, as float16. Empty without a model.
    """

    recording: ScoredRecording
    levels: MinuteLevels
    minute_embeddings: np.ndarray


@dataclass(frozen=True)
class MeasurementFailure:
    """The result for a file from which no audio could be decoded."""

    error_message: str


def create_measurement_config(
    settings: SurveySettings, sensitivity: Sensitivity | None
) -> MeasurementConfig:
    """Load the model that `settings` names, if any, and design its flattening filter.

    Args:
        settings: Provides `model` and `channel`.
        sensitivity: The recorder's sensitivity. A frequency response is flattened, unless the
            model was trained on audio with the same response.

    Returns:
        The scorer and its hash. Without a model, the scorer assigns one class to every window.

    Raises:
        UatrError: The model cannot be loaded.
    """
    if settings.model is None:
        front_end = FrontEnd(sample_rate=_DETECTOR_SAMPLE_RATE)
        metadata = ModelMetadata(class_names=(UNCLASSIFIED_LABEL,), front_end=front_end)
        model = InferenceModel(_SingleClassModel(), metadata, path=None)
        scorer = model.create_scorer(channel=settings.channel)
        return MeasurementConfig(scorer, hash_json([settings.channel]))

    model = load_inference_model(settings.model, ["probabilities", "embedding"])
    assert model.path is not None
    flattened_response_hash = sensitivity.response_hash if sensitivity else None
    filter_taps = None
    diagnostics: Diagnostics = ()
    if flattened_response_hash in model.metadata.responses:
        flattened_response_hash = None
        summary = (
            "The model was trained with this hydrophone response, so the response is not flattened"
        )
        diagnostics = (Diagnostic(Category.INFORMATION, summary),)
    elif sensitivity and flattened_response_hash:
        filter_taps = sensitivity.design_flattening_filter(model.metadata.front_end.sample_rate)
    return MeasurementConfig(
        scorer=model.create_scorer(channel=settings.channel, filter_taps=filter_taps),
        config_hash=hash_json([settings.channel, hash_file(model.path), flattened_response_hash]),
        diagnostics=diagnostics,
    )


def measure_files(
    scorer: WindowScorer, timestamps_by_path: Mapping[Path, FileTimestamp]
) -> Iterator[tuple[Path, FileMeasurement | MeasurementFailure]]:
    """Decode and measure files concurrently, showing a progress bar.

    Args:
        scorer: The model to apply.
        timestamps_by_path: The files, with the start times that align levels to clock minutes.

    Yields:
        Each path in order, with its result.
    """
    paths = list(timestamps_by_path)
    meters_by_index: dict[int, LevelMeter] = {}

    def on_decoded(index: int, block: np.ndarray, sample_rate: float) -> None:
        if index not in meters_by_index:
            meters_by_index[index] = LevelMeter(sample_rate, timestamps_by_path[paths[index]])
        meters_by_index[index].add_samples(block)

    with create_progress_bar(paths) as on_progress:
        scorer = dataclasses.replace(scorer, on_progress=on_progress, on_decoded=on_decoded)
        for index, recording in enumerate(score_recordings(scorer, paths)):
            path = paths[index]
            meter = meters_by_index.pop(index, None)
            if meter is None or not recording.windows.window_count:
                error_message = recording.windows.error or f"{path} contains no audio."
                yield path, MeasurementFailure(error_message)
            else:
                yield path, _create_measurement(recording, meter.finalize_levels())


def _create_measurement(recording: ScoredRecording, levels: MinuteLevels) -> FileMeasurement:
    windows = dataclasses.replace(recording.windows, embeddings=None)
    return FileMeasurement(
        recording=ScoredRecording(windows, recording.tonal_features),
        levels=levels,
        minute_embeddings=_compute_minute_embeddings(recording.windows),
    )


def _compute_minute_embeddings(windows: WindowPredictions) -> np.ndarray:
    if windows.embeddings is None:
        return np.empty(0, np.float16)
    minute_start_indices = np.flatnonzero(np.diff(windows.start_s // 60, prepend=-1))
    embedding_sums = np.add.reduceat(windows.embeddings, minute_start_indices)
    norms = np.linalg.norm(embedding_sums, axis=-1, keepdims=True)
    return (embedding_sums / np.maximum(norms, 1e-9)).astype(np.float16)
