"""Hashes of a model's training data, which identify the same vessels and audio in other data.

Saved models contain these hashes, so the hashed strings in this module must never change.
"""

import base64
import collections
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.audio.fingerprints import LANDMARK_HASH_BYTES
from uatr_keras.datasets.clips import Clip
from uatr_keras.datasets.key_grouping import group_by_audio
from uatr_keras.storage.hashing import hash_json
from uatr_keras.tabular.name_normalization import clean_name

UNKNOWN_TRAINING_DATA_MESSAGE = (
    "The training data of this model is unknown, so the test data may include its training "
    "vessels. The training data is no longer known once a model is trained outside uatr-keras."
)
AMBIGUOUS_NAME_MATCH_MESSAGE = (
    "The model was trained on files with these names, and its format version has no hashes that "
    "show whether the audio is the same"
)

# `[start_s, stop_s]` pairs within one file, or None for the entire file.
_FileIntervals = list[list[float]] | None


@dataclass(frozen=True)
class TrainingProvenance:
    """The identity of a model's training data. It contains no readable names and no audio.

    Attributes:
        name_hashes: Hashes of the vessel names, and of the recording names that a user or a
            dataset specified.
        intervals_by_hash: The training intervals of each file, keyed by its perceptual hash or,
            where it has none, its content hash. None means the entire file.
        landmark_hashes: The landmark hashes of all training samples.
    """

    name_hashes: frozenset[str] = frozenset()
    intervals_by_hash: dict[str, _FileIntervals] = field(default_factory=dict)
    landmark_hashes: frozenset[int] = frozenset()

    @classmethod
    def from_clips(cls, clips: Sequence[Clip]) -> "TrainingProvenance":
        """Build the provenance of a model that is trained on `clips`."""
        intervals_by_hash = _merge_file_intervals(
            (
                clip.file_hash,
                [[clip.start_s, clip.stop_s]] if clip.is_independent_interval else None,
            )
            for clip in clips
        )
        return cls(
            name_hashes=frozenset(
                name_hash for clip in clips for name_hash in _hash_vessel_and_recording_names(clip)
            ),
            intervals_by_hash=intervals_by_hash,
            landmark_hashes=frozenset(
                landmark_hash for clip in clips for landmark_hash in clip.landmark_hashes
            ),
        )

    @classmethod
    def from_metadata(cls, model_metadata: ModelMetadata) -> "TrainingProvenance":
        """Decode the provenance that is stored in `model_metadata`."""
        packed_hashes = base64.b64decode(model_metadata.trained_marks)
        landmark_hashes = frozenset(
            int.from_bytes(packed_hashes[offset : offset + LANDMARK_HASH_BYTES])
            for offset in range(0, len(packed_hashes), LANDMARK_HASH_BYTES)
        )
        return cls(model_metadata.trained_on, model_metadata.trained_stretches, landmark_hashes)

    def to_metadata_fields(self) -> dict[str, Any]:
        """Encode this provenance as keyword arguments of `ModelMetadata`."""
        packed_hashes = b"".join(
            landmark_hash.to_bytes(LANDMARK_HASH_BYTES)
            for landmark_hash in sorted(self.landmark_hashes)
        )
        return {
            "trained_on": self.name_hashes,
            "trained_stretches": self.intervals_by_hash,
            "trained_marks": base64.b64encode(packed_hashes).decode(),
        }

    def __or__(self, right: "TrainingProvenance") -> "TrainingProvenance":
        """Return the union of this provenance and `right`."""
        return TrainingProvenance(
            name_hashes=self.name_hashes | right.name_hashes,
            intervals_by_hash=_merge_file_intervals(
                [*self.intervals_by_hash.items(), *right.intervals_by_hash.items()]
            ),
            landmark_hashes=self.landmark_hashes | right.landmark_hashes,
        )

    def match_clips(self, clips: Sequence[Clip]) -> np.ndarray:
        """Find the `clips` that share a vessel, a recording or samples with the training data.

        Returns:
            A boolean mask of shape `(clips,)`.
        """
        if not self.name_hashes and not self.intervals_by_hash:
            return np.zeros(len(clips), bool)
        clip_groups, training_groups = self._group_with_training_files(clips)
        intervals_by_group: dict[int, list[list[float]]] = collections.defaultdict(list)
        for group, intervals in zip(training_groups, self.intervals_by_hash.values(), strict=True):
            intervals_by_group[group] += intervals or [[0, math.inf]]
        arrays_by_group = {
            group: np.array(intervals) for group, intervals in intervals_by_group.items()
        }
        matches = [
            (group in arrays_by_group and _has_overlap(clip, arrays_by_group[group]))
            or self._has_matching_hash(clip)
            for clip, group in zip(clips, clip_groups, strict=True)
        ]
        return np.array(matches, bool)

    def select_file_intervals(self) -> "TrainingProvenance":
        """Return a provenance that matches by file interval only, not by name or landmark hash."""
        return TrainingProvenance(intervals_by_hash=self.intervals_by_hash)

    def compute_missing_fraction(self, clips: Sequence[Clip]) -> float:
        """Return the fraction of the training files that have no clip in `clips`."""
        if not self.intervals_by_hash:
            return 0.0
        clip_groups, training_groups = self._group_with_training_files(clips)
        return float(np.mean(~np.isin(training_groups, clip_groups)))

    def is_possible_match(self, clip: Clip) -> bool:
        """Return whether `clip` may be training data of a model with format version 1.

        Such a model stores only hashes of its file paths and of each interval's start time.
        """
        candidate_hashes = {
            hash_json(f"recording:{clean_name(name).casefold()}")
            for name in (clip.path, clip.recording)
        }
        candidate_hashes.add(_hash_legacy_audio_key(clip, 0.0))
        return not self.name_hashes.isdisjoint(candidate_hashes)

    def _group_with_training_files(self, clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray]:
        """Return group ids for `clips` and for the training files; equal ids mean equal audio."""
        file_hashes = [*(clip.file_hash for clip in clips), *self.intervals_by_hash]
        groups = group_by_audio([[file_hash] for file_hash in file_hashes])
        return groups[: len(clips)], groups[len(clips) :]

    def _has_matching_hash(self, clip: Clip) -> bool:
        """Return whether a name hash or a landmark hash of `clip` is in the training data."""
        name_hashes = _hash_vessel_and_recording_names(clip)
        name_hashes.add(_hash_legacy_audio_key(clip, clip.start_s))
        if not clip.is_independent_interval:
            name_hashes.add(_hash_legacy_audio_key(clip, 0.0))
        return not (
            self.name_hashes.isdisjoint(name_hashes)
            and self.landmark_hashes.isdisjoint(clip.landmark_hashes)
        )


