"""Lookup of audio files by normalized directory names and stem, and matching of label files."""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from uatr_keras.audio.discovery import scan_directory
from uatr_keras.tabular.name_normalization import normalize_name

# Normalized directory names, optionally followed by a normalized file stem.
PathKey = tuple[str, ...]

# Words that users and tools put in the names of label files and label directories.
_LABEL_KEYWORDS = (
    r"table|label|annot|select|raven|audacity|birdnet|txt|csv|detect|result|meta|mark|truth"
)
_LABEL_DIRECTORY_PATTERN = re.compile(_LABEL_KEYWORDS)
# The text that may follow the audio stem in a label file's stem, such as "_labels" or ".wav".
_LABEL_SUFFIX_PATTERN = re.compile(rf"[._ -]+({_LABEL_KEYWORDS}).*|\.[a-z].*")


def format_relative_path(path: Path, root: Path) -> str:
    """Return `path` in POSIX form, relative to `root` if it is inside `root`."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def has_single_directory(paths: Sequence[Path]) -> bool:
    """Return whether `paths` is not empty and all of its files are in one directory."""
    return bool(paths) and all(path.parent == paths[0].parent for path in paths)


class AudioIndex:
    """The audio files below one directory. Lookups ignore letter case and file extensions.

    Args:
        root: The directory.
        audio_paths: The audio files below `root`. If None, `root` is scanned at the first lookup.
    """

    def __init__(self, root: Path, audio_paths: Sequence[Path] | None = None) -> None:
        self.root = root
        self._audio_paths = audio_paths

    @functools.cached_property
    def directory_names(self) -> frozenset[str]:
        """The normalized name of each directory below `root` that contains audio."""
        return frozenset(name for key in self._paths_by_key for name in key[:-1])

    def get_directory_key(self, path: Path) -> PathKey:
        """Return the normalized names of the directories between `root` and the file `path`."""
        return tuple(map(normalize_name, path.parts[len(self.root.parts) : -1]))

    def find_by_key(self, key: PathKey) -> Sequence[Path]:
        """Return the files whose entire path below `root` is `key`."""
        return self._paths_by_key.get(key, ())

    def find_by_suffix(self, key: PathKey) -> Sequence[Path]:
        """Return the files whose path ends with `key`."""
        return self._paths_by_suffix.get(key, ())

    def find_mirrored_files(self, label_path: Path, stem: str) -> Sequence[Path]:
        """Return the files with the normalized `stem` in the directory that `label_path` mirrors.

        The first of these rules that matches any file applies. All but the first ignore label
        directories such as `labels` and `tables`.

        1. The same directory: `site/x.txt` for `site/x.wav`.
        2. The same directories: `labels/site/x.txt` for `site/x.wav`.
        3. All directories but one: `site/labels/x.txt` for `site/audio/x.wav`.
        4. The last directories: `labels/site/x.txt` for `audio/2024/site/x.wav`.
        """
        directories = self.get_directory_key(label_path)
        key = (*(name for name in directories if not _LABEL_DIRECTORY_PATTERN.search(name)), stem)
        return (
            self.find_by_key((*directories, stem))
            or self.find_by_key(key)
            or self._paths_by_shortened_key.get(key)
            or self.find_by_suffix(key)
        )

    def match_label_file(self, label_path: Path) -> Path | None:
        """Find the audio file that the label file `label_path` is named after.

        Returns:
            The mirrored file with the longest stem that starts the name of `label_path` and leaves
            only a label suffix, or None if there is none or it occurs in several directories.
        """
        name = normalize_name(label_path.stem)
        for stem_length in range(len(name), 0, -1):
            if stem_length < len(name) and not _LABEL_SUFFIX_PATTERN.fullmatch(name, stem_length):
                continue
            if matches := self.find_mirrored_files(label_path, name[:stem_length]):
                is_unique = has_single_directory(matches)
                return _filter_by_file_name(matches, name)[0] if is_unique else None
        return None

    @functools.cached_property
    def _paths_by_key(self) -> dict[PathKey, list[Path]]:
        """The files by all of their directories and their stem."""
        audio_paths = self._audio_paths
        if audio_paths is None:
            audio_paths = scan_directory(self.root).audio_files
        paths_by_key = collections.defaultdict(list)
        for path in audio_paths:
            paths_by_key[*self.get_directory_key(path), normalize_name(path.stem)].append(path)
        return paths_by_key

    @functools.cached_property
    def _paths_by_suffix(self) -> dict[PathKey, list[Path]]:
        """The files by each suffix of their key."""
        paths_by_suffix = collections.defaultdict(list)
        for key, paths in self._paths_by_key.items():
            for start_index in range(len(key)):
                paths_by_suffix[key[start_index:]].extend(paths)
        return paths_by_suffix

    @functools.cached_property
    def _paths_by_shortened_key(self) -> dict[PathKey, list[Path]]:
        """The files by their key with any one directory removed."""
        paths_by_shortened_key = collections.defaultdict(list)
        for key, paths in self._paths_by_key.items():
            for shortened_key in {key[:index] + key[index + 1 :] for index in range(len(key) - 1)}:
                paths_by_shortened_key[shortened_key].extend(paths)
        return paths_by_shortened_key


def _filter_by_file_name(audio_paths: Sequence[Path], name: str) -> Sequence[Path]:
    """Return the `audio_paths` whose full file name starts `name`, or all of them if none does."""
    normalized_name = normalize_name(name)
    matches = [
        path for path in audio_paths if normalized_name.startswith(normalize_name(path.name))
    ]
    return matches or audio_paths
