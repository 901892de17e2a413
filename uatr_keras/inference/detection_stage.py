"""The detection stage: runs the vessel detector on each recorder's files, with its background."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.detection.tonal_features import BLOCK_DURATION_S, TonalFeatures
from uatr_keras.detection.vessel_detector import (
    VESSEL_THRESHOLD,
    compute_vessel_scores,
    estimate_background,
)
from uatr_keras.inference.results import (
    REASON_NO_VESSEL,
    REASON_SILENT,
    REASON_TOO_SHORT,
    BlockScores,
    Detections,
    RecordingPredictions,
    ScoredRecording,
    WindowPredictions,
)

# The background is estimated again after about this many blocks, which also bounds memory use.
BACKGROUND_WINDOW_BLOCKS = round(3 * 3600 / BLOCK_DURATION_S)
# A recording shorter than a window divided by this is rejected even without the detector.
_MIN_DURATION_DIVISOR = 10

Item = TypeVar("Item")
TimedRecording = tuple[ScoredRecording, FileTimestamp]


@dataclass(frozen=True)
class RecordingExtent:
    """The position and length of a recording on its recorder's time axis.

    Attributes:
        timestamp: The recorder and the start time.
        duration_s: Duration of the decoded audio.
        block_count: Number of blocks of tonal features.
    """

    timestamp: FileTimestamp
    duration_s: float
    block_count: int


def get_recorder_key(windows: WindowPredictions, timestamp: FileTimestamp) -> str:
    """Return the recorder of `timestamp`, or the path of `windows` if there is none."""
    return timestamp.recorder or windows.path


def detect_vessels(
    recordings: Iterable[TimedRecording], *, require_detection: bool = True
) -> Iterator[RecordingPredictions]:
    """Run the vessel detector on a stream of recordings, and release their tonal features.

    Args:
        recordings: Scored recordings with their timestamps. Each recorder's recordings must be
            adjacent and in chronological order.
        require_detection: Reject the windows in which no vessel is detected.

    Yields:
        One result per recording, in order, without transits.
    """
    recorder_groups = itertools.groupby(
        recordings, lambda pair: get_recorder_key(pair[0].windows, pair[1])
    )
    for _, recorder_recordings in recorder_groups:
        previous_features = TonalFeatures.create_empty()
        groups = iter_background_groups(
            recorder_recordings, lambda pair: len(pair[0].tonal_features)
        )
        for group in groups:
            results, previous_features = _detect_group(group, previous_features, require_detection)
            del group  # Release the tonal features before the next group is read.
            yield from results


def iter_background_groups(
    recordings: Iterable[Item], count_blocks: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Group one recorder's `recordings` for background estimation.

    Args:
        recordings: The recordings in chronological order, in any representation.
        count_blocks: Returns the number of blocks of one recording.

    Yields:
        Groups of at least `BACKGROUND_WINDOW_BLOCKS` blocks, except for the last. Appending
        recordings therefore changes only the last group.
    """
    group = []
    block_count = 0
    for recording in recordings:
        group.append(recording)
        block_count += count_blocks(recording)
        if block_count >= BACKGROUND_WINDOW_BLOCKS:
            yield group
            group = []
            block_count = 0
    if group:
        yield group


