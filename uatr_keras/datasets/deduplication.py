"""Removal of duplicate clips."""

import collections
from collections.abc import Hashable, Sequence
from dataclasses import replace

from uatr_keras.datasets.clips import Clip
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items


def deduplicate_clips(clips: Sequence[Clip]) -> tuple[tuple[Clip, ...], Diagnostics]:
    """Keep one clip from each set of duplicates.

    Clips with identical audio but different labels or splits are all retained; the leakage links
    later put them in the same split.

    Args:
        clips: Clips whose `content_hash` and `file_duration_s` are set.

    Returns:
        The unique clips, sorted by path and start time, and warnings that list the removed
        duplicates and the conflicting ones.
    """
    full_recordings = {clip.recording for clip in clips if clip.is_full_recording}
    clips_by_identity: dict[Hashable, list[Clip]] = collections.defaultdict(list)
    duplicate_paths = []
    # The longest file comes first, so it is the one that represents its duplicates.
    for clip in sorted(clips, key=lambda clip: -clip.file_duration_s):
        if clip.is_full_recording:
            clips_by_identity[clip.recording].append(clip)
        elif clip.recording in full_recordings:
            duplicate_paths.append(clip.path)
        else:
            clips_by_identity[_get_audio_key(clip), clip.label, clip.split_name].append(clip)

    unique_clips = []
    for representative, *duplicates in clips_by_identity.values():
        unique_clips.append(_merge_duplicates(representative, duplicates))
        duplicate_paths += [duplicate.path for duplicate in duplicates]
    unique_clips.sort(key=lambda clip: (clip.path, clip.start_s))

    diagnostics = (
        *diagnose_items(
            Category.EXCLUDED_INPUT, "Duplicate files are used only once", sorted(duplicate_paths)
        ),
        *_diagnose_conflicting_duplicates(unique_clips),
    )
    return tuple(unique_clips), diagnostics


def _get_audio_key(clip: Clip) -> tuple[str, float, float | None]:
    """Return a key that is equal for clips with identical samples."""
    return clip.content_hash, clip.start_s, clip.end_s


def _merge_duplicates(representative: Clip, duplicates: Sequence[Clip]) -> Clip:
    """Return `representative` with the recordings, links and vessels of `duplicates` added."""
    if not duplicates:
        return representative
    clips = (representative, *duplicates)
    vessels = {vessel for clip in clips for vessel in (clip.vessel, *clip.candidate_vessels)}
    return replace(
        representative,
        duplicates=tuple((duplicate.path, duplicate.recording) for duplicate in duplicates),
        links=tuple(sorted({link for clip in clips for link in clip.links})),
        candidate_vessels=tuple(sorted(vessels - {"", representative.vessel})),
    )


def _diagnose_conflicting_duplicates(clips: Sequence[Clip]) -> Diagnostics:
    """Report the `clips` that still have identical audio after deduplication."""
    clip_count_by_audio = collections.Counter(map(_get_audio_key, clips))
    return diagnose_items(
        Category.LEAKAGE,
        "Files with identical audio but different labels or names are kept in the same split",
        (clip.path for clip in clips if clip_count_by_audio[_get_audio_key(clip)] > 1),
    )
