"""A key-value store for per-file results: one `.npz` file per key."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from uatr_keras.storage.atomic import write_atomically

# The name of the array that contains the JSON header. It is part of the stored format.
_HEADER_KEY = "plain"
_SUFFIX = ".npz"

Header = TypeVar("Header", bound=msgspec.Struct)


class StoredEntry(Mapping[str, np.ndarray]):
    """An open entry. It maps names to arrays, and reads an array only when it is accessed."""

    def __init__(self, archive: np.lib.npyio.NpzFile) -> None:
        self._archive = archive
        self._array_names = [name for name in archive.files if name != _HEADER_KEY]

    def read_header(self, header_type: type[Header]) -> Header:
        """Parse the entry's JSON header as an instance of `header_type`."""
        return msgspec.convert(json.loads(self._archive[_HEADER_KEY].item()), header_type)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._archive[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._array_names)

    def __len__(self) -> int:
        return len(self._array_names)


@dataclass(frozen=True)
class ResultStore:
    """A directory of entries, each with named arrays and an optional JSON header.

    Writes are atomic, so an interrupted process leaves only complete entries.

    Attributes:
        directory: Location of the entries. The first write creates it.
    """

    directory: Path

    def list_keys(self) -> list[str]:
        """Return the keys of all entries, in sorted order."""
        return sorted(path.stem for path in self.directory.glob(f"*{_SUFFIX}"))

    def write_entry(
        self, key: str, arrays: Mapping[str, np.ndarray], header: msgspec.Struct | None = None
    ) -> None:
        """Create or replace an entry.

        Args:
            key: The entry's file name without the suffix.
            arrays: The arrays to store, by name.
            header: Metadata that can be read without loading any of the arrays.
        """
        members: dict[str, Any] = dict(arrays)
        if header is not None:
            # Unlike `msgspec.json`, `json` can encode file names that are not valid UTF-8.
            members = {_HEADER_KEY: json.dumps(msgspec.to_builtins(header)).encode(), **members}
        with write_atomically(self._get_path(key)) as temporary_path:
            np.savez(temporary_path, **members)

    @contextlib.contextmanager
    def open_entry(self, key: str) -> Iterator[StoredEntry]:
        """Open the entry with `key` for reading.

        Raises:
            FileNotFoundError: There is no such entry.
        """
        with np.load(self._get_path(key)) as archive:
            yield StoredEntry(archive)

    def remove_entry(self, key: str) -> None:
        """Delete the existing entry with `key`."""
        self._get_path(key).unlink()

    def __contains__(self, key: str) -> bool:
        return self._get_path(key).exists()

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{key}{_SUFFIX}"
