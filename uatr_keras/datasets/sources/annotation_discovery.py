"""Classification of a directory's text files as label files, manifests or unrelated files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from uatr_keras.annotations import audacity, generic_table, raven
from uatr_keras.annotations.schema import AnnotationTable
from uatr_keras.datasets.sources.audio_index import AudioIndex, format_relative_path
from uatr_keras.storage.overwrite_guard import is_unmodified_output
from uatr_keras.tabular.parser import iter_header_candidates, read_head, read_text
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items

_INTERVAL_ROLES = ("label", "start_s")


@dataclass(frozen=True)
class LabelFile:
    """A parsed file of annotations.

    Attributes:
        path: The label file.
        table: Its contents.
        audio_path: The audio file that it is named after, or None if each row specifies one.
        is_manifest: Whether the rows' paths follow the rules of a manifest. See `PathResolver`.
    """

    path: Path
    table: AnnotationTable
    audio_path: Path | None
    is_manifest: bool = False


@dataclass(frozen=True)
class DiscoveredTables:
    """The text files of one directory tree, by type.

    Attributes:
        label_files: Label files whose audio is identified by their name or by their rows.
        orphan_paths: Label files that identify no audio file.
        manifest_paths: Tables of paths and labels that are not named after an audio file.
        diagnostics: Warnings that list the orphans and the unrecognized files.
    """

    label_files: tuple[LabelFile, ...]
    orphan_paths: tuple[Path, ...]
    manifest_paths: tuple[Path, ...]
    diagnostics: Diagnostics


def discover_tables(
    text_paths: Iterable[Path], audio_index: AudioIndex, overrides: Mapping[str, str]
) -> DiscoveredTables:
    """Classify `text_paths` by their contents, and parse those that are label files.

    Args:
        text_paths: Text files below the root of `audio_index`.
        audio_index: The audio files that label files may be named after.
        overrides: Heading by role, from `--columns`.

    Returns:
        The files by type.

    Raises:
        UatrError: If a label file is malformed.
    """
    label_files = []
    orphan_paths = []
    manifest_paths = []
    unrecognized_paths = []
    for path in text_paths:
        audio_path = audio_index.match_label_file(path)
        head_text = read_head(path)
        has_audacity_suffix = path.suffix.lower() == audacity.SUFFIX
        table = None
        if any(raven.is_header(cells) for _, _, cells in iter_header_candidates(head_text)):
            table = raven.read_selection_table(path, read_text(path), overrides)
        elif audio_path is None and generic_table.find_header(
            head_text, overrides, ("path", "label")
        ):
            manifest_paths.append(path)
            continue
        elif all(
            generic_table.find_header(head_text, overrides, [role]) for role in _INTERVAL_ROLES
        ):
            columns = generic_table.map_columns(path, read_text(path), overrides, _INTERVAL_ROLES)
            table = generic_table.read_annotations(columns) if columns else None
        elif has_audacity_suffix and audio_path is not None:
            table = audacity.read_label_track(path, read_text(path))
        elif has_audacity_suffix and audacity.is_label_track(head_text):
            orphan_paths.append(path)
            continue

        if table is None:
            unrecognized_paths.append(path)
        elif audio_path is None and not all(annotation.file for annotation in table.annotations):
            orphan_paths.append(path)
        else:
            # An empty file has no marker, so only its checksum shows that `predict` wrote it.
            if not table.annotations and is_unmodified_output(path):
                table = replace(table, is_generated=True)
            label_files.append(LabelFile(path, table, audio_path))

    diagnostics = (
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "Skipped label files that match no audio file in the same or a mirrored directory",
            (format_relative_path(path, audio_index.root) for path in orphan_paths),
        ),
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "Skipped text files that are not in a label format",
            (format_relative_path(path, audio_index.root) for path in unrecognized_paths),
        ),
    )
    return DiscoveredTables(
        tuple(label_files), tuple(orphan_paths), tuple(manifest_paths), diagnostics
    )
