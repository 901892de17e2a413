"""Assignment of segments to splits. Groups are assigned as units, so no vessel is in two splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.key_grouping import group_by_shared_keys
from uatr_keras.datasets.provenance import AMBIGUOUS_NAME_MATCH_MESSAGE, TrainingProvenance
from uatr_keras.datasets.splitting.groups import group_by_recording, group_by_vessel
from uatr_keras.datasets.splitting.holdout import (
    assign_folds,
    list_groups_by_class,
    restore_fully_held_out_classes,
    sample_holdout_mask,
)
from uatr_keras.datasets.splitting.partition_diagnostics import (
    diagnose_method,
    diagnose_split_column,
    diagnose_untested_classes,
    has_split_column,
    has_vessel_names,
)
from uatr_keras.datasets.splitting.predefined import assign_predefined_splits
from uatr_keras.errors import UatrError
from uatr_keras.settings import Split
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items
from uatr_keras.utils.formatting import format_truncated_list
from uatr_keras.utils.validation import require

SPLIT_NAMES = ("train", "validation", "test")
# The split name under which data that cannot be partitioned is cached and summarized.
UNSPLIT = "unsplit"
ALL_SPLIT_NAMES = (*SPLIT_NAMES, "unused", UNSPLIT)

# A validation split is created only if every class has at least this many training groups.
_MIN_GROUPS_FOR_VALIDATION = 10
_VALIDATION_FRACTION = 0.15


@dataclass(frozen=True)
class Partition:
    """The assignment of every segment to a split.

    Attributes:
        name: The method: "vessel", "recording", "segment", "none", "published" or "listed".
        split_names: Each segment's split: "train", "validation", "test" or "unused".
        vessel_groups: Each segment's group id, equal for segments that may be of one vessel.
        shared_vessel_count: Number of test vessels that are also in the training data.
        shared_recording_count: Number of test recordings that are also in the training data.
        may_leak: Whether there may be leakage that those two counts do not include.
        diagnostics: Warnings that qualify the metrics on this partition.
    """

    name: str
    split_names: np.ndarray
    vessel_groups: np.ndarray
    shared_vessel_count: int
    shared_recording_count: int
    may_leak: bool
    diagnostics: Diagnostics

    @property
    def leaks(self) -> bool | None:
        """Whether the test split overlaps the training data, or None if that is unknown."""
        if self.name == "segment" or self.shared_vessel_count or self.shared_recording_count:
            return True
        return None if self.may_leak else False

    def get_segment_indices(self, split_name: str) -> np.ndarray:
        """Return the indices of the segments in the split `split_name`."""
        return np.flatnonzero(self.split_names == split_name)


@dataclass(frozen=True)
class _SegmentColumns:
    """The inputs of a partition, as arrays of shape `(segments,)`.

    Attributes:
        clip_indices: Indices into the clip table.
        starts_s: Start times within the files, in seconds.
        labels: Class indices.
        vessel_groups: Group ids, equal for segments that may be of one vessel.
        recording_groups: Group ids, equal for segments of one recording.
        audio_groups: Group ids, equal for segments with identical samples.
        is_previously_trained: Whether the `--init` model was trained on the segment's clip.
        is_eligible: Whether the segment may be held out of training.
    """

    clip_indices: np.ndarray
    starts_s: np.ndarray
    labels: np.ndarray
    vessel_groups: np.ndarray
    recording_groups: np.ndarray
    audio_groups: np.ndarray
    is_previously_trained: np.ndarray
    is_eligible: np.ndarray

    @classmethod
    def from_clips(
        cls,
        clips: Sequence[Clip],
        clip_indices: np.ndarray,
        starts_s: np.ndarray,
        provenance: TrainingProvenance,
    ) -> "_SegmentColumns":
        _, clip_labels = np.unique([clip.label for clip in clips], return_inverse=True)
        is_previously_trained = provenance.match_clips(clips)[clip_indices]
        is_testable = np.array([clip.is_testable for clip in clips])[clip_indices]
        return cls(
            clip_indices=clip_indices,
            starts_s=starts_s,
            labels=clip_labels[clip_indices],
            vessel_groups=group_by_vessel(clips)[clip_indices],
            recording_groups=group_by_recording(clips)[clip_indices],
            audio_groups=group_by_shared_keys(
                [(clips[clip_index].content_hash or clip_index, start_s)]
                for clip_index, start_s in zip(clip_indices, starts_s, strict=True)
            ),
            is_previously_trained=is_previously_trained,
            is_eligible=is_testable & ~is_previously_trained,
        )


def partition_segments(
    clip_table: ClipTable,
    clip_indices: np.ndarray,
    starts_s: np.ndarray,
    settings: Split,
    provenance: TrainingProvenance | None = None,
) -> Partition:
    """Assign segments to the train, validation and test splits.

    Args:
        clip_table: The clips. Replayed clips must come last, and are used only for training.
        clip_indices: Each segment's index into `clip_table.clips`, of shape `(segments,)`.
        starts_s: Each segment's start time within its file, in seconds.
        settings: The method, test fraction, fold and seed.
        provenance: The training data of the `--init` model, which is excluded from the test split.

    Returns:
        The assignment, with its leakage counts and warnings.

    Raises:
        UatrError: If the test split or a class's training data would be empty, the recordings
            cannot be identified, or a predefined split is invalid.
    """
    provenance = provenance or TrainingProvenance()
    is_replayed = np.array([clip.is_replayed for clip in clip_table.clips])[clip_indices]
    if not is_replayed.any():
        return _build_partition(clip_table, clip_indices, starts_s, settings, provenance)
    new_clips = tuple(clip for clip in clip_table.clips if not clip.is_replayed)
    partition = _build_partition(
        replace(clip_table, clips=new_clips),
        clip_indices[~is_replayed],
        starts_s[~is_replayed],
        settings,
        provenance,
    )
    return replace(
        partition,
        split_names=np.append(partition.split_names, np.full(is_replayed.sum(), "train", object)),
        vessel_groups=group_by_vessel(clip_table.clips)[clip_indices],
    )


def _build_partition(
    clip_table: ClipTable,
    clip_indices: np.ndarray,
    starts_s: np.ndarray,
    settings: Split,
    provenance: TrainingProvenance,
) -> Partition:
    """Partition the segments that are not replayed, and measure the leakage."""
    clips = clip_table.clips
    method = _resolve_method(clip_table, settings)
    columns = _SegmentColumns.from_clips(clips, clip_indices, starts_s, provenance)
    split_names = _assign_splits(clip_table, columns, method, settings)
    _validate_splits(clips, columns, method, split_names)

    test_mask = split_names == "test"
    trained_mask = np.isin(split_names, ("train", "validation")) | columns.is_previously_trained
    test_vessels = np.unique(columns.vessel_groups[test_mask])
    test_recordings = np.unique(columns.recording_groups[test_mask])
    shared_vessel_count = len(np.intersect1d(test_vessels, columns.vessel_groups[trained_mask]))
    shared_recording_count = len(
        np.intersect1d(test_recordings, columns.recording_groups[trained_mask])
    )
    test_clips = [clips[index] for index in np.unique(clip_indices[test_mask])]
    unused_paths = {clips[index].path for index in clip_indices[split_names == "unused"]}
    ambiguous_paths = {clip.path for clip in test_clips if provenance.is_possible_match(clip)}

    diagnostics = [
        *diagnose_method(clip_table, method),
        *diagnose_untested_classes(clip_table, method, test_clips),
        *diagnose_split_column(clips, settings),
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "Excluded files that are assigned to no split",
            sorted(unused_paths),
        ),
        *diagnose_items(
            Category.LEAKAGE, f"--init: {AMBIGUOUS_NAME_MATCH_MESSAGE}", sorted(ambiguous_paths)
        ),
    ]
    if shared_vessel_count:
        summary = (
            f"This split leaks: {shared_vessel_count} of {len(test_vessels)} test vessels and "
            f"{shared_recording_count} of {len(test_recordings)} test recordings are also in "
            "the training data"
        )
        diagnostics.append(Diagnostic(Category.LEAKAGE, summary))
    elif columns.is_previously_trained.any() and method != "none":
        summary = "The training data of the --init model is excluded from the test split"
        diagnostics.append(Diagnostic(Category.LEAKAGE, summary))

    return Partition(
        name="recording" if method == "vessel" and not has_vessel_names(clips) else method,
        split_names=split_names,
        vessel_groups=columns.vessel_groups,
        shared_vessel_count=shared_vessel_count,
        shared_recording_count=shared_recording_count,
        may_leak=bool(ambiguous_paths or (clip_table.ungroupable_reason and test_clips)),
        diagnostics=tuple(diagnostics),
    )


def _resolve_method(clip_table: ClipTable, settings: Split) -> str:
    """Return the partition method. A split column takes precedence over the default, "vessel"."""
    if settings.split == "vessel" and has_split_column(clip_table.clips):
        require(
            settings.folds is None,
            f"--folds {settings.folds} cannot be used, because the labels have a split column. "
            "To ignore that column, add --columns split=none.",
        )
        return "listed"
    if settings.is_list_file:
        return "listed"
    if clip_table.ungroupable_reason and settings.split in ("vessel", "recording"):
        raise UatrError(clip_table.ungroupable_reason)
    return settings.split


def _assign_splits(
    clip_table: ClipTable, columns: _SegmentColumns, method: str, settings: Split
) -> np.ndarray:
    """Return each segment's split name under `method`, as an object array."""
    rng = np.random.default_rng(settings.seed)
    if method in ("published", "listed"):
        split_names = assign_predefined_splits(
            clip_table, columns.clip_indices, columns.starts_s, settings.split
        )
        # A segment with the same samples as a training segment is never held out.
        train_audio_groups = columns.audio_groups[split_names == "train"]
        is_training_audio = np.isin(columns.audio_groups, train_audio_groups)
        split_names[is_training_audio & (split_names != "unused")] = "train"
    else:
        split_names = np.full(len(columns.clip_indices), "train", object)
        if method != "none":
            split_names[_sample_test_mask(columns, method, settings, rng)] = "test"

    is_grouped = method not in ("segment", "none") and not clip_table.ungroupable_reason
    if is_grouped and "validation" not in split_names:
        train_indices = np.flatnonzero(split_names == "train")
        split_names[_sample_validation_indices(columns, method, train_indices, rng)] = "validation"
    return split_names