def _has_overlap(clip: Clip, intervals_s: np.ndarray) -> bool:
    """Return whether `clip` overlaps `intervals_s`, of shape `(intervals, 2)`, in its file.

    A clip that is not an independent interval represents its entire file, so it always overlaps.
    """
    if not clip.is_independent_interval:
        return True
    starts_s, stops_s = intervals_s.T
    return bool(np.any((starts_s < clip.stop_s) & (clip.start_s < stops_s)))


def _hash_vessel_and_recording_names(clip: Clip) -> set[str]:
    """Hash the vessel names of `clip`, and its recording names if they were specified."""
    keys = list(clip.get_vessel_keys())
    if clip.vessel:  # The name is also hashed without identifier normalization.
        keys.append(f"vessel:{clean_name(clip.vessel).casefold()}")
    if clip.has_recording_name:
        keys += [key for key in clip.get_recording_keys() if key.startswith("recording:")]
    return set(map(hash_json, keys))


def _hash_legacy_audio_key(clip: Clip, start_s: float) -> str:
    """Return the hash that format version 1 stored for the interval starting at `start_s`."""
    return hash_json(f"audio:{clip.content_hash}:{float(start_s)}")


def _merge_file_intervals(
    entries: Iterable[tuple[str, _FileIntervals]],
) -> dict[str, _FileIntervals]:
    """Concatenate the intervals in `entries` by file hash. None takes precedence over intervals."""
    intervals_by_hash: dict[str, _FileIntervals] = {}
    for file_hash, intervals in entries:
        merged_intervals = intervals_by_hash.setdefault(file_hash, [])
        if intervals is None or merged_intervals is None:
            intervals_by_hash[file_hash] = None
        else:
            merged_intervals.extend(intervals)
    return intervals_by_hash
