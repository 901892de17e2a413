"""Probing of audio files for their sample rate, duration and hashes, with a disk cache."""

import collections
import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from uatr_keras.audio.fingerprints import compute_perceptual_hash, hash_samples
from uatr_keras.audio.reader import AudioFile
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.deduplication import deduplicate_clips
from uatr_keras.errors import AudioError
from uatr_keras.runtime.hardware import get_core_count
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.storage.hashing import get_file_signature, hash_json
from uatr_keras.storage.json_io import read_json, write_json
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items

# Increment this when the meaning of an `_AudioMetadata` field changes.
_CACHE_VERSION = 1
_HASHED_PREFIX_SAMPLES = 8192
# A clip is too short if it covers under a tenth of a segment, unless it spans nearly all its file.
_MAX_SEGMENT_TO_CLIP_RATIO = 10
_FULL_FILE_FRACTION = 0.9


class _FileChannel(NamedTuple):
    """A path relative to the dataset root, and a 1-based channel."""

    path: str
    channel: int


class _AudioMetadata(msgspec.Struct, frozen=True):
    """The cached result of probing one channel of a file."""

    content_hash: str = msgspec.field(name="audio")
    sample_rate: int = msgspec.field(name="sample_rate")
    duration_s: float = msgspec.field(name="file_s")
    perceptual_hash: str = msgspec.field(name="sketch", default="")


# The metadata of a readable file, or the error message of an unreadable one.
_ProbeResult = _AudioMetadata | str


def add_audio_metadata(clip_table: ClipTable, channel: int, segment_s: float) -> ClipTable:
    """Set each clip's hashes, sample rate and file duration, and remove unusable clips.

    Args:
        clip_table: The clips from a source reader, without audio metadata.
        channel: The value of `--channel`. A value above 1 overrides the channels in the labels.
        segment_s: Segment duration in seconds, which sets the minimum clip duration.

    Returns:
        The table without unreadable, too short and duplicate clips. Its `bad_files` and
        `diagnostics` list what was removed.
    """
    listed_clips = [
        replace(clip, channel=None) if channel > 1 or clip.channel == 1 else clip
        for clip in clip_table.clips
    ]
    file_channels = [_FileChannel(clip.path, clip.channel or channel) for clip in listed_clips]
    metadata_by_file, bad_files = _probe_files(clip_table.root, sorted(set(file_channels)))

    usable_clips = []
    short_clip_descriptions = []
    for listed_clip, file_channel in zip(listed_clips, file_channels, strict=True):
        if file_channel not in metadata_by_file:
            continue
        clip = _apply_metadata(listed_clip, metadata_by_file[file_channel])
        if clip.start_s >= clip.file_duration_s:
            bad_files.append(
                f"{clip_table.root / clip.path} ends at {clip.file_duration_s:g} s, "
                f"before its labeled interval starts at {clip.start_s:g} s."
            )
        elif _is_too_short(clip, segment_s):
            short_clip_descriptions.append(f"{clip.path} at {clip.start_s:g} s")
        else:
            usable_clips.append(clip)

    unique_clips, duplicate_diagnostics = deduplicate_clips(usable_clips)
    diagnostics = (
        *clip_table.diagnostics,
        *_diagnose_channel_override(clip_table.clips, channel),
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            f"Excluded labels shorter than a tenth of --segment-s {segment_s:g}",
            short_clip_descriptions,
        ),
        *duplicate_diagnostics,
    )
    return replace(
        clip_table,
        clips=unique_clips,
        diagnostics=diagnostics,
        bad_files=(*clip_table.bad_files, *bad_files),
    )


def _apply_metadata(clip: Clip, metadata: _AudioMetadata) -> Clip:
    return replace(
        clip,
        content_hash=metadata.content_hash,
        sample_rate=metadata.sample_rate,
        file_duration_s=metadata.duration_s,
        perceptual_hash=metadata.perceptual_hash,
    )


def _is_too_short(clip: Clip, segment_s: float) -> bool:
    min_duration_s = min(
        segment_s / _MAX_SEGMENT_TO_CLIP_RATIO, _FULL_FILE_FRACTION * clip.file_duration_s
    )
    return clip.stop_s - clip.start_s < min_duration_s


