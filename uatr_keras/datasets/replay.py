"""Replay of the `--init` model's training data, which prevents catastrophic forgetting."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.loader import list_clips
from uatr_keras.datasets.merge import merge_clip_tables, normalize_class_names
from uatr_keras.datasets.provenance import TrainingProvenance
from uatr_keras.errors import UatrError
from uatr_keras.settings import Source
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, join_sentences
from uatr_keras.utils.formatting import MAX_LISTED_CLASSES, format_truncated_list

_MAX_MISSING_FRACTION = 0.1


def add_replay_data(
    clip_table: ClipTable, parent: ModelMetadata, sources: Sequence[Source]
) -> ClipTable:
    """Add the clips that the `--init` model was trained on to `clip_table`.

    Args:
        clip_table: The new data.
        parent: Metadata of the `--init` model.
        sources: The data settings of the runs that trained the model, newest first.

    Returns:
        The new and the replayed clips, with the model's spelling of each class. If the new data is
        not from a survey and shares no class with the model, no clip is added.

    Raises:
        UatrError: If one of the model's classes has no audio, or more than `_MAX_MISSING_FRACTION`
            of its training files are missing.
    """
    merged_table = normalize_class_names(clip_table, parent.class_names, parent.background)
    has_shared_class = not set(merged_table.class_names).isdisjoint(parent.class_names)
    if not has_shared_class and not clip_table.survey_response_hashes:
        summary = "The data and the --init model share no class, so the model gets a new head"
        return clip_table.add_diagnostics(Diagnostic(Category.INFORMATION, summary))

    provenance = TrainingProvenance.from_metadata(parent)
    error_messages = []
    if not sources:
        error_messages.append("--init is not a run directory, so its data paths are unknown.")
    for source in sources:
        try:
            previous_table = list_clips(source, parent.front_end.segment_s)
        except UatrError as error:
            error_messages.append(str(error))
            continue
        replay_table = _select_replay_clips(
            previous_table, merged_table, provenance, source.channel
        )
        replay_table = normalize_class_names(replay_table, parent.class_names, parent.background)
        merged_table = merge_clip_tables(merged_table, replay_table)

    latest_files = TrainingProvenance(intervals_by_hash=dict.fromkeys(parent.last_files))
    missing_fraction = latest_files.compute_missing_fraction(merged_table.clips)
    missing_classes = _find_missing_classes(merged_table, parent, provenance)
    if missing_classes or missing_fraction > _MAX_MISSING_FRACTION:
        raise _make_missing_audio_error(missing_classes, missing_fraction, error_messages)
    return merged_table.add_diagnostics(*_diagnose_replay(merged_table, parent, missing_fraction))


def _select_replay_clips(
    previous_table: ClipTable, newer_table: ClipTable, provenance: TrainingProvenance, channel: int
) -> ClipTable:
    """Return the clips of `previous_table` that are in `provenance` but not in `newer_table`."""
    # A newer label for the same audio is a correction, and supersedes the previous label.
    newer_audio = TrainingProvenance.from_clips(newer_table.clips).select_file_intervals()
    is_superseded = newer_audio.match_clips(previous_table.clips)
    is_selected = provenance.match_clips(previous_table.clips) & ~is_superseded
    clips = tuple(
        replace(clip, is_replayed=True, split_name="", channel=clip.channel or channel)
        for clip in itertools.compress(previous_table.clips, is_selected)
    )
    return ClipTable(
        dataset="own", root=previous_table.root, clips=clips, background=previous_table.background
    )


def _find_missing_classes(
    clip_table: ClipTable, parent: ModelMetadata, provenance: TrainingProvenance
) -> list[str]:
    """Return the classes of `parent` that have no audio in `clip_table`, sorted."""
    clips = clip_table.clips
    # Version 1 metadata has no file list, so require a previously trained clip of each class.
    if not parent.last_files:
        clips = tuple(itertools.compress(clips, provenance.match_clips(clips)))
    return sorted(set(parent.class_names) - {clip.label for clip in clips})


def _make_missing_audio_error(
    missing_classes: list[str], missing_fraction: float, error_messages: Sequence[str]
) -> UatrError:
    """Return the error for insufficient replay data, with `error_messages` as its causes."""
    if missing_classes:
        cause = f"no available audio is labeled as {format_truncated_list(missing_classes)}"
    else:
        cause = (
            f"only {1 - missing_fraction:.0%} of its files were found, and the minimum is "
            f"{1 - _MAX_MISSING_FRACTION:.0%}"
        )
    sentences = [
        f"The --init model requires its previous training audio, but {cause}.",
        *error_messages,
        "Add that audio with its labels to --data, or add --forget to train only on the new data.",
    ]
    return UatrError(join_sentences(sentences))


def _diagnose_replay(
    clip_table: ClipTable, parent: ModelMetadata, missing_fraction: float
) -> Diagnostics:
    """Describe the replay, the classes that `clip_table` adds to `parent`, and missing files."""
    summary = "The --init model keeps its classes and is also trained on its previous audio"
    new_classes = tuple(sorted(set(clip_table.class_names) - set(parent.class_names)))
    if new_classes:
        summary += ". New classes"
    diagnostics = [
        Diagnostic(Category.INFORMATION, summary, new_classes, max_listed=MAX_LISTED_CLASSES)
    ]
    if missing_fraction:
        summary = f"{missing_fraction:.1%} of the --init model's training files could not be found"
        diagnostics.append(Diagnostic(Category.UNREADABLE_INPUT, summary))
    return tuple(diagnostics)
