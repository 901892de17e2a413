"""Segmentation of clips into fixed-length model inputs, and the table of all segments."""

import functools
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from uatr_keras.audio.fingerprints import LandmarkHasher
from uatr_keras.audio.reader import diagnose_damaged_files
from uatr_keras.audio.windowing import WindowReader, has_valid_signal
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.splitting.groups import add_links, group_by_recording
from uatr_keras.errors import AudioError, UatrError
from uatr_keras.settings import FrontEnd
from uatr_keras.storage.hashing import hash_json
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items, join_sentences

_START_TIME_DECIMALS = 6
_MAX_LISTED_BAD_FILES = 10


class Segment(NamedTuple):
    """One model input.

    Attributes:
        clip: The clip that contains the segment.
        start_s: The segment's start time within the file, in seconds.
        waveform: Float32 samples of shape `(segment_samples,)`, at the front end's sample rate.
    """

    clip: Clip
    start_s: float
    waveform: np.ndarray


class SegmentationResult(msgspec.Struct, frozen=True, kw_only=True):
    """The result of segmenting one clip, as stored in a prepared dataset's `metadata.json`.

    Attributes:
        starts_s: Start time of each valid segment within the file, in seconds.
        duration_s: Duration of the decoded audio, in seconds.
        checksum: Checksum of the decoded samples.
        landmark_hashes: Hashes that any exact excerpt of the clip shares with it.
        invalid_segment_count: Number of segments excluded as silent or non-finite.
        decode_warning: The defect of a file that was decoded nonetheless, or None.
        error_message: The reason that decoding failed, or None.
    """

    starts_s: tuple[float, ...] = msgspec.field(name="starts_s")
    duration_s: float = msgspec.field(name="seconds", default=0.0)
    checksum: int = msgspec.field(name="checksum", default=0)
    landmark_hashes: tuple[int, ...] = msgspec.field(name="marks", default=())
    invalid_segment_count: int = msgspec.field(name="unusable", default=0)
    decode_warning: str | None = msgspec.field(name="note", default=None)
    error_message: str | None = msgspec.field(name="error", default=None)


@dataclass(frozen=True)
class Segmenter:
    """Divides clips into segments, starting at each clip's start time.

    Attributes:
        root: The directory that clip paths are relative to.
        front_end: Sets the sample rate and the segment duration.
        channel: The 1-based channel for clips that specify none.
        hop_s: Seconds between segment starts, or None for the segment duration.
    """

    root: Path
    front_end: FrontEnd
    channel: int = 1
    hop_s: float | None = None

    def iter_segments(self, clip: Clip) -> Generator[Segment, None, SegmentationResult]:
        """Yield the segments of `clip`, skipping silent and non-finite ones.

        Returns:
            The clip's `SegmentationResult`, as the value of `yield from`. A decoding error ends
            the iteration and is reported in that result instead of being raised.
        """
        hasher = LandmarkHasher()
        reader = WindowReader(
            self.root / clip.path,
            self.front_end,
            channel=clip.channel or self.channel,
            hop_s=self.hop_s,
            start_s=clip.start_s,
            end_s=clip.end_s,
            on_decoded=hasher.add_samples,
        )
        starts_s: list[float] = []
        invalid_segment_count = 0
        try:
            for start_s, waveform in reader:
                if has_valid_signal(waveform):
                    starts_s.append(float(round(start_s, _START_TIME_DECIMALS)))
                    yield Segment(clip, starts_s[-1], waveform)
                else:
                    invalid_segment_count += 1
        except AudioError as error:
            return SegmentationResult(
                starts_s=tuple(starts_s),
                invalid_segment_count=invalid_segment_count,
                error_message=str(error),
            )
        return SegmentationResult(
            starts_s=tuple(starts_s),
            duration_s=reader.duration_s,
            checksum=hasher.checksum,
            landmark_hashes=tuple(hasher.hashes),
            invalid_segment_count=invalid_segment_count,
            decode_warning=reader.decode_warning,
        )


def add_landmark_hashes(
    clip_table: ClipTable, segmentations: Sequence[SegmentationResult]
) -> ClipTable:
    """Set each clip's landmark hashes, and link the clips that share one.

    Args:
        clip_table: The clips that were segmented.
        segmentations: One result for each clip, in the same order.

    Returns:
        The updated table, with a warning that lists the newly linked files.
    """
    clips = [
        replace(clip, landmark_hashes=segmentation.landmark_hashes)
        for clip, segmentation in zip(clip_table.clips, segmentations, strict=True)
    ]
    recording_groups = group_by_recording(clips)
    first_index_by_hash: dict[int, int] = {}
    matching_pairs = {
        (first_index_by_hash.setdefault(landmark_hash, clip_index), clip_index)
        for clip_index, clip in enumerate(clips)
        for landmark_hash in clip.landmark_hashes
    }
    new_pairs = [
        (first_index, second_index)
        for first_index, second_index in matching_pairs
        if recording_groups[first_index] != recording_groups[second_index]
    ]
    pair_descriptions = {
        f"{clips[first_index].path} with {clips[second_index].path}"
        for first_index, second_index in new_pairs
    }
    link_diagnostics = diagnose_items(
        Category.LEAKAGE,
        "Files that share samples are kept in the same split",
        sorted(pair_descriptions),
    )
    return replace(
        clip_table,
        clips=add_links(clips, new_pairs, "samples"),
        diagnostics=(*clip_table.diagnostics, *link_diagnostics),
    )


