"""The scoring stage: collects the interleaved windows of a `WindowScorer` by recording."""

import collections
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from uatr_keras.audio.windowing import AudioStream
from uatr_keras.inference.results import ScoredRecording, WindowPredictions
from uatr_keras.inference.window_scorer import (
    EndOfSource,
    ScoredWindow,
    WindowScorer,
    downsample_frames,
)

_MAX_SPECTROGRAM_COLUMNS = 1200


def score_recordings(
    scorer: WindowScorer, sources: Iterable[Path | AudioStream]
) -> Iterator[ScoredRecording]:
    """Score each of `sources` with `scorer`.

    Yields:
        One result per source, in order. A decoding error is reported in `windows.error`.
    """
    windows_by_source: dict[int, list[ScoredWindow]] = collections.defaultdict(list)
    recordings_by_source: dict[int, ScoredRecording] = {}
    next_index = 0
    for event in scorer.iter_windows(sources):
        if isinstance(event, ScoredWindow):
            windows_by_source[event.source_index].append(event)
            continue
        predictions = _stack_windows(scorer, windows_by_source.pop(event.source_index, []), event)
        recordings_by_source[event.source_index] = ScoredRecording(
            predictions, event.tonal_features
        )
        while next_index in recordings_by_source:
            yield recordings_by_source.pop(next_index)
            next_index += 1


def _stack_windows(
    scorer: WindowScorer, windows: list[ScoredWindow], end_event: EndOfSource
) -> WindowPredictions:
    metadata = scorer.model_metadata
    window_s = metadata.front_end.segment_s
    start_s = np.array([window.start_s for window in windows])
    embeddings = None
    if windows and windows[0].embedding is not None:
        embeddings = np.array([window.embedding for window in windows])
    spectrogram = None
    if windows and windows[0].spectrogram is not None:
        window_spectrograms = np.array([window.spectrogram for window in windows])
        spectrogram = _merge_spectrograms(
            window_spectrograms, start_s, window_s, end_event.duration_s
        )
    return WindowPredictions(
        path=end_event.path,
        class_names=tuple(metadata.class_names),
        background_class=metadata.background,
        window_s=window_s,
        channel=scorer.channel,
        sample_rate=end_event.sample_rate,
        duration_s=end_event.duration_s,
        error=end_event.error,
        decode_warning=end_event.decode_warning,
        start_s=start_s,
        probabilities=np.array([window.probabilities for window in windows]),
        is_silent=np.array([window.is_silent for window in windows], bool),
        embeddings=embeddings,
        spectrogram=spectrogram,
    )


def _merge_spectrograms(
    spectrograms: np.ndarray, start_s: np.ndarray, window_s: float, duration_s: float
) -> np.ndarray:
    """Resample `spectrograms`, `(windows, columns, bands)`, onto one uniform time axis.

    The windows may overlap or have gaps between them.
    """
    _, columns_per_window, band_count = spectrograms.shape
    column_offsets_s = (np.arange(columns_per_window) + 0.5) / columns_per_window * window_s
    column_times_s = (start_s[:, None] + column_offsets_s).ravel()
    time_order = np.argsort(column_times_s)
    column_count = max(round(duration_s / window_s * columns_per_window), 1)
    uniform_times_s = np.arange(column_count) * duration_s / column_count
    sorted_indices = np.searchsorted(column_times_s[time_order], uniform_times_s)
    column_indices = time_order[np.minimum(sorted_indices, len(time_order) - 1)]
    columns = spectrograms.reshape(-1, band_count)[column_indices]
    return downsample_frames(columns, _MAX_SPECTROGRAM_COLUMNS)
