"""Selection of the clips to evaluate: a run's test split, or other data without training audio."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from uatr_keras.artifacts.run_directory import Run
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.provenance import TrainingProvenance
from uatr_keras.datasets.splitting.groups import group_by_vessel
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import (
    Category,
    Diagnostic,
    Diagnostics,
    diagnose_items,
    join_sentences,
)
from uatr_keras.utils.formatting import format_truncated_list, replace_surrogates
from uatr_keras.utils.validation import require

# The label of each test segment, keyed by its path and its start time in seconds.
LabelsBySegment = Mapping[tuple[str, float], str]

NO_SEGMENTS_MESSAGE = "No segments are left to evaluate."

_MAX_LISTED_ITEMS = 20
_MAX_LISTED_VESSELS = 100


def read_test_labels(run: Run) -> LabelsBySegment:
    """Read the label of each test segment from the `split.csv` of `run`.

    Raises:
        UatrError: If `run` is unfinished or has no test split.
    """
    require(
        run.metrics["split"] != "none",
        f"{run.folder} has no test split, because it was trained with --split none. "
        "Add --data to evaluate other audio.",
    )
    return {
        (row["path"], float(row["start_s"])): row["label"]
        for row in run.read_split_rows()
        if row["split"] == "test"
    }


def select_test_clips(clip_table: ClipTable, test_labels: LabelsBySegment) -> ClipTable:
    """Return `clip_table` reduced to the files and labels that occur in `test_labels`.

    Raises:
        UatrError: If a test file is missing from `clip_table` or has another label there.
    """
    expected_files = {(path, label) for (path, _), label in test_labels.items()}
    test_clips = tuple(clip for clip in clip_table.clips if _get_file_key(clip) in expected_files)
    missing_files = expected_files - set(map(_get_file_key, test_clips))
    if missing_files:
        missing_paths = format_truncated_list(sorted({path for path, _ in missing_files}))
        summary = f"Test files are missing, unreadable or relabeled: {missing_paths}."
        remedy = "Add --data to evaluate the remaining files."
        raise UatrError(join_sentences([summary, *clip_table.diagnostics, remedy]))
    return dataclasses.replace(clip_table, clips=test_clips)


def select_unseen_clips(
    clip_table: ClipTable, class_names: Sequence[str], provenance: TrainingProvenance
) -> tuple[ClipTable, tuple[Clip, ...]]:
    """Select the clips on which a model can be evaluated without leakage.

    Args:
        clip_table: Labeled data. If its split column has test rows, only those are selected.
        class_names: The classes of the model. Clips of any other class are excluded.
        provenance: The training data of the model.

    Returns:
        The table of selected clips, and the clips that were excluded as training data.

    Raises:
        UatrError: If no clip is left.
    """
    has_test_split = any(clip.split_name == "test" for clip in clip_table.clips)
    unseen_clips = []
    training_clips = []
    unknown_classes = set()
    non_test_paths = set()
    training_mask = match_training_groups(clip_table.clips, provenance)
    for clip, is_training_clip in zip(clip_table.clips, training_mask, strict=True):
        if clip.label not in class_names:
            unknown_classes.add(clip.label)
        elif is_training_clip:
            training_clips.append(clip)
        elif has_test_split and clip.split_name != "test":
            non_test_paths.add(clip.path)
        else:
            unseen_clips.append(clip)

    model_classes = format_truncated_list(list(class_names), _MAX_LISTED_ITEMS)
    diagnostics = (
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            f"Excluded classes that are not among the model's classes ({model_classes})",
            sorted(unknown_classes),
            max_listed=_MAX_LISTED_ITEMS,
        ),
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "Excluded files that the split column does not assign to the test split",
            sorted(non_test_paths),
            max_listed=_MAX_LISTED_ITEMS,
        ),
    )
    if not unseen_clips:
        causes = (*diagnostics, *diagnose_training_clips(training_clips))
        raise UatrError(join_sentences([NO_SEGMENTS_MESSAGE, *causes]))
    unseen_table = dataclasses.replace(
        clip_table, clips=tuple(unseen_clips), diagnostics=(*clip_table.diagnostics, *diagnostics)
    )
    return unseen_table, tuple(training_clips)


def match_training_groups(clips: Sequence[Clip], provenance: TrainingProvenance) -> np.ndarray:
    """Find the `clips` whose vessel group matches `provenance`, or that are not testable.

    Returns:
        A boolean mask of shape `(clips,)`.
    """
    groups = group_by_vessel(clips)
    is_in_training_group = np.isin(groups, groups[provenance.match_clips(clips)])
    return is_in_training_group | [not clip.is_testable for clip in clips]


def diagnose_training_clips(training_clips: Sequence[Clip]) -> Diagnostics:
    """Report the recordings and vessels of `training_clips`, which are excluded from evaluation."""
    if not training_clips:
        return ()
    recordings = sorted({clip.recording for clip in training_clips})
    vessels = sorted({clip.vessel for clip in training_clips} - {""})
    summary = (
        "Clips were excluded, because the model was or may have been trained on the same "
        "audio, vessel name or recording name: "
        f"{len(recordings)} recordings ({format_truncated_list(recordings)})"
    )
    if vessels:
        vessel_names = format_truncated_list(vessels, _MAX_LISTED_VESSELS)
        summary += f" of {len(vessels)} vessels ({vessel_names})"
    return (Diagnostic(Category.LEAKAGE, summary),)


def _get_file_key(clip: Clip) -> tuple[str, str]:
    """Return the path and label of `clip` as they appear in `split.csv`."""
    return replace_surrogates(clip.path), clip.label