def list_bad_files(
    clip_table: ClipTable, segmentations: Iterable[SegmentationResult]
) -> tuple[str, ...]:
    """Return the error messages of `clip_table`, followed by those of `segmentations`."""
    decode_errors = (segmentation.error_message for segmentation in segmentations)
    return (*clip_table.bad_files, *filter(None, decode_errors))


class SegmentTable:
    """A table with one row for each segment, ordered by clip and then by time.

    Args:
        clip_table: The clips that were segmented.
        segmentations: One result for each clip, in the same order.

    Attributes:
        clip_table: The clips, with their landmark hashes and the links derived from the hashes.
        segmentations: The segmentation result of each clip.
        clip_indices: Each segment's index into `clip_table.clips`, of shape `(segments,)`.
        start_s: Each segment's start time within its file, in seconds.
        class_names: The sorted names of the classes that have segments.
        labels: Each segment's index into `class_names`.
    """

    def __init__(self, clip_table: ClipTable, segmentations: Sequence[SegmentationResult]) -> None:
        self.clip_table = add_landmark_hashes(clip_table, segmentations)
        self.segmentations = tuple(segmentations)
        segment_counts = [len(segmentation.starts_s) for segmentation in segmentations]
        self.clip_indices = np.repeat(np.arange(len(segmentations)), segment_counts)
        self.start_s = np.array(
            [start_s for segmentation in segmentations for start_s in segmentation.starts_s]
        )
        class_names, self.labels = np.unique(self.get_column("label"), return_inverse=True)
        self.class_names: list[str] = class_names.tolist()

    def __len__(self) -> int:
        return len(self.clip_indices)

    def get_column(self, name: str) -> np.ndarray:
        """Return the `Clip` attribute `name` of each segment, as an object array."""
        clip_values = np.array([getattr(clip, name) for clip in self.clip_table.clips], object)
        return clip_values[self.clip_indices]

    @property
    def bad_files(self) -> tuple[str, ...]:
        """An error message for each file that could not be probed or decoded."""
        return list_bad_files(self.clip_table, self.segmentations)

    def require_readable(self) -> None:
        """Raise a `UatrError` that lists `bad_files`, if there are any."""
        bad_files = self.bad_files
        if not bad_files:
            return
        sentences = list(bad_files[:_MAX_LISTED_BAD_FILES])
        if unlisted_count := len(bad_files) - len(sentences):
            sentences.append(f"{unlisted_count} more files cannot be read.")
        sentences.append("Fix or remove the bad files, or add --skip-bad-files.")
        raise UatrError(join_sentences(sentences))

    @property
    def diagnostics(self) -> Diagnostics:
        """The warnings of the clip table, followed by those from segmentation."""
        invalid_segment_descriptions = (
            f"{clip.path} ({segmentation.invalid_segment_count})"
            for clip, segmentation in zip(self.clip_table.clips, self.segmentations, strict=True)
            if segmentation.invalid_segment_count
        )
        empty_classes = (
            name for name in self.clip_table.class_names if name not in self.class_names
        )
        decode_warnings = [segmentation.decode_warning for segmentation in self.segmentations]
        return (
            *self.clip_table.diagnostics,
            *diagnose_items(
                Category.EXCLUDED_INPUT,
                "Excluded segments that are silent or contain NaN",
                invalid_segment_descriptions,
            ),
            *diagnose_items(
                Category.EXCLUDED_INPUT,
                "Every segment of these classes was excluded or could not be decoded",
                empty_classes,
            ),
            *diagnose_damaged_files(decode_warnings),
        )

    @functools.cached_property
    def fingerprint(self) -> str:
        """The `hash_segments` of the entire table."""
        return self.hash_segments(range(len(self)))

    def hash_segments(self, segment_indices: Iterable[int]) -> str:
        """Hash the samples, labels, recordings and vessels of segments, independently of the root.

        Runs store this hash, so its inputs must never change.
        """
        clip_identities = [
            (clip.path, clip.label, clip.recording, clip.vessel) for clip in self.clip_table.clips
        ]
        segment_identities = []
        for segment_index in segment_indices:
            clip_index = self.clip_indices[segment_index]
            checksum = self.segmentations[clip_index].checksum
            segment_identities.append(
                (clip_identities[clip_index], self.start_s[segment_index], checksum)
            )
        return hash_json(segment_identities)
