"""Warnings about biases of a dataset that could distort its metrics."""

import collections

from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.splitting.groups import group_by_vessel
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items
from uatr_keras.utils.formatting import MAX_LISTED_CLASSES, format_truncated_list


def diagnose_dataset_bias(clip_table: ClipTable, front_end: FrontEnd) -> Diagnostics:
    """Report classes that are confounded with one vessel or a sample rate, and missing bands.

    Args:
        clip_table: Clips whose sample rates are set.
        front_end: Sets the frequency range that the files should cover.

    Returns:
        The warnings, or an empty tuple if there are none.
    """
    return (
        *_diagnose_single_vessel_classes(clip_table),
        *_diagnose_sample_rate_bias(clip_table),
        *diagnose_missing_bands(clip_table, front_end),
    )


def diagnose_missing_bands(clip_table: ClipTable, front_end: FrontEnd) -> Diagnostics:
    """Report the files in `clip_table` whose Nyquist frequency is below `front_end.top_hz`."""
    narrowband_clips = [
        clip for clip in clip_table.clips if clip.sample_rate / 2 < front_end.top_hz
    ]
    if not narrowband_clips:
        return ()
    min_nyquist_hz = min(clip.sample_rate for clip in narrowband_clips) / 2
    return diagnose_items(
        Category.MODEL_LIMITATION,
        f"The front end uses frequencies up to {front_end.top_hz:g} Hz, but some files have a "
        f"Nyquist frequency as low as {min_nyquist_hz:g} Hz",
        sorted({clip.path for clip in narrowband_clips}),
        max_listed=3,
    )


def _diagnose_single_vessel_classes(clip_table: ClipTable) -> Diagnostics:
    groups_by_class = collections.defaultdict(set)
    for clip, group in zip(clip_table.clips, group_by_vessel(clip_table.clips), strict=True):
        groups_by_class[clip.label].add(group)
    class_names = [name for name in clip_table.class_names if len(groups_by_class[name]) == 1]
    if not class_names:
        return ()
    summary = (
        "There is only one vessel or recording of "
        f"{format_truncated_list(class_names, MAX_LISTED_CLASSES)}, "
        "so the model will overfit to that vessel"
    )
    return (Diagnostic(Category.DATASET_BIAS, summary),)


def _diagnose_sample_rate_bias(clip_table: ClipTable) -> Diagnostics:
    """Report each class that shares no sample rate with any other class."""
    rates_by_class = collections.defaultdict(set)
    for clip in clip_table.clips:
        rates_by_class[clip.label].add(clip.sample_rate)
    if len(rates_by_class) < 2:
        return ()
    class_count_by_rate = collections.Counter(
        rate_hz for rates_hz in rates_by_class.values() for rate_hz in rates_hz
    )
    diagnostics = []
    for class_name, rates_hz in sorted(rates_by_class.items()):
        if all(class_count_by_rate[rate_hz] == 1 for rate_hz in rates_hz):
            rates_khz = [f"{rate_hz / 1000:g}" for rate_hz in sorted(rates_hz)]
            summary = (
                f"Only {class_name} was recorded at {format_truncated_list(rates_khz)} kHz, "
                "so the model may classify the recorder instead of the vessel"
            )
            diagnostics.append(Diagnostic(Category.DATASET_BIAS, summary))
    return tuple(diagnostics)
