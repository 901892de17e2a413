"""The detection stage of a survey, with the block scores cached in `data/detections/`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.audio.timestamps import FileTimestamp, format_iso_time
from uatr_keras.detection.tonal_features import TonalFeatures
from uatr_keras.inference.detection_stage import (
    RecordingExtent,
    compute_detections,
    iter_background_groups,
    score_blocks,
)
from uatr_keras.inference.results import BlockScores, RecordingPredictions
from uatr_keras.storage.hashing import hash_json
from uatr_keras.storage.result_store import ResultStore
from uatr_keras.surveys.measurement_store import MeasurementEntry, MeasurementStore


@dataclass(frozen=True)
class MeasuredFile:
    """A stored measurement, with the timestamp that its file has in the current run."""

    entry: MeasurementEntry
    timestamp: FileTimestamp


class DetectionCache:
    """Computes the same detections as `predict`, scoring each background group only once.

    Args:
        directory: The survey's `data/detections/`.
        measurements: The store that contains the tonal features and the window predictions.
    """

    def __init__(self, directory: Path, measurements: MeasurementStore) -> None:
        self._store = ResultStore(directory)
        self._measurements = measurements
        self._used_keys: set[str] = set()

    def detect_vessels(self, files: Sequence[MeasuredFile]) -> Iterator[RecordingPredictions]:
        """Yield the result for each of `files`, which are one recorder's in chronological order."""
        groups = iter_background_groups(files, lambda file: file.entry.block_count)
        for previous_group, group in itertools.pairwise([[], *groups]):
            key = _compute_cache_key(previous_group, group)
            self._used_keys.add(key)
            if key not in self._store:
                self._write_block_scores(key, self._score_group(previous_group, group))
            block_counts = [file.entry.block_count for file in group]
            blocks_by_file = self._read_block_scores(key).split_by_counts(block_counts)
            for file, blocks in zip(group, blocks_by_file, strict=True):
                windows = self._measurements.read_window_predictions(file.entry)
                detections = compute_detections(windows, blocks, require_detection=True)
                yield RecordingPredictions(windows, detections, file.timestamp)

    def remove_unused_entries(self) -> None:
        """Delete the entries that no call of `detect_vessels` on this instance has used."""
        for key in set(self._store.list_keys()) - self._used_keys:
            self._store.remove_entry(key)

    def _score_group(
        self, previous_group: Sequence[MeasuredFile], group: Sequence[MeasuredFile]
    ) -> BlockScores:
        extents = [
            RecordingExtent(
                file.timestamp, file.entry.predictions.duration_s, file.entry.block_count
            )
            for file in group
        ]
        return score_blocks(
            self._read_tonal_features(group), extents, self._read_tonal_features(previous_group)
        )

    def _read_tonal_features(self, files: Sequence[MeasuredFile]) -> TonalFeatures:
        chunks = [self._measurements.read_tonal_features(file.entry) for file in files]
        return TonalFeatures.concatenate([TonalFeatures.create_empty(), *chunks])

    def _write_block_scores(self, key: str, blocks: BlockScores) -> None:
        arrays = {
            "results": np.stack([blocks.vessel_scores, blocks.levels_db]),
            "has_background": np.array(blocks.has_background),
        }
        self._store.write_entry(key, arrays)

    def _read_block_scores(self, key: str) -> BlockScores:
        with self._store.open_entry(key) as arrays:
            vessel_scores, levels_db = arrays["results"]
            return BlockScores(vessel_scores, levels_db, bool(arrays["has_background"]))


def _compute_cache_key(
    previous_group: Sequence[MeasuredFile], group: Sequence[MeasuredFile]
) -> str:
    """Hash the files of `group`, and those of `previous_group`, which affect its background."""
    return hash_json(
        [
            [(file.entry.version_hash, format_iso_time(file.timestamp.start)) for file in files]
            for files in (previous_group, group)
        ]
    )