def _sample_test_mask(
    columns: _SegmentColumns, method: str, settings: Split, rng: np.random.Generator
) -> np.ndarray:
    """Select the test segments by fold if `settings.folds` is set, and otherwise by fraction."""
    groups = {
        "vessel": columns.vessel_groups,
        "recording": columns.recording_groups,
        "segment": columns.audio_groups,
    }[method]
    is_eligible = np.ones(len(groups), bool) if method == "segment" else columns.is_eligible
    if settings.folds is None:
        return sample_holdout_mask(groups, columns.labels, is_eligible, settings.test_fraction, rng)
    fold_mask = assign_folds(groups, columns.labels, settings.folds, rng) == settings.fold
    holdout_mask = fold_mask & ~np.isin(groups, groups[~is_eligible])
    return restore_fully_held_out_classes(holdout_mask, groups, columns.labels)


def _sample_validation_indices(
    columns: _SegmentColumns, method: str, train_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Select validation segments from `train_indices`, or none if a class has too few groups."""
    groups = columns.recording_groups if method == "recording" else columns.vessel_groups
    train_groups = groups[train_indices]
    train_labels = columns.labels[train_indices]
    min_group_count = min(map(len, list_groups_by_class(train_groups, train_labels)), default=0)
    if min_group_count < _MIN_GROUPS_FOR_VALIDATION:
        return np.empty(0, int)
    holdout_mask = sample_holdout_mask(
        train_groups, train_labels, columns.is_eligible[train_indices], _VALIDATION_FRACTION, rng
    )
    return train_indices[holdout_mask]


def _validate_splits(
    clips: Sequence[Clip], columns: _SegmentColumns, method: str, split_names: np.ndarray
) -> None:
    """Raise a `UatrError` if a class has no training data or a required test split is empty."""
    segment_classes = np.array([clip.label for clip in clips], object)[columns.clip_indices]
    used_classes = set(segment_classes[split_names != "unused"])
    untrained_classes = sorted(used_classes - set(segment_classes[split_names == "train"]))
    require(
        not untrained_classes,
        f"The train split has no segments of {format_truncated_list(untrained_classes)}. "
        "Assign at least one recording of each class to it.",
    )
    if method == "none" or "test" in split_names:
        return
    if method == "listed":
        cause = "the split list or column specifies no test data"
    elif columns.is_previously_trained.any():
        cause = "the --init model was trained on nearly all of these vessels"
    else:
        cause = "no class has two separate vessels or recordings"
    raise UatrError(
        f"No test split can be created, because {cause}. Add data, train on all of it with "
        "--split none, or accept leakage with --split segment."
    )
