"""The `predict` workflow for a live stream: causal detection, and one CSV row per window."""

import logging
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.audio.windowing import AudioStream, WindowReader, has_interior_signal
from uatr_keras.detection.tonal_features import (
    BLOCK_DURATION_S,
    TonalFeatureExtractor,
    TonalFeatures,
)
from uatr_keras.detection.vessel_detector import compute_vessel_scores, estimate_background
from uatr_keras.inference.detection_stage import BACKGROUND_WINDOW_BLOCKS, compute_detections
from uatr_keras.inference.pipeline import InferenceModel, diagnose_model_mismatch
from uatr_keras.inference.results import BlockScores, RecordingPredictions, WindowPredictions
from uatr_keras.inference.writers import format_window_header, iter_window_rows
from uatr_keras.storage.csv_io import write_csv_rows
from uatr_keras.utils.diagnostics import log_diagnostics
from uatr_keras.utils.validation import require

logger = logging.getLogger(__name__)

# The number of past blocks on which the score of a block depends.
_CONTEXT_BLOCKS = 25
_BACKGROUND_UPDATE_INTERVAL_BLOCKS = 60
_END_TOLERANCE_S = 1e-3
# Keeps a rounding error from excluding a block that ends exactly with the window.
_BLOCK_COUNT_EPSILON = 1e-6


class _CausalDetector:
    """A vessel detector that uses only past audio, in bounded memory."""

    def __init__(self, sample_rate: int) -> None:
        self.extractor = TonalFeatureExtractor(sample_rate)
        self._recent_features = TonalFeatures.create_empty()
        self._total_block_count = 0
        self._background_db: np.ndarray | None = None
        self._block_count_at_last_update = 0

    def score_latest_block(self, end_s: float, is_end_of_stream: bool) -> BlockScores:
        """Score the last block that ends by `end_s`. The result is empty if there is none yet."""
        if is_end_of_stream:
            new_features = self.extractor.flush_features()
        else:
            new_features = self.extractor.pop_features()
        if len(new_features):
            features = TonalFeatures.concatenate([self._recent_features, new_features])
            self._recent_features = features[-BACKGROUND_WINDOW_BLOCKS:]
            self._total_block_count += len(new_features)

        # The reader may have buffered audio beyond `end_s`, which must not affect the score.
        if is_end_of_stream:
            past_block_count = self._total_block_count
        else:
            past_block_count = int(end_s / BLOCK_DURATION_S + _BLOCK_COUNT_EPSILON)
        future_block_count = max(self._total_block_count - past_block_count, 0)
        past_features = self._recent_features[: len(self._recent_features) - future_block_count]

        blocks_since_update = past_block_count - self._block_count_at_last_update
        if blocks_since_update >= _BACKGROUND_UPDATE_INTERVAL_BLOCKS:
            self._background_db = estimate_background(past_features)
            self._block_count_at_last_update = past_block_count
        has_background = self._background_db is not None
        if not len(past_features):
            return BlockScores(np.empty(0), np.empty(0), has_background)
        vessel_scores, levels_db = compute_vessel_scores(
            past_features[-_CONTEXT_BLOCKS:], self._background_db
        )
        return BlockScores(vessel_scores[-1:], levels_db[-1:], has_background)


def run_stream_prediction(
    model: InferenceModel,
    stream: AudioStream,
    output_file: TextIO,
    *,
    hop_s: float | None,
    require_detection: bool,
) -> None:
    """Write and flush a CSV row as soon as each window of `stream` is complete.

    Args:
        model: The model to apply.
        stream: The audio, which is read until it ends.
        output_file: Receives the header and the rows.
        hop_s: Time between the starts of consecutive windows. None means no overlap.
        require_detection: Reject the windows in which no vessel is detected.

    Raises:
        UatrError: The stream contains no samples.
    """
    sample_rates = {"the stream": stream.sample_rate}
    log_diagnostics(logger, diagnose_model_mismatch(model.metadata, sample_rates))
    header = format_window_header(model.metadata.class_names, include_time=False)
    write_csv_rows(output_file, [header])
    output_file.flush()
    window_count = 0
    for prediction in _iter_stream_predictions(model, stream, hop_s, require_detection):
        write_csv_rows(output_file, iter_window_rows(prediction, include_time=False))
        output_file.flush()
        window_count += 1
    require(
        window_count > 0,
        "The stream ended before its first audio sample. Check that its source produces audio.",
    )


def _iter_stream_predictions(
    model: InferenceModel, stream: AudioStream, hop_s: float | None, require_detection: bool
) -> Iterator[RecordingPredictions]:
    """Yield a single-window result for each window of `stream`."""
    front_end = model.metadata.front_end
    detector = _CausalDetector(front_end.sample_rate)
    reader = WindowReader(
        stream, front_end, hop_s=hop_s, include_tail=True, on_samples=detector.extractor.add_samples
    )
    for start_s, samples in reader:
        if not reader.duration_s:
            return
        end_s = start_s + front_end.segment_s
        is_silent = not has_interior_signal(samples)
        wait_for_outputs = model.forward.submit_batch(
            [np.zeros_like(samples) if is_silent else samples]
        )
        windows = WindowPredictions(
            path="stream",
            class_names=model.metadata.class_names,
            background_class=model.metadata.background,
            window_s=front_end.segment_s,
            channel=1,
            sample_rate=stream.sample_rate,
            duration_s=min(end_s, reader.duration_s),
            start_s=np.array([start_s]),
            probabilities=wait_for_outputs()["probabilities"],
            is_silent=np.array([is_silent]),
        )
        is_end_of_stream = reader.duration_s < end_s - _END_TOLERANCE_S
        blocks = detector.score_latest_block(end_s, is_end_of_stream)
        detections = compute_detections(windows, blocks, require_detection=require_detection)
        yield RecordingPredictions(windows, detections, FileTimestamp())
