"""Reader of a manifest: a table with one row per audio file, or per interval of one."""

import collections
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from uatr_keras.annotations import generic_table, raven
from uatr_keras.annotations.column_mapping import ColumnMapping
from uatr_keras.annotations.schema import Annotation, AnnotationTable
from uatr_keras.audio.reader import AudioFile
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.sources import annotated_recordings
from uatr_keras.datasets.sources.annotation_assignment import (
    assign_annotations,
    diagnose_unused_columns,
    make_no_labels_error,
)
from uatr_keras.datasets.sources.annotation_discovery import LabelFile
from uatr_keras.datasets.sources.audio_index import AudioIndex, format_relative_path
from uatr_keras.datasets.sources.path_resolver import PathResolver, diagnose_relocations
from uatr_keras.errors import AudioError, UatrError
from uatr_keras.settings import Source
from uatr_keras.tabular.name_normalization import find_canonical_spellings, normalize_name
from uatr_keras.tabular.parser import read_text
from uatr_keras.utils.diagnostics import Category, diagnose_items
from uatr_keras.utils.validation import require

_MANIFEST_NAMES = ("manifest.csv", "manifest.tsv", "manifest.txt")
_MISSING_LABEL_PLACEHOLDERS = ("?", "-", "n/a", "#n/a", "nan")
_DURATION_TOLERANCE_S = 1.0
_OVERLAP_TOLERANCE_S = 1e-6


def find_manifest(directory: Path) -> Path | None:
    """Return the manifest.csv, .tsv or .txt in `directory`, or None if there is none.

    Raises:
        UatrError: If there are several.
    """
    paths = sorted(path for path in directory.iterdir() if path.name.lower() in _MANIFEST_NAMES)
    if len(paths) > 1:
        file_names = ", ".join(path.name for path in paths)
        raise UatrError(
            f"{directory} has several manifests: {file_names}. Set --data to one of them."
        )
    return paths[0] if paths else None


def list_clips(
    manifest_path: Path, audio_index: AudioIndex, source: Source, segment_s: float
) -> ClipTable:
    """Read the clips that one table lists.

    The rows of an annotation tool's table may overlap and conflict, so `annotated_recordings`
    resolves them. In any other table each row is one clip, and a conflict is an error.

    Args:
        manifest_path: A table with path and label columns, or a Raven selection table.
        audio_index: The audio files that the rows may refer to.
        source: The data settings.
        segment_s: Segment duration.

    Returns:
        The clips, with paths relative to the root of `audio_index`.

    Raises:
        UatrError: If the table is malformed, has no usable row, or refers to a missing file.
    """
    table, columns = _read_table(manifest_path, source.column_overrides)
    require(bool(table.annotations), f"{manifest_path} has no rows below its header.")
    if columns is None:
        label_file = LabelFile(manifest_path, table, audio_index.match_label_file(manifest_path))
        clip_table = _list_annotated_clips(label_file, audio_index, source, segment_s)
    elif _is_annotation_export(table, columns):
        label_file = LabelFile(manifest_path, table, audio_path=None, is_manifest=True)
        clip_table = _list_annotated_clips(label_file, audio_index, source, segment_s)
    else:
        clip_table = _list_row_clips(table, columns, audio_index, source)
    dataset = "own" if source.dataset == "auto" else source.dataset
    return replace(clip_table, dataset=dataset, label_source=manifest_path.name)


def _read_table(
    manifest_path: Path, overrides: Mapping[str, str]
) -> tuple[AnnotationTable, ColumnMapping | None]:
    """Return the contents of `manifest_path` and its columns, which are None for a Raven table."""
    text = read_text(manifest_path)
    if generic_table.find_header(text, overrides, ["path"]) is None:
        raven_table = raven.read_selection_table(manifest_path, text, overrides)
        if raven_table is not None:
            return raven_table, None
    columns = generic_table.map_columns(manifest_path, text, overrides, ["path", "label"])
    if columns is None:
        raise UatrError(
            f"{manifest_path} must be a CSV file whose header row has the columns path and label."
        )
    return generic_table.read_annotations(columns), columns


def _is_annotation_export(table: AnnotationTable, columns: ColumnMapping) -> bool:
    """Return whether `table` comes from `predict` or from an annotation tool such as APLOSE."""
    label_heading = columns.normalized_headings[columns.index_by_role["label"]]
    return (
        table.is_generated
        or (label_heading == "annotation" and "start_s" in columns.index_by_role)
        or any(annotation.is_unreviewed_prediction for annotation in table.annotations)
    )


def _list_annotated_clips(
    label_file: LabelFile, audio_index: AudioIndex, source: Source, segment_s: float
) -> ClipTable:
    """Read the rows of `label_file` as annotations that may overlap."""
    assigned_annotations = assign_annotations(
        [label_file], audio_index, accept_model_labels=source.accept_model_labels
    )
    if not assigned_annotations.has_annotations:
        raise make_no_labels_error(label_file.path, assigned_annotations.diagnostics)
    return annotated_recordings.list_clips(assigned_annotations, (), source, segment_s)


