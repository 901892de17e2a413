"""The feature cache of `prepare` and `train`, validated against the source files on each use.

Each combination of source settings and front end has a variant directory. Within it, each state of
the source files has a build directory. A new build reuses the unchanged records of the previous
one, which is deleted only after the new build is complete.
"""

import contextlib
import dataclasses
import io
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.proto import tf_example_pb2

from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.features.builder import SegmentsBuilder
from uatr_keras.datasets.features.shards import StoredClip, locate_stored_clips, open_shard
from uatr_keras.datasets.segments import SegmentTable
from uatr_keras.errors import UatrError
from uatr_keras.settings import FrontEnd, Source
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.storage.hashing import get_file_signature, hash_json
from uatr_keras.storage.json_io import read_json

_OPEN_FILE_LIMIT = 10_000
_DAMAGED_BUILD_ERRORS = (UatrError, OSError, ValueError, KeyError, msgspec.ValidationError)


class CachedFeatures(SegmentTable):
    """A segment table whose log-Mel spectrograms are read from disk by indexing.

    Args:
        clip_table: The clips that `builder` stored.
        builder: A builder whose dataset has been prepared.

    Attributes:
        directory: The directory that contains the shards.
        shape: The shape of one spectrogram, `(frames, bands)`.
    """

    def __init__(self, clip_table: ClipTable, builder: SegmentsBuilder) -> None:
        self.directory = Path(builder.data_dir)
        self.shape = builder.front_end.shape
        stored_clip_by_index = locate_stored_clips(self.directory, builder.info.metadata)
        stored_clips = [stored_clip_by_index[index] for index in sorted(stored_clip_by_index)]
        record_count_by_path = {
            stored_clip.shard_path: stored_clip.shard_record_count for stored_clip in stored_clips
        }
        _raise_open_file_limit()
        # Opening the shards now keeps them readable even if a later build deletes them.
        reader_by_path = {
            path: open_shard(path, record_count)
            for path, record_count in record_count_by_path.items()
        }
        super().__init__(clip_table, [stored_clip.segmentation for stored_clip in stored_clips])
        self._reader_by_clip = [
            reader_by_path[stored_clip.shard_path] for stored_clip in stored_clips
        ]
        self._record_indices = [
            index for stored_clip in stored_clips for index in stored_clip.record_indices
        ]

    def __getitem__(self, segment_indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """Read the spectrograms of `segment_indices` as float32 `(segments, frames, bands)`.

        Raises:
            UatrError: If a shard is damaged.
        """
        spectrograms = np.empty((len(segment_indices), *self.shape), np.float32)
        for spectrogram, segment_index in zip(spectrograms, segment_indices, strict=True):
            reader = self._reader_by_clip[self.clip_indices[segment_index]]
            try:
                (record,) = reader.read([self._record_indices[segment_index]])
            except RuntimeError:
                raise UatrError(
                    f"The cached features in {self.directory} are damaged. Delete that directory."
                ) from None
            feature = tf_example_pb2.Example.FromString(record).features.feature["log_mel"]
            values = np.frombuffer(feature.bytes_list.value[0], np.float32)
            spectrogram[:] = values.reshape(self.shape)
        return spectrograms


def open_features(
    clip_table: ClipTable, source: Source, front_end: FrontEnd, beam_options: Any = None
) -> CachedFeatures:
    """Open the cached features of `clip_table`, building those that are missing or outdated.

    Args:
        clip_table: The clips, with their audio metadata.
        source: The settings that `clip_table` was listed with.
        front_end: Sets the segment duration and the log-Mel transform.
        beam_options: Apache Beam `PipelineOptions`, or None to build with threads.

    Returns:
        The segment table, with read access to its spectrograms.

    Raises:
        UatrError: If the features cannot be written.
    """
    variant_directory = _get_variant_directory(clip_table, source, front_end)
    build_directory = variant_directory / _hash_build_inputs(clip_table)
    variant_directory.mkdir(parents=True, exist_ok=True)

    def open_build() -> CachedFeatures:
        with _suppress_tfds_output():
            builder = SegmentsBuilder(
                clip_table=clip_table,
                front_end=front_end,
                source=source,
                reusable_clips=_find_reusable_clips(variant_directory, build_directory),
                data_dir=build_directory,
            )
            if not builder.is_prepared():
                download_config = tfds.download.DownloadConfig(beam_options=beam_options)
                builder.download_and_prepare(download_config=download_config)
        return CachedFeatures(clip_table, builder)

    with filelock.FileLock(variant_directory.with_suffix(".lock")):
        for incomplete_directory in variant_directory.glob("*/*/incomplete.*"):
            shutil.rmtree(incomplete_directory)
        is_existing_build = any(build_directory.glob("*/*/dataset_info.json"))
        try:
            features = open_build()
        except _DAMAGED_BUILD_ERRORS:
            if not is_existing_build:
                raise
            shutil.rmtree(build_directory)
            features = open_build()
        for outdated_directory in set(variant_directory.iterdir()) - {build_directory}:
            shutil.rmtree(outdated_directory, ignore_errors=True)
    return features


def _get_variant_directory(clip_table: ClipTable, source: Source, front_end: FrontEnd) -> Path:
    """Return the cache directory for all builds with `source` and `front_end`."""
    normalized_source = dataclasses.replace(
        source, data=source.data or (clip_table.root,), dataset="auto", skip_bad_files=False
    )
    return get_cache_directory() / "features" / hash_json([normalized_source, front_end])


def _hash_build_inputs(clip_table: ClipTable) -> str:
    """Return a hash that changes whenever a clip or its file does."""
    paths = sorted({clip.path for clip in clip_table.clips})
    file_signatures = [get_file_signature(clip_table.root / path) for path in paths]
    return hash_json(
        [SegmentsBuilder.VERSION, clip_table.clips, clip_table.all_classes, file_signatures]
    )


def _find_reusable_clips(variant_directory: Path, build_directory: Path) -> dict[str, StoredClip]:
    """Return, by cache key, the error-free clips of the builds other than `build_directory`."""
    reusable_clips = {}
    for metadata_path in variant_directory.glob("*/*/*/metadata.json"):
        if metadata_path.is_relative_to(build_directory):
            continue
        with contextlib.suppress(*_DAMAGED_BUILD_ERRORS):
            metadata = read_json(metadata_path)
            for index, stored_clip in locate_stored_clips(metadata_path.parent, metadata).items():
                if not stored_clip.segmentation.error_message:
                    reusable_clips[metadata["keys"][index]] = stored_clip
    return reusable_clips


def _raise_open_file_limit() -> None:
    """Raise the soft limit on open files, which the shards of a large dataset can exceed."""
    import resource

    # A negative limit means unlimited.
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < _OPEN_FILE_LIMIT:
        new_limit = min(hard_limit, _OPEN_FILE_LIMIT) if hard_limit >= 0 else _OPEN_FILE_LIMIT
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))


@contextlib.contextmanager
def _suppress_tfds_output() -> Iterator[None]:
    """Hide tfds's messages on stdout, and its warning that a new build directory is empty."""

    def should_log_record(log_record: logging.LogRecord) -> bool:
        return not str(log_record.msg).startswith("Variant folder")

    absl_logger = logging.getLogger("absl")
    absl_logger.addFilter(should_log_record)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        absl_logger.removeFilter(should_log_record)
