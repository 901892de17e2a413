"""Linking of clips that belong to one recording or transit but are not labeled as such."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from uatr_keras.audio.timestamps import assign_timestamps, diagnose_missing_timestamps
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.key_grouping import group_by_audio
from uatr_keras.datasets.splitting.groups import add_links, group_by_recording

# A clip that starts or ends within this distance of a file boundary touches that boundary.
_BOUNDARY_TOLERANCE_S = 2.0
# Many files of equal duration, up to this limit, are excerpts of longer recordings.
_MAX_EXCERPT_DURATION_S = 30.0
_MIN_EXCERPT_FRACTION = 0.6
_MIN_EXCERPTS_IN_DATASET = 4
_MIN_EXCERPTS_IN_CLASS = 10

_IndexPair = tuple[int, int]


def add_leakage_links(clip_table: ClipTable, time_format: str | None) -> ClipTable:
    """Link the clips that have the same audio, or that continue one transit across files.

    Args:
        clip_table: Clips whose hashes and file durations are set.
        time_format: The value of `--time-format`, or None to detect timestamps in file names.

    Returns:
        The table with the links added. Its `ungroupable_reason` is set if the files appear to be
        excerpts of unidentified recordings.

    Raises:
        UatrError: If `time_format` matches no file name.
    """
    clips = clip_table.clips
    timestamps = assign_timestamps([clip_table.root / clip.path for clip in clips], time_format)
    diagnostics = (*clip_table.diagnostics, *diagnose_missing_timestamps(timestamps, time_format))
    index_pairs = [
        *_find_same_audio_pairs(clips),
        *_find_continued_transit_pairs(clips, clip_table.root, time_format),
    ]
    linked_clips = add_links(clips, index_pairs, "with")
    return replace(
        clip_table,
        clips=linked_clips,
        diagnostics=diagnostics,
        ungroupable_reason=clip_table.ungroupable_reason
        or _get_excerpt_error_message(linked_clips),
    )


def _find_same_audio_pairs(clips: Sequence[Clip]) -> Iterator[_IndexPair]:
    """Yield index pairs that join the clips of a file and of its copies.

    If every clip of that audio is an independent interval, only overlapping clips are joined.
    """
    keys_by_clip = [
        [
            clip.file_hash,
            clip.content_hash,
            clip.path,
            *(duplicate_path for duplicate_path, _ in clip.duplicates),
        ]
        for clip in clips
    ]
    indices_by_group = collections.defaultdict(list)
    for clip_index, group in enumerate(group_by_audio(keys_by_clip)):
        indices_by_group[group].append(clip_index)
    for clip_indices in indices_by_group.values():
        is_one_recording = not all(clips[index].is_independent_interval for index in clip_indices)
        clip_indices.sort(key=lambda index: clips[index].start_s)
        last_ending_index = clip_indices[0]
        for index in clip_indices[1:]:
            if is_one_recording or clips[index].start_s < clips[last_ending_index].stop_s:
                yield last_ending_index, index
            if clips[index].stop_s > clips[last_ending_index].stop_s:
                last_ending_index = index


def _find_continued_transit_pairs(
    clips: Sequence[Clip], root: Path, time_format: str | None
) -> Iterator[_IndexPair]:
    """Yield index pairs of a clip that ends a file and one of its class that starts the next."""
    indices_by_class_and_path: dict[str, dict[Path, list[int]]] = collections.defaultdict(dict)
    for clip_index, clip in enumerate(clips):
        if not clip.is_background:
            indices_by_path = indices_by_class_and_path[clip.label]
            indices_by_path.setdefault(root / clip.path, []).append(clip_index)
    # Without timestamps, the order of file names is the only evidence that files are consecutive.
    # It is used only for annotated intervals, not for datasets that label entire files.
    has_partial_clips = not all(_is_at_file_start(clip) and _is_at_file_end(clip) for clip in clips)
    sorted_paths = sorted(
        {root / clip.path for clip in clips},
        key=lambda path: (path.parent.parts, path.stem, path.suffix),
    )
    next_path_by_name = dict(itertools.pairwise(sorted_paths))

    for indices_by_path in indices_by_class_and_path.values():
        timestamps = assign_timestamps(indices_by_path, time_format)
        next_path_by_time = dict(itertools.pairwise(timestamps))
        for path, timestamp in timestamps.items():
            next_path = (next_path_by_time if timestamp.start else next_path_by_name).get(path)
            if next_path is None or next_path not in indices_by_path:
                continue
            last_index = max(indices_by_path[path], key=lambda index: clips[index].stop_s)
            next_index = min(indices_by_path[next_path], key=lambda index: clips[index].start_s)
            last_clip = clips[last_index]
            next_clip = clips[next_index]
            if timestamp.start:
                is_consecutive = timestamps[next_path].is_continuation_of(
                    timestamp, last_clip.file_duration_s
                )
            else:
                is_consecutive = (
                    has_partial_clips
                    and last_clip.end_s is not None
                    and next_clip.end_s is not None
                    and path.parent == next_path.parent
                )
            if (
                is_consecutive
                and _is_at_file_end(last_clip)
                and _is_at_file_start(next_clip)
                and not _has_different_vessels(last_clip, next_clip)
            ):
                yield last_index, next_index


def _is_at_file_start(clip: Clip) -> bool:
    return clip.start_s <= _BOUNDARY_TOLERANCE_S


def _is_at_file_end(clip: Clip) -> bool:
    return clip.stop_s >= clip.file_duration_s - _BOUNDARY_TOLERANCE_S


def _has_different_vessels(first_clip: Clip, second_clip: Clip) -> bool:
    """Return whether both clips have vessel names, and none in common."""
    first_keys = set(first_clip.get_vessel_keys())
    second_keys = set(second_clip.get_vessel_keys())
    return bool(first_keys and second_keys and first_keys.isdisjoint(second_keys))


def _get_excerpt_error_message(clips: Sequence[Clip]) -> str | None:
    """Return an error message if the ungrouped files of `clips` appear to be excerpts."""
    ungrouped_clips = _select_ungrouped_clips(clips)
    clips_by_class = collections.defaultdict(list)
    for clip in ungrouped_clips:
        clips_by_class[clip.label].append(clip)
    subsets = [(ungrouped_clips, _MIN_EXCERPTS_IN_DATASET)]
    subsets += [(class_clips, _MIN_EXCERPTS_IN_CLASS) for class_clips in clips_by_class.values()]
    for subset, min_file_count in subsets:
        file_counts = collections.Counter(round(clip.file_duration_s, 2) for clip in subset)
        required_count = max(min_file_count, _MIN_EXCERPT_FRACTION * len(subset))
        for duration_s, file_count in file_counts.most_common(1):
            if duration_s <= _MAX_EXCERPT_DURATION_S and file_count >= required_count:
                return (
                    f"{file_count} files are each {duration_s:g} s long, so they were cut from "
                    "longer recordings, and one recording could be in both the train and test "
                    "splits. Group the files with --group-by REGEX or a manifest's recording "
                    "column, or accept the leakage with --split segment."
                )
    return None


def _select_ungrouped_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Return one clip of each file that has no vessel, no recording name and no linked file."""
    groups = group_by_recording(clips)
    file_hashes_by_group = collections.defaultdict(set)
    named_groups = set()
    for clip, group in zip(clips, groups, strict=True):
        file_hashes_by_group[group].add(clip.file_hash)
        if clip.vessel or clip.has_recording_name:
            named_groups.add(group)
    clip_by_path = {
        clip.path: clip
        for clip, group in zip(clips, groups, strict=True)
        if group not in named_groups
        and len(file_hashes_by_group[group]) == 1
        and clip.recording == clip.path
    }
    return list(clip_by_path.values())
