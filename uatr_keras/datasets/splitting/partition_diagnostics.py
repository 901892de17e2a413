"""Warnings about leakage and untested classes, which limit the validity of test metrics."""

from collections.abc import Sequence

from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.settings import Split
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items
from uatr_keras.utils.formatting import MAX_LISTED_CLASSES


def has_split_column(clips: Sequence[Clip]) -> bool:
    """Return whether the labels assign any of `clips` to a split."""
    return any(clip.split_name for clip in clips)


def has_vessel_names(clips: Sequence[Clip]) -> bool:
    """Return whether the labels name the vessel of any of `clips`."""
    return any(clip.vessel for clip in clips)


def diagnose_method(clip_table: ClipTable, method: str) -> Diagnostics:
    """Report the leakage that `method` cannot prevent in `clip_table`."""
    summaries = []
    if method == "vessel":
        unnamed_recordings = {
            clip.recording
            for clip in clip_table.clips
            if clip.is_testable and not clip.get_vessel_keys()
        }
        if not has_vessel_names(clip_table.clips):
            summaries.append(
                "Vessels are unknown, so the split is by recording. A vessel that was recorded "
                "twice may be in both the train and test splits"
            )
        elif unnamed_recordings:
            summaries.append(
                f"{len(unnamed_recordings)} recordings have no vessel name, and are grouped by "
                "recording only"
            )
    if method == "segment":
        summaries.append(
            "--split segment follows the paper. It puts the same recordings in the train and test "
            "splits, so its metrics measure the recognition of recordings, not of vessel types"
        )
    elif clip_table.ungroupable_reason and method != "none":
        summaries.append(
            "These files were cut from longer recordings, so one recording may be in both the "
            "train and test splits"
        )
    return tuple(Diagnostic(Category.LEAKAGE, summary) for summary in summaries)


def diagnose_untested_classes(
    clip_table: ClipTable, method: str, test_clips: Sequence[Clip]
) -> Diagnostics:
    """Report the classes of `clip_table` that are missing from `test_clips`."""
    if method == "none":
        return ()
    return diagnose_items(
        Category.DATASET_BIAS,
        "These classes are not tested, because they have too few vessels or recordings",
        sorted(set(clip_table.class_names) - {clip.label for clip in test_clips}),
        max_listed=MAX_LISTED_CLASSES,
    )


def diagnose_split_column(clips: Sequence[Clip], settings: Split) -> Diagnostics:
    """Report whether the split column of the labels is used, if `clips` have one."""
    if not has_split_column(clips):
        return ()
    if settings.split == "vessel":
        summary = "The splits are read from the split column of the labels"
    else:
        summary = f"--split {settings.split} overrides the split column of the labels"
    return (Diagnostic(Category.INFORMATION, summary),)
