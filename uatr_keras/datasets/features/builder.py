"""The tfds builder that converts a clip table into shards of segments."""

import collections
import dataclasses
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder

from uatr_keras.datasets.clips import Clip, ClipTable, sum_durations_s
from uatr_keras.datasets.features.shard_writing import write_shards
from uatr_keras.datasets.features.shards import Shard, ShardManifest, StoredClip, count_records
from uatr_keras.datasets.segments import (
    SegmentationResult,
    Segmenter,
    add_landmark_hashes,
    list_bad_files,
)
from uatr_keras.datasets.splitting.partition import ALL_SPLIT_NAMES, UNSPLIT, partition_segments
from uatr_keras.errors import UatrError
from uatr_keras.settings import FrontEnd, Source, Split
from uatr_keras.storage.hashing import get_file_signature, hash_json
from uatr_keras.utils.diagnostics import format_diagnostics, join_sentences

_TARGET_SHARD_DURATION_S = 300
_MAX_SHARDS_PER_SPLIT = 512


class _OfflineDatasetInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Skip the request to the public tfds bucket, which does not contain these datasets."""


class SegmentsBuilder(FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Stores segments as log-Mel spectrograms or waveforms, in the default vessel-disjoint splits.

    The feature cache passes `clip_table`, `front_end` and `source`. Subclasses that tfds opens by
    name take their settings from a builder config and implement `_list_clips`. If the data cannot
    be split, the cache stores it as the split "unsplit", and a named dataset raises `UatrError`.

    Args:
        clip_table: The clips to store.
        front_end: Sets the segment duration and the log-Mel transform.
        source: Sets the channel and the segment hop.
        reusable_clips: The clips of previous builds by cache key. Their records are copied.
        file_format: Ignored; the format is always ArrayRecord.
        **kwargs: Arguments of `tfds.core.DatasetBuilder`.
    """

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Float32 segments in ArrayRecord files."}  # noqa: RUF012
    DESCRIPTION = "Segments of labeled hydrophone recordings."
    HOMEPAGE: str | None = None
    CITATION: str | None = None

    def __init__(
        self,
        *,
        clip_table: ClipTable | None = None,
        front_end: FrontEnd | None = None,
        source: Source | None = None,
        reusable_clips: Mapping[str, StoredClip] | None = None,
        file_format: Any = None,
        **kwargs: Any,
    ) -> None:
        self._clip_table = clip_table
        self._front_end = front_end
        self._source = source
        self._reusable_clips = reusable_clips or {}
        super().__init__(file_format=tfds.core.FileFormat.ARRAY_RECORD, **kwargs)

    @property
    def front_end(self) -> FrontEnd:
        """The front end from the constructor, or else from the builder config."""
        return self._front_end or self.builder_config.front_end

    @property
    def source(self) -> Source:
        """The source settings from the constructor, or else from the builder config."""
        return self._source or self.builder_config.source

    @property
    def feature_name(self) -> str:
        """The representation of a segment in a record: "log_mel" or "waveform"."""
        return self.builder_config.feature_name if self.builder_config else "log_mel"

    @property
    def _is_named_dataset(self) -> bool:
        """Whether tfds opened this builder by name, rather than the feature cache."""
        return self._clip_table is None

    def _list_clips(self, manual_directory: Path | None) -> ClipTable:
        """List the clips of a named dataset, given tfds's `manual_dir`."""
        raise NotImplementedError

    def _info(self) -> tfds.core.DatasetInfo:
        front_end = self.front_end
        shape = front_end.shape if self.feature_name == "log_mel" else (front_end.segment_samples,)
        features = {
            self.feature_name: tfds.features.Tensor(
                shape=shape, dtype=np.float32, encoding="bytes"
            ),
            "label": tfds.features.ClassLabel(),
            "start_s": tfds.features.Scalar(np.float32),
            "path": tfds.features.Text(),
            "recording": tfds.features.Text(),
            "vessel": tfds.features.Text(),
        }
        return _OfflineDatasetInfo(
            builder=self,
            description=self.DESCRIPTION,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=(self.feature_name, "label"),
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """Build the dataset as tfds does, but always locally and always as ArrayRecord files.

        Args:
            download_config: A `tfds.download.DownloadConfig`. Its `try_download_gcs` is ignored.
            **kwargs: Other arguments of the base method. `file_format` is ignored.
        """
        offline_config = dataclasses.replace(
            download_config or tfds.download.DownloadConfig(), try_download_gcs=False
        )
        kwargs["file_format"] = None
        super().download_and_prepare(download_config=offline_config, **kwargs)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        manual_directory = Path(download_config.manual_dir) if download_config.manual_dir else None
        clip_table = self._clip_table or self._list_clips(manual_directory)
        class_names = sorted({*clip_table.all_classes, *clip_table.class_names})
        self.info.features["label"].names = class_names
        cache_keys = _compute_cache_keys(clip_table, class_names)

        split_names = self._assign_splits(clip_table)
        while True:
            shards_by_split = self._plan_shards(clip_table, split_names, cache_keys)
            shards = [shard for split_shards in shards_by_split.values() for shard in split_shards]
            write_shards(shards, download_config)
            manifest_by_name = {shard.path.name: shard.collect_manifest() for shard in shards}
            # Segmentation can detect that files in different splits share samples. In that case
            # the splits change, and the shards are written again.
            segmentations = _sort_segmentations(manifest_by_name.values())
            linked_split_names = self._assign_splits(add_landmark_hashes(clip_table, segmentations))
            if np.array_equal(linked_split_names, split_names):
                break
            split_names = linked_split_names
            for shard in shards:
                shard.path.unlink()

        if self._is_named_dataset:
            _require_no_bad_files(clip_table, segmentations)
        self.info.set_splits(self._build_split_dict(shards_by_split, manifest_by_name))
        self.info.metadata.update(
            {
                "front_end": dataclasses.asdict(self.front_end),
                "notes": format_diagnostics(clip_table.diagnostics),
                "keys": cache_keys,
                "shards": msgspec.to_builtins(manifest_by_name),
            }
        )

    def _assign_splits(self, clip_table: ClipTable) -> np.ndarray:
        """Return each clip's split name in the default partition.

        Raises:
            UatrError: If this is a named dataset and `clip_table` cannot be split.
        """
        starts_s = np.array([clip.start_s for clip in clip_table.clips])
        try:
            partition = partition_segments(clip_table, np.arange(len(starts_s)), starts_s, Split())
        except UatrError as error:
            if self._is_named_dataset:
                raise UatrError(
                    f"The tfds dataset {self.name} cannot be split. {error} Flags apply only to "
                    "uatr prepare and uatr train, not to tfds."
                ) from error
            # Each run partitions the cached segments itself, possibly by another method.
            return np.full(len(starts_s), UNSPLIT)
        return partition.split_names

    def _plan_shards(
        self, clip_table: ClipTable, split_names: np.ndarray, cache_keys: Sequence[str]
    ) -> dict[str, list[Shard]]:
        """Distribute the clips over shards, and return the shards of each non-empty split."""
        segmenter = Segmenter(
            clip_table.root, self.front_end, self.source.channel, self.source.segment_hop_s
        )
        shards_by_split = {}
        for split_name, buckets in _bucket_clips(clip_table.clips, split_names).items():
            template = self._get_filename_template(split_name=split_name)
            shards_by_split[split_name] = [
                Shard(
                    path=Path(
                        template.sharded_filepath(shard_index=shard_index, num_shards=len(buckets))
                    ),
                    clips={index: clip_table.clips[index] for index in clip_indices},
                    segmenter=segmenter,
                    features=self.info.features,
                    feature_name=self.feature_name,
                    reusable_clips={
                        index: self._reusable_clips[cache_keys[index]]
                        for index in clip_indices
                        if cache_keys[index] in self._reusable_clips
                    },
                )
                for shard_index, clip_indices in enumerate(buckets)
            ]
        return shards_by_split

    def _build_split_dict(
        self,
        shards_by_split: Mapping[str, Sequence[Shard]],
        manifest_by_name: Mapping[str, ShardManifest],
    ) -> tfds.core.SplitDict:
        split_infos = [
            tfds.core.SplitInfo(
                name=split_name,
                shard_lengths=[
                    count_records(manifest_by_name[shard.path.name]) for shard in shards
                ],
                num_bytes=sum(shard.path.stat().st_size for shard in shards),
                filename_template=self._get_filename_template(split_name=split_name),
            )
            for split_name, shards in shards_by_split.items()
        ]
        return tfds.core.SplitDict(split_infos)

    def _as_dataset(
        self, split: Any, decoders: Any = None, read_config: Any = None, shuffle_files: bool = False
    ) -> Any:
        """Wrap the data source in a `tf.data.Dataset`, as `tfds.load` cannot read ArrayRecord."""
        import tensorflow as tf

        records = self.as_data_source(
            split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
        indices = tf.data.Dataset.range(len(records))
        if shuffle_files:
            seed = read_config.shuffle_seed if read_config else None
            indices = indices.shuffle(len(records), seed=seed)
        read_record = tf.numpy_function(Tout=tf.string)(lambda index: records[int(index)])
        deserialize_example = self.info.features.deserialize_example

        def load_example(index: Any) -> Any:
            return deserialize_example(tf.ensure_shape(read_record(index), ()), decoders=decoders)

        return indices.map(load_example)


def _compute_cache_keys(clip_table: ClipTable, class_names: Sequence[str]) -> list[str]:
    """Hash, for each clip, every input of its records other than the settings."""
    paths = {clip.path for clip in clip_table.clips}
    signature_by_path = {path: get_file_signature(clip_table.root / path) for path in paths}
    return [
        hash_json(
            [
                signature_by_path[clip.path],
                clip.path,
                clip.channel,
                clip.start_s,
                clip.end_s,
                class_names.index(clip.label),
                clip.recording,
                clip.vessel,
            ]
        )
        for clip in clip_table.clips
    ]


def _bucket_clips(clips: Sequence[Clip], split_names: np.ndarray) -> dict[str, list[list[int]]]:
    """Return, for each non-empty split, the clip indices of each of its shards.

    Clips are ordered and bucketed by a hash, so that a slice such as `train[:10%]` contains every
    class, and so that adding a file leaves most shards unchanged.
    """
    target_count = sum_durations_s(clips) / _TARGET_SHARD_DURATION_S
    next_power_of_two = 1 << math.ceil(target_count - 1).bit_length()
    bucket_count = min(next_power_of_two, _MAX_SHARDS_PER_SPLIT)
    clip_hashes = [zlib.crc32(repr((clip.path, clip.start_s)).encode()) for clip in clips]
    indices_by_bucket = collections.defaultdict(list)
    for index in np.argsort(clip_hashes, kind="stable").tolist():
        indices_by_bucket[split_names[index], clip_hashes[index] % bucket_count].append(index)
    buckets_by_split: dict[str, list[list[int]]] = {
        split_name: [] for split_name in ALL_SPLIT_NAMES if split_name in split_names
    }
    for (split_name, _), clip_indices in sorted(indices_by_bucket.items()):
        buckets_by_split[split_name].append(clip_indices)
    return buckets_by_split


def _sort_segmentations(manifests: Iterable[ShardManifest]) -> list[SegmentationResult]:
    """Return the segmentation results in `manifests`, in the order of the clip table."""
    segmentation_by_index = dict(entry for manifest in manifests for entry in manifest)
    return [segmentation_by_index[index] for index in sorted(segmentation_by_index)]


def _require_no_bad_files(
    clip_table: ClipTable, segmentations: Iterable[SegmentationResult]
) -> None:
    """Raise a `UatrError` for unreadable files, since tfds cannot warn that they are missing."""
    if bad_files := list_bad_files(clip_table, segmentations):
        raise UatrError(join_sentences(bad_files))
