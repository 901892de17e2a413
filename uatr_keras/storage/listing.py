"""Recursive listing of the files below a directory."""

import collections
import os
from dataclasses import dataclass
from pathlib import Path

# Hidden entries, and the resource forks that macOS adds to zip archives.
_IGNORED_PREFIXES = (".", "__MACOSX")


@dataclass(frozen=True)
class DirectoryContents:
    """The result of `walk_directory`.

    Attributes:
        files: Paths of all files, sorted by their components.
        unreadable_directories: Directories that could not be listed, and broken symlinks whose
            names have no suffix.
        duplicate_directories: Symlinks to directories that were listed under another path.
    """

    files: tuple[Path, ...]
    unreadable_directories: tuple[Path, ...]
    duplicate_directories: tuple[Path, ...]


def walk_directory(root: Path) -> DirectoryContents:
    """List the files below `root`, following symlinks and visiting each directory once.

    Args:
        root: Directory to list. Hidden entries and `__MACOSX` directories below it are skipped.

    Returns:
        The files, and the directories that were not listed. Every path starts with `root`.
    """
    files: list[Path] = []
    unreadable_directories: list[Path] = []
    duplicate_directories: list[Path] = []
    visited_ids = set()
    pending_directories = collections.deque([root])
    while pending_directories:
        directory = pending_directories.popleft()
        try:
            directory_id = _get_directory_id(directory)
            if directory_id in visited_ids:
                duplicate_directories.append(directory)
                continue
            visited_ids.add(directory_id)
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError:
            unreadable_directories.append(directory)
            continue
        for entry in entries:
            if entry.name.startswith(_IGNORED_PREFIXES):
                continue
            path = directory / entry.name
            if entry.is_symlink() and not _is_file_symlink(path):
                # Symlinks are visited last, so that a directory is listed under its real path.
                pending_directories.append(path)
            elif entry.is_dir(follow_symlinks=False):
                pending_directories.appendleft(path)
            else:
                files.append(path)
    files.sort(key=lambda path: path.parts)
    return DirectoryContents(
        tuple(files), tuple(unreadable_directories), tuple(duplicate_directories)
    )


def _get_directory_id(directory: Path) -> tuple[int, int | Path]:
    """Return the device and inode of `directory`, or its real path if the inode number is 0."""
    stat_result = directory.stat()
    return stat_result.st_dev, stat_result.st_ino or directory.resolve()


def _is_file_symlink(path: Path) -> bool:
    """Return whether the symlink `path` targets a file. A broken one does if it has a suffix."""
    # Unlike the methods of Path, these functions return False if permission is denied.
    return os.path.isfile(path) or (bool(path.suffix) and not os.path.isdir(path))  # noqa: PTH112, PTH113
