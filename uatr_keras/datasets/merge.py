"""Merging of clip tables: several `--data` paths, or new data and a model's previous data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uatr_keras.artifacts.model_metadata import find_background_class
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.tabular.name_normalization import normalize_name


def normalize_class_names(
    clip_table: ClipTable, class_names: Sequence[str], background: str | None
) -> ClipTable:
    """Rename each class of `clip_table` that differs from one of `class_names` only in spelling.

    Args:
        clip_table: The table to convert.
        class_names: The reference spellings.
        background: The reference background class, or None. The table's background class is
            renamed to it, unless that class is among `class_names` itself.

    Returns:
        A copy of `clip_table` with the reference names.
    """
    name_by_key = {normalize_name(name): name for name in class_names}
    table_background = _get_background_class(clip_table)
    if background and table_background:
        name_by_key.setdefault(normalize_name(table_background), background)

    def rename_class(name: str) -> str:
        return name_by_key.get(normalize_name(name), name)

    return replace(
        clip_table,
        clips=tuple(replace(clip, label=rename_class(clip.label)) for clip in clip_table.clips),
        background=rename_class(clip_table.background) if clip_table.background else None,
    )


def merge_clip_tables(base_table: ClipTable, added_table: ClipTable) -> ClipTable:
    """Concatenate two clip tables.

    Args:
        base_table: Provides the root, the dataset name and the spelling of shared classes.
        added_table: Its clips follow those of `base_table`, with absolute paths.

    Returns:
        A table with the clips, diagnostics and bad files of both.
    """
    added_table = normalize_class_names(
        added_table, base_table.class_names, _get_background_class(base_table)
    )
    added_clips = (_make_path_absolute(clip, added_table.root) for clip in added_table.clips)
    return replace(
        base_table,
        clips=(*base_table.clips, *added_clips),
        background=base_table.background or added_table.background,
        survey_response_hashes=(
            base_table.survey_response_hashes + added_table.survey_response_hashes
        ),
        diagnostics=tuple(dict.fromkeys((*base_table.diagnostics, *added_table.diagnostics))),
        bad_files=(*base_table.bad_files, *added_table.bad_files),
        ungroupable_reason=base_table.ungroupable_reason or added_table.ungroupable_reason,
    )


def _get_background_class(clip_table: ClipTable) -> str | None:
    """Return the explicit background class of `clip_table`, or else a class with such a name."""
    return clip_table.background or find_background_class(clip_table.class_names)


def _make_path_absolute(clip: Clip, root: Path) -> Clip:
    """Resolve the path of `clip` against `root`, and its `recording` if that equals the path."""
    absolute_path = (root / clip.path).resolve().as_posix()
    recording = absolute_path if clip.recording == clip.path else clip.recording
    return replace(clip, path=absolute_path, recording=recording)