def _diagnose_channel_override(clips: Sequence[Clip], channel: int) -> Diagnostics:
    """Report the files whose labels specify a channel that `channel` overrides."""
    if channel <= 1:
        return ()
    overridden_paths = {clip.path for clip in clips if (clip.channel or 1) not in (1, channel)}
    return diagnose_items(
        Category.ASSUMPTION,
        f"--channel {channel} overrides the channel in the labels of these files",
        sorted(overridden_paths),
    )


def _probe_files(
    root: Path, file_channels: Sequence[_FileChannel]
) -> tuple[dict[_FileChannel, _AudioMetadata], list[str]]:
    """Return the metadata of each readable file, and an error message for each unreadable one."""
    metadata_by_file = {}
    files_by_hash = collections.defaultdict(list)
    error_messages = []
    results = _probe_with_cache(root, file_channels)
    for file_channel, result in zip(file_channels, results, strict=True):
        if isinstance(result, str):
            error_messages.append(result)
        else:
            metadata_by_file[file_channel] = result
            files_by_hash[result.content_hash].append(file_channel)
    for colliding_files in files_by_hash.values():
        if len(colliding_files) > 1:
            metadata_by_file |= _resolve_hash_collision(root, colliding_files)
    return metadata_by_file, error_messages


def _resolve_hash_collision(
    root: Path, file_channels: Sequence[_FileChannel]
) -> dict[_FileChannel, _AudioMetadata]:
    """Hash all samples of files that have the same prefix and duration.

    Returns:
        Metadata with the full hashes if the files differ, or an empty dictionary otherwise.
    """
    result_by_file = {
        file_channel: _probe_file(root, file_channel, hash_all_samples=True)
        for file_channel in file_channels
    }
    if len(set(result_by_file.values())) == 1:
        return {}
    return {
        file_channel: result
        for file_channel, result in result_by_file.items()
        if isinstance(result, _AudioMetadata)
    }


def _probe_with_cache(root: Path, file_channels: Sequence[_FileChannel]) -> list[_ProbeResult]:
    """Probe `file_channels` in parallel, reading the results of unchanged files from the cache."""
    cache_path = get_cache_directory() / "probes" / f"{hash_json([root, _CACHE_VERSION])}.json"
    result_by_key: dict[str, _ProbeResult] = {}
    with contextlib.suppress(OSError, ValueError, msgspec.ValidationError):
        result_by_key.update(msgspec.convert(read_json(cache_path), dict[str, _AudioMetadata]))

    cache_keys = [
        hash_json([get_file_signature(root / path), channel]) for path, channel in file_channels
    ]
    uncached_files = {
        cache_key: file_channel
        for cache_key, file_channel in zip(cache_keys, file_channels, strict=True)
        if cache_key not in result_by_key
    }
    if uncached_files:
        with ThreadPoolExecutor(get_core_count()) as executor:
            results = executor.map(
                lambda file_channel: _probe_file(root, file_channel), uncached_files.values()
            )
            result_by_key.update(zip(uncached_files, results, strict=True))
        metadata_by_key = {
            cache_key: result_by_key[cache_key]
            for cache_key in cache_keys
            if isinstance(result_by_key[cache_key], _AudioMetadata)
        }
        with contextlib.suppress(OSError):
            write_json(cache_path, msgspec.to_builtins(metadata_by_key))
    return [result_by_key[cache_key] for cache_key in cache_keys]


def _probe_file(
    root: Path, file_channel: _FileChannel, *, hash_all_samples: bool = False
) -> _ProbeResult:
    """Read the metadata of one file, hashing only a prefix unless `hash_all_samples` is set."""
    try:
        audio_file = AudioFile(root / file_channel.path, file_channel.channel)
        sample_rate = audio_file.sample_rate
        duration_s = audio_file.get_duration_s()
        end_s = None if hash_all_samples else _HASHED_PREFIX_SAMPLES / sample_rate
        sample_hash = hash_samples(audio_file.iter_blocks(0, end_s))
    except AudioError as error:
        return str(error)
    # All channels record the same vessel, so the perceptual hash ignores the channel setting.
    audio_file.channel = None
    try:
        perceptual_hash = compute_perceptual_hash(audio_file)
    except AudioError:  # The file is truncated before the hashed interval; segmentation reports it.
        perceptual_hash = ""
    return _AudioMetadata(
        content_hash=hash_json([sample_hash, sample_rate, duration_s]),
        sample_rate=sample_rate,
        duration_s=duration_s,
        perceptual_hash=perceptual_hash,
    )
