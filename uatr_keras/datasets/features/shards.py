"""Writing and opening ArrayRecord shards. Threads and Beam workers run the same code."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from uatr_keras.datasets.clips import Clip
from uatr_keras.datasets.features.log_mel import load_log_mel_function
from uatr_keras.datasets.segments import Segment, SegmentationResult, Segmenter
from uatr_keras.errors import UatrError
from uatr_keras.storage.json_io import read_json
from uatr_keras.utils.formatting import replace_surrogates
from uatr_keras.utils.iterators import iter_batches

# The `(clip index, segmentation result)` of each clip in a shard, in the order of its records.
ShardManifest = list[tuple[int, SegmentationResult]]
ClipCallback = Callable[[Clip], object]

# Noise does not compress, and compression takes longer than the log-Mel transform.
_WRITER_OPTIONS = "group_size:1,uncompressed,max_parallelism:1"
_READER_OPTIONS = "readahead_buffer_size:0,max_parallelism:0"
_READ_BATCH_SIZE = 64


@dataclass(frozen=True)
class StoredClip:
    """The location of one clip's records in a finished build.

    Attributes:
        shard_path: The shard that contains the clip's records.
        shard_record_count: Number of records in that shard.
        start_index: Index of the clip's first record in that shard.
        segmentation: The clip's segmentation result.
    """

    shard_path: Path
    shard_record_count: int
    start_index: int
    segmentation: SegmentationResult

    @property
    def record_indices(self) -> range:
        """The indices of the clip's records in its shard."""
        return range(self.start_index, self.start_index + len(self.segmentation.starts_s))


@dataclass(frozen=True)
class Shard:
    """The specification of one file of records.

    Attributes:
        path: The file to write.
        clips: The clips to store, keyed by their index in the clip table.
        segmenter: Divides the clips into segments.
        features: The tfds `FeaturesDict` that serializes a record.
        feature_name: The representation of a segment: "log_mel" or "waveform".
        reusable_clips: The clips that a previous build stores unchanged, keyed like `clips`.
    """

    path: Path
    clips: dict[int, Clip]
    segmenter: Segmenter
    features: Any
    feature_name: str
    reusable_clips: dict[int, StoredClip]

    @property
    def _manifest_path(self) -> Path:
        """A temporary file that passes the manifest from a worker process to the builder."""
        return self.path.with_name(f"{self.path.name}.manifest")

    def write(self, on_clip_done: ClipCallback = lambda clip: None) -> None:
        """Write the shard and its manifest, copying the records of `reusable_clips`.

        Args:
            on_clip_done: Called with each clip after it has been processed.

        Raises:
            UatrError: If the shard cannot be written.
        """
        with contextlib.ExitStack() as exit_stack:
            reader_by_path = self._open_previous_shards(exit_stack)
            reused_clips = {
                clip_index: stored_clip
                for clip_index, stored_clip in self.reusable_clips.items()
                if stored_clip.shard_path in reader_by_path
            }
            new_indices = [index for index in self.clips if index not in reused_clips]
            manifest = [
                (clip_index, stored_clip.segmentation)
                for clip_index, stored_clip in reused_clips.items()
            ]

            def iter_new_segments() -> Iterator[Segment]:
                for clip_index in new_indices:
                    segmentation = yield from self.segmenter.iter_segments(self.clips[clip_index])
                    manifest.append((clip_index, segmentation))
                    on_clip_done(self.clips[clip_index])

            records = _read_records(reader_by_path, reused_clips.values())
            if new_indices:
                new_records = self._serialize_segments(iter_new_segments())
                self._write_records(itertools.chain(records, new_records))
            elif not self._try_hard_link(list(reused_clips.values())):
                self._write_records(records)
        for clip_index in reused_clips:
            on_clip_done(self.clips[clip_index])
        self._manifest_path.write_text(json.dumps(msgspec.to_builtins(manifest)))

    def collect_manifest(self) -> ShardManifest:
        """Read and delete the manifest that `write` created, and verify the shard's record count.

        Raises:
            UatrError: If the shard does not contain every record in the manifest.
        """
        manifest = msgspec.convert(read_json(self._manifest_path), ShardManifest)
        self._manifest_path.unlink()
        open_shard(self.path, count_records(manifest)).close()
        return manifest

    def _open_previous_shards(self, exit_stack: contextlib.ExitStack) -> dict[Path, Any]:
        """Open the intact shards of `reusable_clips`, registering each reader with `exit_stack`."""
        record_count_by_path = {
            stored_clip.shard_path: stored_clip.shard_record_count
            for stored_clip in self.reusable_clips.values()
        }
        reader_by_path = {}
        for path, record_count in record_count_by_path.items():
            with contextlib.suppress(UatrError):  # The clips of a damaged shard are recomputed.
                reader_by_path[path] = open_shard(path, record_count)
                exit_stack.callback(reader_by_path[path].close)
        return reader_by_path

    def _try_hard_link(self, stored_clips: Sequence[StoredClip]) -> bool:
        """Hard-link a previous shard that has exactly these records. Return True on success."""
        source_path = stored_clips[0].shard_path
        source_locations = [
            (source_path, index) for index in range(stored_clips[0].shard_record_count)
        ]
        required_locations = [
            (stored_clip.shard_path, index)
            for stored_clip in stored_clips
            for index in stored_clip.record_indices
        ]
        if required_locations != source_locations:
            return False
        try:
            self.path.hardlink_to(source_path)
        except OSError:
            return False
        return True

    def _write_records(self, records: Iterable[bytes]) -> None:
        writer = _import_array_record().ArrayRecordWriter(str(self.path), _WRITER_OPTIONS)
        try:
            for record in records:
                writer.write(record)
            writer.close()
        except RuntimeError as error:
            if writer.ok():  # The error came from computing a record, not from the writer.
                raise
            raise UatrError(
                f"Features could not be written to {self.path.parent}: {error}. Check the free "
                "disk space, or select another directory with UATR_CACHE."
            ) from None

    def _serialize_segments(self, segments: Iterable[Segment]) -> Iterator[bytes]:
        """Yield one serialized record for each of `segments`."""
        if self.feature_name == "waveform":
            for segment in segments:
                yield self._serialize_record(segment, segment.waveform)
            return
        compute_log_mel = load_log_mel_function(self.segmenter.front_end)
        for batch in iter_batches(segments, compute_log_mel.batch_size):
            spectrograms = compute_log_mel([segment.waveform for segment in batch])
            for segment, spectrogram in zip(batch, spectrograms, strict=True):
                yield self._serialize_record(segment, spectrogram)

    def _serialize_record(self, segment: Segment, feature: np.ndarray) -> bytes:
        clip = segment.clip
        return self.features.serialize_example(
            {
                self.feature_name: feature,
                "label": clip.label,
                "start_s": segment.start_s,
                "path": _encode_text(clip.path),
                "recording": _encode_text(clip.recording),
                "vessel": _encode_text(clip.vessel),
            }
        )


