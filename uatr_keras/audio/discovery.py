"""Discovery of the audio files below a directory, in processing order."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uatr_keras.audio.timestamps import (
    FileTimestamp,
    assign_timestamps,
    diagnose_missing_timestamps,
)
from uatr_keras.storage.listing import DirectoryContents, walk_directory
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items, join_sentences
from uatr_keras.utils.validation import require

_AUDIO_SUFFIXES = {
    ".wav", ".wave", ".bwf", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf",
    ".flac", ".wv", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".ts", ".wma", ".amr",
    ".mka", ".webm", ".mp4", ".mov",
}  # fmt: skip
# Non-audio files that commonly accompany recordings. They are skipped without a warning.
_SIDECAR_SUFFIXES = {
    ".txt", ".csv", ".tsv", ".md", ".json", ".jsonl", ".toml", ".yaml", ".yml", ".xml", ".log",
    ".ini", ".html", ".pdf", ".png", ".jpg", ".xlsx", ".docx", ".py", ".ipynb", ".db", ".keras",
    ".npz",
}  # fmt: skip
_SIDECAR_NAME_PATTERN = re.compile("readme|licen[cs]e|metafile")


@dataclass(frozen=True)
class DirectoryScan(DirectoryContents):
    """`DirectoryContents` with the files classified as audio, sidecar or unsupported."""

    @property
    def audio_files(self) -> list[Path]:
        """The files that have an audio suffix."""
        return [path for path in self.files if is_audio_path(path)]

    @property
    def diagnostics(self) -> Diagnostics:
        """Warnings that list the unsupported files and the duplicate directories."""
        unsupported_paths = [
            path for path in self.files if not is_audio_path(path) and not _is_sidecar_path(path)
        ]
        return (
            *diagnose_items(
                Category.EXCLUDED_INPUT,
                "Skipped files whose suffix is not a supported audio format",
                unsupported_paths,
            ),
            *diagnose_items(
                Category.EXCLUDED_INPUT,
                "Skipped symlinks to directories that are read under another path",
                self.duplicate_directories,
            ),
        )


def scan_directory(directory: Path) -> DirectoryScan:
    """List `directory` with `walk_directory`, and classify its files by suffix."""
    contents = walk_directory(directory)
    return DirectoryScan(
        contents.files, contents.unreadable_directories, contents.duplicate_directories
    )


def is_audio_path(path: Path) -> bool:
    """Return whether the suffix of `path`, in any letter case, is a supported audio format."""
    return path.suffix.lower() in _AUDIO_SUFFIXES


def _is_sidecar_path(path: Path) -> bool:
    has_sidecar_suffix = path.suffix.lower() in _SIDECAR_SUFFIXES
    return has_sidecar_suffix or bool(_SIDECAR_NAME_PATTERN.search(path.name.lower()))


def find_audio_files(
    paths: Sequence[str | Path], time_format: str | None = None
) -> tuple[dict[Path, FileTimestamp], Diagnostics]:
    """Expand `paths` to distinct audio files, and assign a timestamp to each.

    A directory that cannot be listed is returned like a file, so that opening it reports the error.

    Args:
        paths: Audio files, and directories to search recursively.
        time_format: `strptime` format of the time in file names, or None for the built-in patterns.

    Returns:
        The timestamp of each file, in the order of `assign_timestamps`, and diagnostics for
        skipped files and missing timestamps.

    Raises:
        UatrError: `paths` is empty, a directory contains no audio, or `time_format` is invalid or
            matches no file name.
    """
    paths_by_real_path: dict[str, Path] = {}
    diagnostics: Diagnostics = ()
    for path in map(Path, paths):
        audio_paths = [path]
        if path.is_dir():
            scan = scan_directory(path)
            scan_diagnostics = scan.diagnostics
            audio_paths = [*scan.audio_files, *scan.unreadable_directories]
            require(
                bool(audio_paths),
                join_sentences([f"There are no audio files in {path}.", *scan_diagnostics]),
            )
            diagnostics += scan_diagnostics
        for audio_path in audio_paths:
            paths_by_real_path.setdefault(os.path.realpath(audio_path), audio_path)
    require(bool(paths_by_real_path), "Expected at least one audio file or directory, got none.")
    timestamps = assign_timestamps(paths_by_real_path.values(), time_format)
    return timestamps, (*diagnostics, *diagnose_missing_timestamps(timestamps, time_format))
