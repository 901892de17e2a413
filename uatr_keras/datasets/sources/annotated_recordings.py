"""Reader of long recordings whose annotations may overlap, conflict and cross file boundaries."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uatr_keras.annotations.schema import Annotation
from uatr_keras.audio.reader import AudioFile
from uatr_keras.audio.timestamps import FileTimestamp, assign_timestamps
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.sources.annotation_assignment import AssignedAnnotations
from uatr_keras.datasets.sources.audio_index import format_relative_path
from uatr_keras.errors import AudioError, UatrError
from uatr_keras.settings import Source
from uatr_keras.tabular.name_normalization import find_canonical_spellings
from uatr_keras.utils.diagnostics import Category, diagnose_items

# A selection that ends at the end of a file can exceed the file's duration through rounding.
_END_TOLERANCE_S = 0.05
_INVALID_SUMMARY = "Excluded labels that have no duration or no class, or overlap another class"
_REMAINDER_SUMMARY = "Excluded labels whose remainder is shorter than one segment"


class _Interval(NamedTuple):
    """An interval of one file, and the annotations that cover it."""

    start_s: float
    end_s: float
    annotations: tuple[Annotation, ...]


def list_clips(
    assigned_annotations: AssignedAnnotations,
    audio_paths: Sequence[Path],
    source: Source,
    segment_s: float,
) -> ClipTable:
    """Create a clip for each interval that has exactly one class.

    Args:
        assigned_annotations: The annotations by audio file.
        audio_paths: Further audio files. An annotation may continue into one of them, and the
            others are reported as unlabeled.
        source: Provides `time_format`, and `background`, the class of unlabeled intervals.
        segment_s: Segment duration. Shorter background intervals and remainders are excluded.

    Returns:
        The clips, with diagnostics for each excluded file and annotation.

    Raises:
        UatrError: If an annotation starts after the end of its file.
    """
    annotations_by_path = assigned_annotations.annotations_by_path
    labels = [annotation.label for annotation in itertools.chain(*annotations_by_path.values())]
    spellings = find_canonical_spellings([*labels, source.background or ""])
    all_paths = sorted({*audio_paths, *annotations_by_path}, key=lambda path: path.parts)
    timestamps = assign_timestamps(all_paths, source.time_format)
    clips: list[Clip] = []
    bad_files = []
    unlabeled_paths = []
    excluded_rows: dict[str, list[str]] = {_INVALID_SUMMARY: [], _REMAINDER_SUMMARY: []}
    overflow_annotations: list[Annotation] = []
    for audio_path, next_path in itertools.zip_longest(timestamps, list(timestamps)[1:]):
        clip_path = format_relative_path(audio_path, assigned_annotations.root)
        has_label_file = audio_path in annotations_by_path
        annotations = overflow_annotations + [
            replace(annotation, label=spellings[annotation.label])
            for annotation in annotations_by_path.get(audio_path, ())
        ]
        overflow_annotations = []
        if not annotations and not has_label_file:
            unlabeled_paths.append(clip_path)
            continue
        try:
            duration_s = AudioFile(audio_path).get_duration_s()
        except AudioError as error:
            bad_files.append(str(error))
            continue
        overflow_annotations = _get_overflow_annotations(
            annotations, audio_path, next_path, duration_s, timestamps
        )
        valid_annotations = []
        for annotation in annotations:
            if annotation.end_s > annotation.start_s:
                valid_annotations.append(annotation)
            else:
                excluded_rows[_INVALID_SUMMARY].append(annotation.source_location)
        for interval in _iter_labeled_intervals(valid_annotations, duration_s):
            if summary := _find_exclusion_reason(interval, min(segment_s, duration_s)):
                excluded_rows[summary].append(interval.annotations[-1].source_location)
            else:
                clips.append(_make_clip(clip_path, interval))
        if (
            source.background
            and has_label_file
            and audio_path not in assigned_annotations.unreviewed_paths
        ):
            clips.extend(
                _make_background_clip(clip_path, interval, spellings[source.background])
                for interval in _iter_intervals(valid_annotations, duration_s)
                if not interval.annotations and interval.end_s - interval.start_s >= segment_s
            )

    exclusions = {"Excluded audio files that have no label file": unlabeled_paths, **excluded_rows}
    diagnostics = (
        diagnostic
        for summary, descriptions in exclusions.items()
        for diagnostic in diagnose_items(Category.EXCLUDED_INPUT, summary, descriptions)
    )
    return ClipTable(
        dataset="own",
        root=assigned_annotations.root,
        clips=tuple(clips),
        diagnostics=(*diagnostics, *assigned_annotations.diagnostics),
        bad_files=tuple(bad_files),
    )


def _get_overflow_annotations(
    annotations: Sequence[Annotation],
    audio_path: Path,
    next_path: Path | None,
    duration_s: float,
    timestamps: Mapping[Path, FileTimestamp],
) -> list[Annotation]:
    """Return the `annotations` that continue into `next_path`, with times relative to its start."""
    overflow_annotations = []
    for annotation in annotations:
        if not duration_s + _END_TOLERANCE_S < annotation.end_s < math.inf:
            continue
        if annotation.start_s >= duration_s:
            raise UatrError(
                f"{annotation.source_location}: the label starts at {annotation.start_s:g} s, "
                f"after {audio_path.name} ends at {duration_s:g} s. Correct or delete the row."
            )
        start_s = annotation.start_s - duration_s
        overflow_annotations.append(
            replace(annotation, start_s=start_s, end_s=annotation.end_s - duration_s)
        )
    if next_path is None:
        return []
    if timestamps[next_path].is_continuation_of(timestamps[audio_path], duration_s):
        return overflow_annotations
    # Without timestamps, only a table that covers a file sequence implies that files are adjacent.
    if not timestamps[audio_path].start and next_path.parent == audio_path.parent:
        return [annotation for annotation in overflow_annotations if annotation.file]
    return []


def _iter_labeled_intervals(
    annotations: Sequence[Annotation], duration_s: float
) -> Iterator[_Interval]:
    """Yield the intervals that have `annotations`, separately for each channel."""
    for channel in sorted({annotation.channel or 1 for annotation in annotations}):
        channel_annotations = [
            annotation for annotation in annotations if (annotation.channel or 1) == channel
        ]
        for interval in _iter_intervals(channel_annotations, duration_s):
            if interval.annotations:
                yield interval


def _iter_intervals(annotations: Sequence[Annotation], duration_s: float) -> Iterator[_Interval]:
    """Partition a file wherever the set of active classes, vessels, recordings or splits changes.

    This is one sweep over the bounds of `annotations`, clamped to the range 0 to `duration_s`.
    """
    start_indices = collections.defaultdict(list)
    end_indices = collections.defaultdict(list)
    for index, annotation in enumerate(annotations):
        start_indices[min(max(annotation.start_s, 0.0), duration_s)].append(index)
        end_indices[min(annotation.end_s, duration_s)].append(index)
    keys = [
        (annotation.label, annotation.vessels, annotation.recording, annotation.split_name)
        for annotation in annotations
    ]
    active_annotations: dict[int, Annotation] = {}
    active_key_counts: collections.Counter[object] = collections.Counter()
    interval_start_s = 0.0
    interval_keys: set[object] = set()
    interval_annotations: list[Annotation] = []
    for time_s in sorted({0.0, duration_s, *start_indices, *end_indices}):
        for index in start_indices[time_s]:
            active_annotations[index] = annotations[index]
            active_key_counts[keys[index]] += 1
        for index in end_indices[time_s]:
            del active_annotations[index]
            active_key_counts[keys[index]] -= 1
            if not active_key_counts[keys[index]]:
                del active_key_counts[keys[index]]
        if time_s < duration_s and active_key_counts.keys() == interval_keys:
            interval_annotations.extend(annotations[index] for index in start_indices[time_s])
            continue
        if time_s > interval_start_s:
            yield _Interval(interval_start_s, time_s, tuple(interval_annotations))
        interval_start_s = time_s
        interval_keys = set(active_key_counts)
        interval_annotations = list(active_annotations.values())


def _find_exclusion_reason(interval: _Interval, min_remainder_s: float) -> str | None:
    """Return the reason to exclude `interval`, or None if it is usable."""
    start_s, end_s, annotations = interval
    has_conflict = (
        len({(annotation.label, annotation.split_name) for annotation in annotations}) > 1
    )
    if has_conflict or not annotations[0].label:
        return _INVALID_SUMMARY
    has_complete_annotation = any(
        start_s <= annotation.start_s and annotation.end_s <= end_s + _END_TOLERANCE_S
        for annotation in annotations
    )
    if has_complete_annotation or end_s - start_s >= min_remainder_s:
        return None
    return _REMAINDER_SUMMARY


def _make_clip(clip_path: str, interval: _Interval) -> Clip:
    """Create the clip for an `interval` whose annotations have one class and one split."""
    start_s, end_s, annotations = interval
    vessel = min(
        (annotation.vessels[0] for annotation in annotations if annotation.vessels), default=""
    )
    vessel_identifiers = {name for annotation in annotations for name in annotation.vessels}
    recordings = {annotation.recording for annotation in annotations} - {""}
    default_recording = f"{clip_path}@{start_s:g}" if vessel else clip_path
    # `source_location` links the clips of an annotation that an overlap or a file boundary divides.
    links = {annotation.source_location for annotation in annotations} | recordings
    return Clip(
        path=clip_path,
        label=annotations[0].label,
        recording=min(recordings, default=default_recording),
        has_recording_name=bool(recordings),
        vessel=vessel,
        candidate_vessels=tuple(sorted(vessel_identifiers - {vessel})),
        start_s=start_s,
        end_s=end_s,
        split_name=annotations[0].split_name,
        channel=annotations[0].channel,
        links=tuple(sorted(links)),
    )


def _make_background_clip(clip_path: str, interval: _Interval, label: str) -> Clip:
    """Create a clip of the background class `label` for an unlabeled `interval`."""
    return Clip(
        path=clip_path,
        label=label,
        recording=clip_path,
        start_s=interval.start_s,
        end_s=interval.end_s,
        is_background=True,
    )
