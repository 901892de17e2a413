"""Selection of the label source within a directory.

The first of these that the directory contains is used, and the others are reported as skipped:

1. a file named manifest.csv, .tsv or .txt;
2. Raven, Audacity or CSV label files with at least one usable annotation;
3. the layout of ShipsEar or DeepShip;
4. one other table of paths and labels, unless the subdirectories are named after its classes;
5. one subdirectory per class.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from uatr_keras.annotations import generic_table
from uatr_keras.annotations.column_mapping import has_role_column
from uatr_keras.audio.discovery import DirectoryScan, scan_directory
from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.sources import (
    annotated_recordings,
    class_directories,
    deepship,
    manifest,
    shipsear,
)
from uatr_keras.datasets.sources.annotation_assignment import (
    AssignedAnnotations,
    assign_annotations,
    make_no_labels_error,
)
from uatr_keras.datasets.sources.annotation_discovery import DiscoveredTables, discover_tables
from uatr_keras.datasets.sources.audio_index import AudioIndex, format_relative_path
from uatr_keras.errors import UatrError
from uatr_keras.settings import Source
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.tabular.parser import TABLE_SUFFIXES, iter_header_candidates, read_head
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items, join_sentences
from uatr_keras.utils.formatting import format_truncated_list

_CLASS_DIRECTORIES_SOURCE = "the class directories"


@dataclass(frozen=True)
class _DatasetFiles:
    """The files below `root`, by type.

    Attributes:
        relative_audio_paths: `audio_paths` relative to `root`.
        subdirectory_names: Normalized names of the top-level directories that contain audio.
        metafile_paths: DeepShip's metafile for each class.
        text_paths: The other text files, which may contain labels.
    """

    root: Path
    audio_paths: tuple[Path, ...]
    relative_audio_paths: tuple[PurePosixPath, ...]
    audio_index: AudioIndex
    subdirectory_names: frozenset[str]
    metafile_paths: Mapping[str, Path]
    text_paths: tuple[Path, ...]

    @classmethod
    def from_scan(cls, root: Path, scan: DirectoryScan) -> "_DatasetFiles":
        """Classify the files in the `scan` of `root`."""
        audio_paths = tuple(scan.audio_files)
        relative_paths = tuple(
            PurePosixPath(format_relative_path(path, root)) for path in audio_paths
        )
        metafile_paths = deepship.find_metafiles(scan.files)
        text_paths = tuple(
            path
            for path in scan.files
            if path.suffix.lower() in TABLE_SUFFIXES
            and path not in metafile_paths.values()
            # Unlike `Path.is_file`, this returns False for a directory without search permission.
            and os.path.isfile(path)  # noqa: PTH113
        )
        return cls(
            root=root,
            audio_paths=audio_paths,
            relative_audio_paths=relative_paths,
            audio_index=AudioIndex(root, audio_paths),
            subdirectory_names=frozenset(
                normalize_name(path.parts[0]) for path in relative_paths if len(path.parts) > 1
            ),
            metafile_paths=metafile_paths,
            text_paths=text_paths,
        )

    def format_paths(self, paths: Iterable[Path]) -> list[str]:
        """Return each of `paths` relative to `root`."""
        return [format_relative_path(path, self.root) for path in paths]


def list_clips(root: Path, source: Source, segment_s: float) -> ClipTable:
    """Read the clips below `root` from its highest-priority label source.

    Args:
        root: An existing directory.
        source: The data settings. `dataset` can force or disable the published layouts.
        segment_s: Segment duration.

    Returns:
        The clips, with diagnostics for the skipped label sources and files.

    Raises:
        UatrError: If `root` has no audio, no labels, or several tables of equal priority.
    """
    scan = scan_directory(root)
    dataset_files = _DatasetFiles.from_scan(root, scan)
    if manifest_path := manifest.find_manifest(root):
        clip_table = _read_manifest(manifest_path, dataset_files, source, segment_s)
    elif not dataset_files.audio_paths:
        raise UatrError(join_sentences([f"There are no audio files in {root}.", *scan.diagnostics]))
    elif source.dataset in ("shipsear", "deepship"):
        clip_table = _read_published_dataset(source.dataset, dataset_files, source.task)
        clip_table = _add_skipped_sources_diagnostic(
            clip_table, dataset_files.format_paths(dataset_files.text_paths)
        )
    else:
        clip_table = _read_detected_layout(dataset_files, source, segment_s)
    directory_errors = (
        f"The directory {directory} cannot be listed." for directory in scan.unreadable_directories
    )
    return replace(
        clip_table.add_diagnostics(*scan.diagnostics),
        bad_files=(*clip_table.bad_files, *directory_errors),
    )


def _read_detected_layout(
    dataset_files: _DatasetFiles, source: Source, segment_s: float
) -> ClipTable:
    """Read a directory without a manifest by the first of rules 2 to 5 that applies."""
    tables = discover_tables(
        dataset_files.text_paths, dataset_files.audio_index, source.column_overrides
    )
    assigned_annotations = assign_annotations(
        tables.label_files,
        dataset_files.audio_index,
        accept_model_labels=source.accept_model_labels,
    )
    if assigned_annotations.has_annotations:
        return _read_label_files(assigned_annotations, tables, dataset_files, source, segment_s)
    diagnostics = (*assigned_annotations.diagnostics, *tables.diagnostics)
    if source.dataset == "auto" and (dataset := _detect_published_dataset(dataset_files)):
        clip_table = _read_published_dataset(dataset, dataset_files, source.task)
    elif manifest_path := _select_manifest(tables.manifest_paths, dataset_files, source):
        return _read_manifest(manifest_path, dataset_files, source, segment_s)
    else:
        clip_table = _read_class_directories(dataset_files, tables.orphan_paths, diagnostics)
    return _add_skipped_sources_diagnostic(
        clip_table.add_diagnostics(*diagnostics), dataset_files.format_paths(tables.manifest_paths)
    )


def _read_manifest(
    manifest_path: Path, dataset_files: _DatasetFiles, source: Source, segment_s: float
) -> ClipTable:
    """Read `manifest_path`, and report the audio and text files that it leaves unused."""
    clip_table = manifest.list_clips(manifest_path, dataset_files.audio_index, source, segment_s)
    labeled_paths = {clip.path for clip in clip_table.clips}
    diagnostics = diagnose_items(
        Category.EXCLUDED_INPUT,
        f"Excluded audio files that have no label in {manifest_path.name}",
        (path for path in dataset_files.relative_audio_paths if str(path) not in labeled_paths),
    )
    clip_table = replace(
        clip_table.add_diagnostics(*diagnostics),
        label_source=format_relative_path(manifest_path, dataset_files.root),
    )
    skipped_paths = (path for path in dataset_files.text_paths if path != manifest_path)
    return _add_skipped_sources_diagnostic(clip_table, dataset_files.format_paths(skipped_paths))


def _read_label_files(
    assigned_annotations: AssignedAnnotations,
    tables: DiscoveredTables,
    dataset_files: _DatasetFiles,
    source: Source,
    segment_s: float,
) -> ClipTable:
    """Read `assigned_annotations`, and report the lower-priority label sources."""
    clip_table = annotated_recordings.list_clips(
        assigned_annotations, dataset_files.audio_paths, source, segment_s
    )
    file_names = dataset_files.format_paths(assigned_annotations.label_paths)
    noun = "label file" if len(file_names) == 1 else "label files"
    clip_table = replace(
        clip_table.add_diagnostics(*tables.diagnostics),
        label_source=f"{len(file_names)} {noun} ({format_truncated_list(file_names)})",
    )
    skipped_sources = dataset_files.format_paths(tables.manifest_paths)
    if not dataset_files.subdirectory_names.isdisjoint(map(normalize_name, clip_table.class_names)):
        skipped_sources.append(_CLASS_DIRECTORIES_SOURCE)
    return _add_skipped_sources_diagnostic(clip_table, skipped_sources)


def _detect_published_dataset(dataset_files: _DatasetFiles) -> str | None:
    """Return "shipsear" or "deepship" if most audio paths have that layout, otherwise None."""
    if shipsear.is_dataset_layout(dataset_files.relative_audio_paths):
        return "shipsear"
    if deepship.is_dataset_layout(
        dataset_files.root,
        dataset_files.relative_audio_paths,
        has_metafiles=bool(dataset_files.metafile_paths),
    ):
        return "deepship"
    return None


def _read_published_dataset(dataset: str, dataset_files: _DatasetFiles, task: int) -> ClipTable:
    """Read `dataset_files` as the `dataset` "shipsear" or "deepship"."""
    if dataset == "shipsear":
        clip_table = shipsear.list_clips(
            dataset_files.root, dataset_files.relative_audio_paths, task
        )
        return replace(clip_table, label_source="the ShipsEar IDs in the file names")
    clip_table = deepship.list_clips(
        dataset_files.root, dataset_files.relative_audio_paths, dataset_files.metafile_paths
    )
    return replace(clip_table, label_source="the DeepShip class directories")


def _select_manifest(
    manifest_paths: Sequence[Path], dataset_files: _DatasetFiles, source: Source
) -> Path | None:
    """Return the one of `manifest_paths` that takes priority over the subdirectories, if any."""
    candidates = [
        path
        for path in manifest_paths
        if not dataset_files.subdirectory_names
        or _has_unrelated_classes(path, dataset_files.subdirectory_names, source.column_overrides)
    ]
    if len(candidates) > 1:
        raise UatrError(
            f"{dataset_files.root} has several label tables: "
            f"{format_truncated_list(dataset_files.format_paths(candidates))}. "
            "Set --data to one of them."
        )
    return candidates[0] if candidates else None


def _has_unrelated_classes(
    manifest_path: Path, subdirectory_names: frozenset[str], overrides: Mapping[str, str]
) -> bool:
    """Return whether no label in the first rows of `manifest_path` is one of `subdirectory_names`.

    The subdirectories are then not classes. The result is False for a table of predictions.
    """
    head_text = read_head(manifest_path)
    headings = generic_table.find_header(head_text, overrides, ["path", "label"])
    if headings is None or generic_table.is_prediction_header(headings):
        return False
    label_index = next(
        index
        for index, heading in enumerate(headings)
        if has_role_column([heading], "label", overrides)
    )
    return subdirectory_names.isdisjoint(
        normalize_name(cells[label_index])
        for _, _, cells in iter_header_candidates(head_text)
        if len(cells) == len(headings)
    )


def _read_class_directories(
    dataset_files: _DatasetFiles, orphan_paths: Sequence[Path], label_diagnostics: Diagnostics
) -> ClipTable:
    """Read the subdirectories as classes, unless unusable label files contradict that.

    A label file that matches no audio may only be misnamed. The subdirectories could then be sites
    or dates, so they are accepted as classes only if such a file mentions one of them.
    """
    is_contradicted = bool(orphan_paths) and not any(
        _has_any_cell(path, dataset_files.subdirectory_names) for path in orphan_paths
    )
    if is_contradicted or (label_diagnostics and not dataset_files.subdirectory_names):
        raise make_no_labels_error(dataset_files.root, label_diagnostics)
    clip_table = class_directories.list_clips(
        dataset_files.root, dataset_files.relative_audio_paths
    )
    return replace(clip_table, label_source=_CLASS_DIRECTORIES_SOURCE)


def _has_any_cell(table_path: Path, names: frozenset[str]) -> bool:
    """Return whether a cell in the first rows of `table_path` is one of the normalized `names`."""
    return any(
        # In an Audacity label, a score and a marker in parentheses can follow the class.
        normalize_name(re.sub(r" \(.*", "", cell)) in names
        for _, _, cells in iter_header_candidates(read_head(table_path))
        for cell in cells
    )


def _add_skipped_sources_diagnostic(
    clip_table: ClipTable, skipped_sources: Sequence[str]
) -> ClipTable:
    """Return `clip_table` with a diagnostic that lists `skipped_sources`, if there are any."""
    summary = f"Skipped these label sources because the labels come from {clip_table.label_source}"
    return clip_table.add_diagnostics(
        *diagnose_items(Category.EXCLUDED_INPUT, summary, skipped_sources)
    )
