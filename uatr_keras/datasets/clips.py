"""Immutable data classes for labeled intervals of audio files, which every reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from uatr_keras.tabular.name_normalization import normalize_identifier
from uatr_keras.utils.diagnostics import Diagnostic, Diagnostics


@dataclass(frozen=True, kw_only=True)
class Clip:
    """A labeled audio file, or a labeled interval of one.

    Attributes:
        path: POSIX path, relative to `ClipTable.root` unless the file is outside it.
        label: Class name.
        recording: Identifier of the continuous take that contains the clip.
        has_recording_name: True if `recording` comes from the user or a published dataset, False
            if it is derived from `path`.
        split_name: Split that the user's table assigns, or empty.
        channel: 1-based channel of the annotation, or None to use `--channel`.
        vessel: Vessel name or MMSI, or empty if unknown.
        start_s: Start offset in the file.
        end_s: End offset in the file, or None for the end of the file.
        candidate_vessels: Further identifiers of `vessel`, or the possible vessels if it is empty.
        links: Grouping keys. Clips that share a key are assigned to the same split.
        duplicates: `(path, recording)` of each identical clip that deduplication removed.
        is_full_recording: True if the file is a complete recording of a published dataset, so that
            any other file with the same `recording` is a duplicate.
        is_background: True for an interval between annotations, which is not a transit.
        is_testable: False excludes the clip's entire group from the test split.
        is_replayed: True if the clip comes from the `--init` model's training data, not `--data`.
        content_hash: Hash that is equal for identical samples. `add_audio_metadata` returns
            clips with this and the next three attributes set.
        perceptual_hash: Hash that is nearly equal for a transcoded copy of the file.
        sample_rate: Sample rate of the file in Hz.
        file_duration_s: Duration of the entire file.
        landmark_hashes: Hashes that any exact excerpt shares. Empty before segmentation.
    """

    path: str
    label: str
    recording: str
    has_recording_name: bool = False
    split_name: str = ""
    channel: int | None = None
    vessel: str = ""
    start_s: float = 0.0
    end_s: float | None = None
    candidate_vessels: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    duplicates: tuple[tuple[str, str], ...] = ()
    is_full_recording: bool = False
    is_background: bool = False
    is_testable: bool = True
    is_replayed: bool = False
    content_hash: str = ""
    perceptual_hash: str = ""
    sample_rate: int = 0
    file_duration_s: float = 0.0
    landmark_hashes: tuple[int, ...] = field(default=(), repr=False)

    @property
    def stop_s(self) -> float:
        """The end offset, clamped to `file_duration_s`."""
        return self.file_duration_s if self.end_s is None else min(self.end_s, self.file_duration_s)

    @property
    def file_hash(self) -> str:
        """`perceptual_hash`, or `content_hash` if the file has none."""
        return self.perceptual_hash or self.content_hash

    @property
    def is_independent_interval(self) -> bool:
        """Whether the labels distinguish the clip's source from the remainder of its file."""
        return bool(self.vessel or self.has_recording_name or self.is_background)

    def get_recording_keys(self) -> list[str]:
        """Return the grouping keys of `recording`, of the `duplicates` and of the `links`."""
        recordings = (self.recording, *(recording for _, recording in self.duplicates))
        recording_keys = [f"recording:{normalize_identifier(name)}" for name in recordings]
        return recording_keys + [f"link:{link}" for link in self.links]

    def get_vessel_keys(self) -> list[str]:
        """Return the grouping keys of `vessel` and of the `candidate_vessels`."""
        vessels = (self.vessel, *self.candidate_vessels)
        return [f"vessel:{normalize_identifier(vessel)}" for vessel in vessels if vessel]


@dataclass(frozen=True, kw_only=True)
class ClipTable:
    """A dataset before segmentation.

    Attributes:
        dataset: "own", "shipsear", "deepship" or "simulated".
        root: Directory that the clips' relative paths start from.
        clips: The labeled files and intervals.
        all_classes: Classes of the complete published dataset, or empty for the user's data.
        background: Class that means no vessel, if the source or `--background` defines one.
        label_source: Description of the files that the labels were read from, for messages.
        survey_response_hashes: For each source that is a survey, the hash of its hydrophone's
            frequency response, or an empty string if it has none.
        diagnostics: Warnings about excluded input and about assumptions.
        bad_files: An error message for each file that could not be read.
        ungroupable_reason: Error message if no split can separate the recordings, otherwise None.
    """

    dataset: str
    root: Path
    clips: tuple[Clip, ...]
    all_classes: tuple[str, ...] = ()
    background: str | None = None
    label_source: str = ""
    survey_response_hashes: tuple[str, ...] = ()
    diagnostics: Diagnostics = ()
    bad_files: tuple[str, ...] = ()
    ungroupable_reason: str | None = None

    @property
    def class_names(self) -> list[str]:
        """The distinct labels of `clips`, sorted."""
        return sorted({clip.label for clip in self.clips})

    def add_diagnostics(self, *diagnostics: Diagnostic) -> Self:
        """Return a copy of this table with `diagnostics` appended to its diagnostics."""
        return replace(self, diagnostics=(*self.diagnostics, *diagnostics))


def sum_durations_s(clips: Iterable[Clip]) -> float:
    """Return the total duration of `clips` in seconds."""
    return sum(clip.stop_s - clip.start_s for clip in clips)