def _list_row_clips(
    table: AnnotationTable, columns: ColumnMapping, audio_index: AudioIndex, source: Source
) -> ClipTable:
    """Create one clip for each row of `table` that has a class and a duration."""
    manifest_path = columns.table.path
    resolver = PathResolver(audio_index, manifest_path, is_manifest=True)
    spellings = find_canonical_spellings(annotation.label for annotation in table.annotations)
    has_bounds = "start_s" in columns.index_by_role or "end_s" in columns.index_by_role
    clip_by_row: dict[int, Clip] = {}
    excluded_rows = []
    for (row_number, _), annotation in zip(columns.table.rows, table.annotations, strict=True):
        source_location = annotation.source_location
        if not (annotation.file and annotation.label):
            raise UatrError(
                f"{source_location}: a row requires both a path and a label, got "
                f"path={annotation.file!r} and label={annotation.label!r}."
            )
        audio_path = resolver.resolve_path(annotation.file, source_location)
        # A duration without a start time usually describes the file, not an interval of it.
        if not has_bounds and _is_file_duration(annotation.end_s, audio_path):
            annotation = replace(annotation, end_s=math.inf)
        is_placeholder = normalize_name(annotation.label) in _MISSING_LABEL_PLACEHOLDERS
        if is_placeholder or annotation.end_s == annotation.start_s:
            excluded_rows.append(source_location)
            continue
        clip_path = format_relative_path(audio_path, audio_index.root)
        if annotation.end_s < annotation.start_s:
            raise UatrError(
                f"{source_location}: the interval of {clip_path} ends at {annotation.end_s:g} s, "
                f"which is not after its start at {annotation.start_s:g} s. Correct or delete "
                "the row."
            )
        clip_by_row[row_number] = _make_clip(clip_path, annotation, spellings[annotation.label])
    if not source.ignore_folders:
        _validate_directories(manifest_path, clip_by_row)
    _validate_overlaps(manifest_path, clip_by_row)
    diagnostics = (
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "Excluded labels that have no duration or no class",
            excluded_rows,
        ),
        *diagnose_unused_columns(table.unused_columns),
        *diagnose_relocations(resolver.relocations),
    )
    clips = tuple(clip_by_row.values())
    return ClipTable(dataset="own", root=audio_index.root, clips=clips, diagnostics=diagnostics)


def _is_file_duration(duration_s: float, audio_path: Path) -> bool:
    """Return whether `duration_s` is infinite or is the duration of `audio_path`."""
    if duration_s == math.inf:
        return True
    try:
        return abs(AudioFile(audio_path).get_duration_s() - duration_s) < _DURATION_TOLERANCE_S
    except AudioError:  # `add_audio_metadata` reports the unreadable file.
        return True


def _make_clip(clip_path: str, annotation: Annotation, label: str) -> Clip:
    """Create the clip for one `annotation`, with `label` as its canonical class name."""
    end_s = annotation.end_s if annotation.end_s < math.inf else None
    is_transit = bool(annotation.vessels and (annotation.start_s or end_s))
    default_recording = f"{clip_path}@{annotation.start_s:g}" if is_transit else clip_path
    return Clip(
        path=clip_path,
        label=label,
        recording=annotation.recording or default_recording,
        has_recording_name=bool(annotation.recording),
        vessel=annotation.vessels[0] if annotation.vessels else "",
        candidate_vessels=annotation.vessels[1:],
        start_s=annotation.start_s,
        end_s=end_s,
        split_name=annotation.split_name,
        channel=annotation.channel,
    )


def _validate_directories(manifest_path: Path, clip_by_row: Mapping[int, Clip]) -> None:
    """Check each file's label against its top-level directory, where that is a class directory.

    A directory counts as a class directory if most of its rows have its name as their label.
    """
    match_margins: collections.Counter[str] = collections.Counter()
    mismatches = []
    for row_number, clip in clip_by_row.items():
        directory_name = normalize_name(PurePosixPath(clip.path).parts[0])
        if normalize_name(clip.label) == directory_name:
            match_margins[directory_name] += 1
        else:
            match_margins[directory_name] -= 1
            mismatches.append((row_number, clip, directory_name))
    for row_number, clip, directory_name in mismatches:
        is_entire_file = clip.end_s is None and not clip.start_s
        if is_entire_file and match_margins[directory_name] > 0:
            raise UatrError(
                f"{manifest_path}, row {row_number}: {clip.path} has the label {clip.label} but is "
                "in another class's directory. If the row is correct, add --ignore-folders."
            )


def _validate_overlaps(manifest_path: Path, clip_by_row: Mapping[int, Clip]) -> None:
    """Check that no two clips with different labels overlap on one channel of one file."""
    # For each file and channel: the greatest end time so far, and the row that has it.
    latest_end_by_channel: dict[tuple[str, int | None], tuple[float, int]] = {}
    for row_number, clip in sorted(clip_by_row.items(), key=lambda item: item[1].start_s):
        key = (clip.path, clip.channel)
        latest_end_s, previous_row = latest_end_by_channel.get(key, (0.0, row_number))
        previous_label = clip_by_row[previous_row].label
        if clip.start_s < latest_end_s - _OVERLAP_TOLERANCE_S and previous_label != clip.label:
            raise UatrError(
                f"{manifest_path}, rows {previous_row} and {row_number}: {clip.path} has both the "
                f"labels {previous_label} and {clip.label} at {clip.start_s:g} s. Correct the "
                "times or the label of one row."
            )
        latest_end_by_channel[key] = max(
            (latest_end_s, previous_row), (clip.end_s or math.inf, row_number)
        )
