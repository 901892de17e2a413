"""Concurrent decoding of recordings, and batched scoring of their windows."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.audio.windowing import AudioStream, WindowReader, has_interior_signal
from uatr_keras.detection.tonal_features import TonalFeatureExtractor, TonalFeatures
from uatr_keras.errors import AudioError
from uatr_keras.runtime.hardware import get_core_count
from uatr_keras.utils.iterators import interleave_iterators, prefetch_items

_SPECTROGRAM_COLUMNS_PER_WINDOW = 8
_MAX_READER_THREADS = 16

ModelOutputs = dict[str, np.ndarray]


class BatchedModel(Protocol):
    """Maps waveforms to `probabilities`, and optionally to `spectrogram` and `embedding`."""

    batch_size: int

    def submit_batch(self, waveforms: Sequence[np.ndarray]) -> Callable[[], ModelOutputs]:
        """Dispatch up to `batch_size` `waveforms`. Return a function that awaits the outputs."""


@dataclass(frozen=True, slots=True)
class ScoredWindow:
    """The model's outputs for one window.

    Attributes:
        source_index: Index of the window's recording among the sources.
        start_s: Offset of the window in that recording.
        probabilities: `(classes,)`. A silent window is scored as all zeros.
        is_silent: Whether the window is constant or not finite.
        embedding: `(features,)`, if the model outputs it.
        spectrogram: `(columns, bands)`, downsampled in time, if the model outputs it.
    """

    source_index: int
    start_s: float
    probabilities: np.ndarray
    is_silent: bool
    embedding: np.ndarray | None
    spectrogram: np.ndarray | None


@dataclass(frozen=True)
class EndOfSource:
    """The event that follows the last window of a source.

    Attributes:
        source_index: Index of the recording among the sources.
        path: The audio file, or an empty string for a stream.
        sample_rate: The audio's original rate in Hz, or 0 if nothing was decoded.
        duration_s: Duration of the decoded audio.
        error: The error that ended decoding, if any.
        decode_warning: A description of damage that did not end decoding, if any.
        tonal_features: The vessel detector's input, or no blocks if it was not requested.
    """

    source_index: int
    path: str
    sample_rate: float
    duration_s: float
    error: str | None
    decode_warning: str | None
    tonal_features: TonalFeatures


@dataclass(frozen=True, slots=True)
class _DecodedWindow:
    source_index: int
    start_s: float
    samples: np.ndarray
    is_silent: bool


_ReaderEvent = _DecodedWindow | EndOfSource


@dataclass(frozen=True)
class WindowScorer:
    """Applies a model to the windows of recordings of any length.

    Attributes:
        model: The compiled forward pass.
        model_metadata: The model's classes and front end.
        channel: The 1-based channel to read.
        hop_s: Time between the starts of consecutive windows. None means no overlap.
        extract_tonal_features: Whether to compute the vessel detector's input.
        filter_taps: A symmetric FIR filter to apply after resampling.
        on_progress: Called from reader threads with the duration of each decoded block in seconds.
        on_decoded: Called from reader threads with the source index, each decoded block and its
            sample rate.
    """

    model: BatchedModel
    model_metadata: ModelMetadata
    channel: int = 1
    hop_s: float | None = None
    extract_tonal_features: bool = True
    filter_taps: np.ndarray | None = None
    on_progress: Callable[[float], object] = lambda duration_s: None
    on_decoded: Callable[[int, np.ndarray, float], object] = lambda index, block, sample_rate: None

    def iter_windows(
        self, sources: Iterable[Path | AudioStream]
    ) -> Iterator[ScoredWindow | EndOfSource]:
        """Yield the windows of each of `sources` in order, followed by its `EndOfSource`.

        Sources are decoded concurrently and batched together, so their events are interleaved.
        """
        submitted_batches = (self._submit_batch(batch) for batch in self._iter_batches(sources))
        for batch, wait_for_outputs in prefetch_items(submitted_batches):
            decoded_windows = [event for event in batch if isinstance(event, _DecodedWindow)]
            scored_windows = _unbatch_outputs(decoded_windows, wait_for_outputs)
            for event in batch:
                yield next(scored_windows) if isinstance(event, _DecodedWindow) else event

    def _read_source(self, source_index: int, source: Path | AudioStream) -> Iterator[_ReaderEvent]:
        def on_decoded(block: np.ndarray, sample_rate: float) -> None:
            self.on_decoded(source_index, block, sample_rate)
            self.on_progress(len(block) / sample_rate)

        extractor = TonalFeatureExtractor(self.model_metadata.front_end.sample_rate)
        reader = WindowReader(
            source,
            self.model_metadata.front_end,
            channel=self.channel,
            hop_s=self.hop_s,
            include_tail=True,
            taps=self.filter_taps,
            on_decoded=on_decoded,
            on_samples=extractor.add_samples if self.extract_tonal_features else None,
        )
        error_message = None
        try:
            for start_s, samples in reader:
                is_silent = not has_interior_signal(samples)
                model_input = np.zeros_like(samples) if is_silent else samples
                yield _DecodedWindow(source_index, start_s, model_input, is_silent)
        except AudioError as error:
            error_message = str(error)
        yield EndOfSource(
            source_index=source_index,
            path=str(source) if isinstance(source, Path) else "",
            sample_rate=reader.sample_rate,
            duration_s=reader.duration_s,
            error=error_message,
            decode_warning=reader.decode_warning,
            tonal_features=extractor.flush_features(),
        )

    def _iter_batches(self, sources: Iterable[Path | AudioStream]) -> Iterator[list[_ReaderEvent]]:
        """Yield up to `batch_size` windows at a time, with the `EndOfSource` events among them."""
        readers = itertools.starmap(self._read_source, enumerate(sources))
        thread_count = min(get_core_count(), _MAX_READER_THREADS)
        batch: list[_ReaderEvent] = []
        window_count = 0
        for event in interleave_iterators(readers, thread_count, self.model.batch_size):
            batch.append(event)
            if isinstance(event, _DecodedWindow):
                window_count += 1
            # An `EndOfSource` that follows no pending window is forwarded immediately.
            if window_count in (0, self.model.batch_size):
                yield batch
                batch = []
                window_count = 0
        if batch:
            yield batch

    def _submit_batch(
        self, batch: list[_ReaderEvent]
    ) -> tuple[list[_ReaderEvent], Callable[[], ModelOutputs]]:
        waveforms = [event.samples for event in batch if isinstance(event, _DecodedWindow)]
        if not waveforms:
            return batch, lambda: {}
        return batch, self.model.submit_batch(waveforms)


def _unbatch_outputs(
    windows: list[_DecodedWindow], wait_for_outputs: Callable[[], ModelOutputs]
) -> Iterator[ScoredWindow]:
    """Yield the outputs for each of `windows` as copies, so that the batch can be released."""
    outputs = wait_for_outputs()
    for index, window in enumerate(windows):
        embedding = outputs["embedding"][index].copy() if "embedding" in outputs else None
        spectrogram = None
        if "spectrogram" in outputs:
            spectrogram = downsample_frames(
                outputs["spectrogram"][index], _SPECTROGRAM_COLUMNS_PER_WINDOW
            )
        yield ScoredWindow(
            source_index=window.source_index,
            start_s=window.start_s,
            probabilities=outputs["probabilities"][index].copy(),
            is_silent=window.is_silent,
            embedding=embedding,
            spectrogram=spectrogram,
        )


def downsample_frames(frames: np.ndarray, max_count: int) -> np.ndarray:
    """Average `frames`, `(frames, bands)`, into at most `max_count` evenly spaced float16 rows."""
    edges = np.linspace(0, len(frames), min(max_count, len(frames)) + 1).round().astype(int)
    sums = np.add.reduceat(frames, edges[:-1], dtype=np.float32)
    return (sums / np.diff(edges)[:, None]).astype(np.float16)
