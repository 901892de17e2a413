"""Resolution of the audio paths in a table's rows, which may come from another computer.

A path that exists is used as it is. Any other path resolves to the one audio file that shares the
longest suffix with it. Recorders reuse file names across sites, so that match is an error if it is
not unique, or if the directories that differ suggest another site and not a relocation.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from uatr_keras.audio.discovery import is_audio_path
from uatr_keras.datasets.sources.audio_index import (
    AudioIndex,
    PathKey,
    format_relative_path,
    has_single_directory,
)
from uatr_keras.errors import UatrError
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items
from uatr_keras.utils.formatting import format_truncated_list


class PathResolver:
    """Resolver for the path cells of one table.

    Args:
        audio_index: The audio files of the dataset.
        table_path: The table. Relative paths start from its directory.
        is_manifest: A manifest may refer to files outside the dataset's root, and its paths may
            differ from the actual ones only above that root. A label file is confined to the root.

    Attributes:
        relocations: The actual directory for each missing directory that a row referred to.
    """

    def __init__(self, audio_index: AudioIndex, table_path: Path, *, is_manifest: bool) -> None:
        self.relocations: dict[str, str] = {}
        self._audio_index = audio_index
        self._table_path = table_path
        self._is_manifest = is_manifest
        self._path_by_cell: dict[str, Path] = {}
        # For each resolved file and directory: the directory that the first row gave for it, and
        # whether that directory matched the actual directory.
        self._first_references: dict[Path, tuple[str, bool]] = {}

    def resolve_path(self, cell: str, source_location: str) -> Path:
        """Return the audio file that `cell` refers to.

        Args:
            cell: A POSIX or Windows path. Its extension may be absent or differ from the file's.
            source_location: File and row of `cell`, for error messages.

        Returns:
            The path of an existing file. A relocated directory is added to `relocations`.

        Raises:
            UatrError: If no file or several files match, or the match may belong to another site.
        """
        if cell not in self._path_by_cell:
            row_path = PurePosixPath(cell.replace("\\", "/"))
            audio_path = self._find_existing_file(row_path)
            mismatch_depth = None
            if audio_path is None:
                audio_path = self._match_suffix(row_path, source_location)
                mismatch_depth = _find_mismatch_depth(row_path, audio_path)
            if mismatch_depth is not None:
                self._record_relocation(row_path, audio_path, mismatch_depth, source_location)
            self._validate_relocation(row_path, audio_path, mismatch_depth, source_location)
            self._path_by_cell[cell] = audio_path
        return self._path_by_cell[cell]

    def _find_existing_file(self, row_path: PurePosixPath) -> Path | None:
        """Return `row_path` relative to the table's directory, if that is a permitted file."""
        path = Path(os.path.normpath(self._table_path.parent / row_path))
        is_permitted = self._is_manifest or path.is_relative_to(self._audio_index.root)
        # Unlike `Path.is_file`, this returns False for a directory without search permission.
        return path if is_permitted and os.path.isfile(path) else None  # noqa: PTH113

    def _match_suffix(self, row_path: PurePosixPath, source_location: str) -> Path:
        """Return the one audio file that shares the longest suffix with `row_path`."""
        stem = row_path.stem if is_audio_path(Path(row_path.name)) else row_path.name
        key = tuple(map(normalize_name, (*row_path.parts[:-1], stem)))
        suffixes = (key[start_index:] for start_index in range(len(key)))
        suffix = next(filter(self._audio_index.find_by_suffix, suffixes), None)
        if suffix is None:
            raise UatrError(
                f"{source_location}: the file {row_path} does not exist. Correct the path or "
                "delete the row. If a survey's audio has moved, run uatr survey on its new path."
            )
        matches = self._audio_index.find_by_suffix(suffix)
        if len(matches) > 1:
            matches = self._break_tie(suffix) or matches
            file_name = normalize_name(row_path.name)
            matches = [
                path for path in matches if normalize_name(path.name) == file_name
            ] or matches
        if not has_single_directory(matches):
            relative_paths = [
                format_relative_path(path, self._audio_index.root) for path in matches
            ]
            raise UatrError(
                f"{source_location}: {row_path} matches several files: "
                f"{format_truncated_list(relative_paths)}. Include its directory in the path."
            )
        return matches[0]

    def _break_tie(self, suffix: PathKey) -> Sequence[Path]:
        """Prefer the files whose entire path is `suffix`, or those that a label file mirrors."""
        complete_matches = self._audio_index.find_by_key(suffix)
        has_directory = len(suffix) > 1
        if self._is_manifest or (has_directory and complete_matches):
            return complete_matches
        mirrored_matches = self._audio_index.find_mirrored_files(self._table_path, suffix[-1])
        return mirrored_matches if has_single_directory(mirrored_matches) else complete_matches

    def _record_relocation(
        self, row_path: PurePosixPath, audio_path: Path, mismatch_depth: int, source_location: str
    ) -> None:
        """Record that the directories at `mismatch_depth` are the same, or raise if implausible."""
        row_directory = row_path.parents[mismatch_depth]
        actual_directory = audio_path.parents[mismatch_depth]
        row_name = normalize_name(row_directory.name)
        is_absolute = bool(PureWindowsPath(row_path).anchor)
        is_below_root = mismatch_depth < len(self._audio_index.get_directory_key(audio_path))
        if (
            not is_absolute
            or (self._is_manifest and is_below_root)
            or row_name in self._audio_index.directory_names
            or _has_same_name_pattern(row_name, normalize_name(actual_directory.name))
        ):
            raise UatrError(
                f"{source_location}: the file {row_path} does not exist. {audio_path} has the same "
                "name but different directories. If the row refers to that file, correct its path."
            )
        self.relocations[str(row_directory)] = str(actual_directory)

    def _validate_relocation(
        self,
        row_path: PurePosixPath,
        audio_path: Path,
        mismatch_depth: int | None,
        source_location: str,
    ) -> None:
        """Check that a relocation does not merge two of the table's directories into one."""
        row_directory = normalize_name(str(row_path.parent))
        references = (
            (audio_path, mismatch_depth is None),
            (audio_path.parent, mismatch_depth != 0),
        )
        for target_path, is_exact in references:
            previous_directory, is_previous_exact = self._first_references.setdefault(
                target_path, (row_directory, is_exact)
            )
            if previous_directory != row_directory and not (is_exact and is_previous_exact):
                raise UatrError(
                    f"{source_location}: {row_path} cannot be distinguished from the files in "
                    f"{previous_directory!r} that other rows refer to. One of the two directories "
                    f"is missing from {self._audio_index.root}. Add it or delete its rows."
                )


def diagnose_relocations(relocations: Mapping[str, str]) -> Diagnostics:
    """Return a diagnostic that lists the `relocations` of a `PathResolver`, if there are any."""
    return diagnose_items(
        Category.ASSUMPTION,
        "The labels refer to missing directories, which were resolved as follows",
        (
            f"{missing_directory} as {actual_directory}"
            for missing_directory, actual_directory in relocations.items()
        ),
    )


def _find_mismatch_depth(row_path: PurePosixPath, audio_path: Path) -> int | None:
    """Return the `parents` index of the innermost directory that differs, or None if none does."""
    name_pairs = zip(row_path.parts[-2::-1], audio_path.parts[-2::-1], strict=False)
    for depth, (row_name, actual_name) in enumerate(name_pairs):
        if normalize_name(row_name) != normalize_name(actual_name):
            return depth
    return None


def _has_same_name_pattern(left: str, right: str) -> bool:
    """Return whether `left` and `right` differ only in digits or in the last character."""
    if re.sub(r"\d+", "#", left) == re.sub(r"\d+", "#", right):
        return True
    return len(left) > 1 and left[:-1] == right[:-1]
