"""Segmentation of detections into transits, across a recorder's files and its short gaps."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from scipy import ndimage

from uatr_keras.detection.tonal_features import BLOCK_DURATION_S
from uatr_keras.inference.detection_stage import get_recorder_key
from uatr_keras.inference.results import FilePosition, RecordingPredictions, Transit

# A longer interval without a detection, or without audio, ends a transit.
_MAX_GAP_S = 600.0
_MIN_TRANSIT_DURATION_S = 25.0
# A minimum of the tonal level separates two transits if it has at least this prominence.
_SMOOTHED_DIP_PROMINENCE_DB = 4.0
_UNSMOOTHED_DIP_PROMINENCE_DB = 12.0
_MEDIAN_FILTER_BLOCKS = 7
_PEAK_FILTER_BLOCKS = 9


def find_transits(recordings: Sequence[RecordingPredictions], smooth_s: float) -> list[Transit]:
    """Segment the detections of `recordings` into transits.

    Args:
        recordings: Each recorder's recordings must be adjacent and in chronological order.
        smooth_s: Duration of the moving average that is applied to the tonal level before its
            minima are located.

    Returns:
        The transits in order. Their positions index `recordings`.
    """
    file_indices = [
        index for index, recording in enumerate(recordings) if len(recording.detections.blocks)
    ]
    recorder_groups = itertools.groupby(
        file_indices,
        lambda index: get_recorder_key(recordings[index].windows, recordings[index].timestamp),
    )
    return [
        transit
        for _, recorder_indices in recorder_groups
        for transit in _find_recorder_transits(recordings, list(recorder_indices), smooth_s)
    ]


def split_transits_by_file(
    transits: Sequence[Transit], recordings: Sequence[RecordingPredictions]
) -> list[list[Transit]]:
    """Clip `transits` to the boundaries of `recordings`.

    Returns:
        For each recording, the clipped transits that overlap it. Their positions have `file` 0,
        as if it were the only recording.
    """

    def clip_position(position: FilePosition, file_index: int) -> FilePosition:
        if position.file < file_index:
            return FilePosition(0, 0.0)
        if position.file > file_index:
            return FilePosition(0, recordings[file_index].windows.duration_s)
        return FilePosition(0, position.seconds)

    transits_by_file: list[list[Transit]] = [[] for _ in recordings]
    for transit in transits:
        for file_index in range(transit.start.file, transit.end.file + 1):
            clipped_transit = dataclasses.replace(
                transit,
                start=clip_position(transit.start, file_index),
                peak=clip_position(transit.peak, file_index),
                end=clip_position(transit.end, file_index),
            )
            transits_by_file[file_index].append(clipped_transit)
    return transits_by_file


def get_transit_clock_times(
    transit: Transit, recordings: Sequence[RecordingPredictions]
) -> list[datetime | None]:
    """Convert the positions of a transit to clock times.

    Args:
        transit: The transit to locate.
        recordings: The recordings that its positions index.

    Returns:
        The times of the start, peak and end, each None if its recording has no timestamp.
    """

    def get_clock_time(position: FilePosition, is_end: bool = False) -> datetime | None:
        return recordings[position.file].timestamp.get_clock_time(position.seconds, is_end=is_end)

    return [
        get_clock_time(transit.start),
        get_clock_time(transit.peak),
        get_clock_time(transit.end, is_end=True),
    ]


def _find_recorder_transits(
    recordings: Sequence[RecordingPredictions], file_indices: list[int], smooth_s: float
) -> Iterator[Transit]:
    """Yield the transits of one recorder, whose recordings are at `file_indices`."""
    recorder_recordings = [recordings[index] for index in file_indices]
    block_counts = [len(recording.detections.blocks) for recording in recorder_recordings]
    block_file_indices = np.repeat(file_indices, block_counts)
    block_offsets_s = np.concatenate(
        [BLOCK_DURATION_S * np.arange(block_count) for block_count in block_counts]
    )
    probabilities = np.concatenate(
        [_compute_block_probabilities(recording) for recording in recorder_recordings]
    )
    levels_db = np.concatenate(
        [recording.detections.blocks.levels_db for recording in recorder_recordings]
    )

    def locate_in_block(block_index: int, fraction: float) -> FilePosition:
        file_index = int(block_file_indices[block_index])
        recording = recordings[file_index]
        offset_s = block_offsets_s[block_index]
        is_last_block = offset_s == BLOCK_DURATION_S * (len(recording.detections.blocks) - 1)
        duration_s = recording.windows.duration_s - offset_s if is_last_block else BLOCK_DURATION_S
        return FilePosition(file_index, float(offset_s + fraction * duration_s))

    class_names = recorder_recordings[0].windows.class_names
    times_s = _compute_block_times_s(recorder_recordings)
    is_vessel = probabilities.sum(axis=1) > 0
    for block_indices, peak_index in _segment_blocks(times_s, is_vessel, levels_db, smooth_s):
        amplitudes = 10 ** ((levels_db[block_indices] - levels_db[peak_index]) / 20)
        mean_probabilities = np.average(probabilities[block_indices], axis=0, weights=amplitudes)
        yield Transit(
            label=class_names[mean_probabilities.argmax()],
            score=float(mean_probabilities.max()),
            start=locate_in_block(block_indices[0], 0),
            peak=locate_in_block(peak_index, 0.5),
            end=locate_in_block(block_indices[-1], 1),
            probabilities=tuple(mean_probabilities.tolist()),
        )


def _compute_block_times_s(recordings: Sequence[RecordingPredictions]) -> np.ndarray:
    """Return the start of each block, in clock seconds after the start of `recordings[0]`."""
    origin_time = recordings[0].timestamp.start
    times_by_recording = []
    for recording in recordings:
        start_time = recording.timestamp.start
        start_s = (start_time - origin_time).total_seconds() if start_time and origin_time else 0
        offsets_s = BLOCK_DURATION_S * np.arange(len(recording.detections.blocks))
        times_by_recording.append(start_s + recording.timestamp.compute_elapsed_s(offsets_s))
    return np.concatenate(times_by_recording)


def _compute_block_probabilities(recording: RecordingPredictions) -> np.ndarray:
    """Return `(blocks, classes)`: the mean over each block's vessel windows, or zeros if none."""
    windows = recording.windows
    block_count = len(recording.detections.blocks)
    is_vessel_class = np.array([name != windows.background_class for name in windows.class_names])
    is_vessel = (recording.reasons == "") & is_vessel_class[windows.probabilities.argmax(axis=1)]

    # A window may be shorter or longer than a block, so pair each window with its nearest block
    # and each block with its nearest window.
    center_s = windows.center_s
    nearest_blocks = np.minimum(center_s // BLOCK_DURATION_S, block_count - 1).astype(int)
    block_center_s = BLOCK_DURATION_S * (np.arange(block_count) + 0.5)
    nearest_windows = np.searchsorted((center_s[:-1] + center_s[1:]) / 2, block_center_s)
    block_indices = np.r_[nearest_blocks, np.arange(block_count)]
    window_indices = np.r_[np.arange(windows.window_count), nearest_windows]

    vessel_probabilities = windows.probabilities * is_vessel[:, None] * is_vessel_class
    probability_sums = np.zeros((block_count, len(is_vessel_class)))
    np.add.at(probability_sums, block_indices, vessel_probabilities[window_indices])
    vessel_window_counts = np.bincount(block_indices, is_vessel[window_indices])
    return probability_sums / np.maximum(vessel_window_counts, 1)[:, None]


def _segment_blocks(
    times_s: np.ndarray, is_vessel: np.ndarray, levels_db: np.ndarray, smooth_s: float
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the indices of each transit's vessel blocks, and the index of its peak block.

    Args:
        times_s: `(blocks,)`, the start of each block on one clock. Recording gaps have no blocks.
        is_vessel: `(blocks,)`, whether a vessel was detected.
        levels_db: `(blocks,)`, the tonal level.
        smooth_s: Duration of the moving average that is applied before minima are located.
    """
    smoothing_blocks = 2 * int(smooth_s / BLOCK_DURATION_S / 2) + 1
    median_levels_db = np.zeros(len(levels_db))
    for recorded_indices in _split_at_gaps(np.arange(len(times_s)), times_s):
        min_length = min(_MIN_TRANSIT_DURATION_S / BLOCK_DURATION_S, len(recorded_indices) / 2)
        # The median filter suppresses dropouts and impulsive sounds.
        median_levels_db[recorded_indices] = ndimage.median_filter(
            levels_db[recorded_indices], _MEDIAN_FILTER_BLOCKS, mode="nearest"
        )
        vessel_indices = _drop_short_sequences(
            recorded_indices[is_vessel[recorded_indices]], min_length
        )
        # A deep minimum may be brief. A shallow one is reliable only after smoothing.
        coarse_groups = [
            group_indices
            for contiguous_indices in _split_at_gaps(vessel_indices, times_s)
            for group_indices in _split_at_dips(
                contiguous_indices, median_levels_db, 1, _UNSMOOTHED_DIP_PROMINENCE_DB
            )
        ]
        for group_indices in coarse_groups:
            for block_indices in _split_at_dips(
                group_indices, median_levels_db, smoothing_blocks, _SMOOTHED_DIP_PROMINENCE_DB
            ):
                if len(block_indices) >= min_length:
                    smoothed_db = ndimage.uniform_filter1d(
                        median_levels_db[block_indices], _PEAK_FILTER_BLOCKS
                    )
                    yield block_indices, block_indices[smoothed_db.argmax()]


def _drop_short_sequences(block_indices: np.ndarray, min_length: float) -> np.ndarray:
    """Remove block sequences shorter than `min_length`, which would create or extend a transit.

    A single missing block does not end a sequence.
    """
    sequences = np.split(block_indices, np.flatnonzero(np.diff(block_indices) > 2) + 1)
    return np.concatenate(
        [block_indices[:0], *(sequence for sequence in sequences if len(sequence) >= min_length)]
    )


def _split_at_gaps(block_indices: np.ndarray, times_s: np.ndarray) -> list[np.ndarray]:
    """Split `block_indices` wherever consecutive blocks are more than `_MAX_GAP_S` apart."""
    if not len(block_indices):
        return []
    is_gap = np.diff(times_s[block_indices]) > _MAX_GAP_S + BLOCK_DURATION_S
    return np.split(block_indices, np.flatnonzero(is_gap) + 1)


def _split_at_dips(
    block_indices: np.ndarray, levels_db: np.ndarray, smoothing_blocks: int, prominence_db: float
) -> list[np.ndarray]:
    """Split `block_indices` at each minimum of `levels_db` with at least `prominence_db`.

    The level is first averaged over `smoothing_blocks`, including blocks without a detection.
    """
    group_levels_db = levels_db[block_indices[0] : block_indices[-1] + 1]
    smoothed_db = ndimage.uniform_filter1d(group_levels_db, smoothing_blocks)
    # For most short clips, this avoids the slow import of `scipy.signal`.
    if np.ptp(smoothed_db) < prominence_db:
        return [block_indices]
    from scipy.signal import find_peaks

    dip_indices = block_indices[0] + find_peaks(-smoothed_db, prominence=prominence_db)[0]
    groups = np.split(block_indices, np.searchsorted(block_indices, dip_indices))
    return [group for group in groups if len(group)]