def score_blocks(
    features: TonalFeatures, extents: Sequence[RecordingExtent], previous_features: TonalFeatures
) -> BlockScores:
    """Score the blocks of one group from `iter_background_groups`.

    Args:
        features: The concatenated features of the group's recordings.
        extents: The extent of each of those recordings.
        previous_features: The features of the preceding group, whose end completes a background
            window that is too short.

    Returns:
        The detector's outputs for each block of `features`.
    """
    gap_indices = _find_gap_indices(extents)
    elapsed_s = _compute_elapsed_s(extents)
    vessel_scores = np.zeros(len(features))
    levels_db = np.zeros(len(features))
    has_background = False
    window_count = max(round(len(features) / BACKGROUND_WINDOW_BLOCKS), 1)
    window_edges = np.linspace(0, len(features), window_count + 1).astype(int)
    for window_start, window_end in itertools.pairwise(window_edges):
        missing_count = max(BACKGROUND_WINDOW_BLOCKS - (window_end - window_start), 0)
        context = previous_features[max(len(previous_features) - missing_count, 0) :]
        background_db = estimate_background(
            TonalFeatures.concatenate([context, features[window_start:window_end]]), elapsed_s
        )
        has_background = has_background or background_db is not None
        inner_gap_indices = [index for index in gap_indices if window_start < index < window_end]
        boundaries = sorted({window_start, window_end, *inner_gap_indices})
        for start, end in itertools.pairwise(boundaries):
            vessel_scores[start:end], levels_db[start:end] = compute_vessel_scores(
                features[start:end], background_db
            )
    return BlockScores(vessel_scores, levels_db, has_background)


def compute_detections(
    windows: WindowPredictions, blocks: BlockScores, *, require_detection: bool
) -> Detections:
    """Assign a vessel score and a rejection reason to each window of one recording.

    Args:
        windows: The recording's windows.
        blocks: The recording's block scores. Empty if it is too short for the detector.
        require_detection: Reject the windows in which no vessel is detected. Silent windows, and
            recordings shorter than a tenth of a window, are always rejected.

    Returns:
        `blocks`, with a vessel score and a reason for each of `windows`.
    """
    reasons = np.full(windows.window_count, "", object)
    vessel_scores = np.zeros(windows.window_count)
    if len(blocks):
        block_indices = (windows.center_s // BLOCK_DURATION_S).astype(int)
        vessel_scores = blocks.vessel_scores.take(block_indices, mode="clip") * ~windows.is_silent
        if require_detection:
            reasons[vessel_scores <= VESSEL_THRESHOLD] = REASON_NO_VESSEL
    elif require_detection or windows.duration_s < windows.window_s / _MIN_DURATION_DIVISOR:
        reasons[:] = REASON_TOO_SHORT
    reasons[windows.is_silent] = REASON_SILENT
    return Detections(blocks, vessel_scores, reasons)


def _detect_group(
    group: list[TimedRecording], previous_features: TonalFeatures, require_detection: bool
) -> tuple[list[RecordingPredictions], TonalFeatures]:
    """Return the results for `group`, and the `previous_features` for the next group."""
    features = TonalFeatures.concatenate([recording.tonal_features for recording, _ in group])
    extents = [
        RecordingExtent(timestamp, recording.windows.duration_s, len(recording.tonal_features))
        for recording, timestamp in group
    ]
    group_blocks = score_blocks(features, extents, previous_features)
    blocks_by_recording = group_blocks.split_by_counts([extent.block_count for extent in extents])
    results = []
    for (recording, timestamp), blocks in zip(group, blocks_by_recording, strict=True):
        detections = compute_detections(
            recording.windows, blocks, require_detection=require_detection
        )
        results.append(RecordingPredictions(recording.windows, detections, timestamp))
    return results, features[-BACKGROUND_WINDOW_BLOCKS:]


def _find_gap_indices(extents: Sequence[RecordingExtent]) -> list[int]:
    """Return the index of the first block of each recording that follows a recording gap."""
    gap_indices = []
    block_index = 0
    for previous_extent, extent in itertools.pairwise(extents):
        block_index += previous_extent.block_count
        if not extent.timestamp.is_continuation_of(
            previous_extent.timestamp, previous_extent.duration_s
        ):
            gap_indices.append(block_index)
    return gap_indices


def _compute_elapsed_s(extents: Sequence[RecordingExtent]) -> float:
    """Return the clock time that `extents` span, or 0 if they have no timestamps."""
    start_time = extents[0].timestamp.get_clock_time(0)
    end_time = extents[-1].timestamp.get_clock_time(extents[-1].duration_s)
    return (end_time - start_time).total_seconds() if start_time and end_time else 0