def count_records(manifest: ShardManifest) -> int:
    """Return the number of records in the shard that `manifest` describes."""
    return sum(len(segmentation.starts_s) for _, segmentation in manifest)


def locate_stored_clips(directory: Path, metadata: Mapping[str, Any]) -> dict[int, StoredClip]:
    """Find the records of each clip in a finished build.

    Args:
        directory: The directory that contains the shards.
        metadata: The contents of the build's `metadata.json`.

    Returns:
        The location of each clip's records, keyed by its index in the clip table.

    Raises:
        KeyError: If `metadata` has no shard manifests.
        msgspec.ValidationError: If a manifest is malformed.
    """
    stored_clips = {}
    manifest_by_name = msgspec.convert(metadata["shards"], dict[str, ShardManifest])
    for shard_name, manifest in manifest_by_name.items():
        shard_path = directory / shard_name
        record_count = count_records(manifest)
        start_index = 0
        for clip_index, segmentation in manifest:
            stored_clips[clip_index] = StoredClip(
                shard_path, record_count, start_index, segmentation
            )
            start_index += len(segmentation.starts_s)
    return stored_clips


def open_shard(path: Path, expected_record_count: int) -> Any:
    """Return an `ArrayRecordReader` for `path`.

    Raises:
        UatrError: If the shard does not contain `expected_record_count` records.
    """
    reader = _import_array_record().ArrayRecordReader(str(path), _READER_OPTIONS)
    record_count = reader.num_records() if reader.ok() else 0
    if record_count != expected_record_count:
        raise UatrError(
            f"{path} contains {record_count} records, expected {expected_record_count}."
        )
    return reader


def _read_records(
    reader_by_path: Mapping[Path, Any], stored_clips: Iterable[StoredClip]
) -> Iterator[bytes]:
    """Yield the serialized records of `stored_clips`, in order."""
    for stored_clip in stored_clips:
        reader = reader_by_path[stored_clip.shard_path]
        for indices in iter_batches(stored_clip.record_indices, _READ_BATCH_SIZE):
            yield from reader.read(indices[0], indices[-1] + 1)


def _encode_text(text: str) -> bytes:
    return replace_surrogates(text).encode(errors="replace")


def _import_array_record() -> Any:
    try:
        from array_record.python import array_record_module
    except ImportError:
        raise UatrError(
            "Preparing data requires array_record, which is available only for Linux and for "
            "macOS on Arm. On Windows, train under WSL; predict and export do not require it."
        ) from None
    return array_record_module
