"""Hashes of values and files. They are stored in runs, models and surveys, and must not change."""

import hashlib
import json
import os
from pathlib import Path

_JSON_HASH_LENGTH = 16
JSON_HASH_GLOB = "[0-9a-f]" * _JSON_HASH_LENGTH
"""The glob pattern that matches a result of `hash_json`."""


def hash_json(value: object) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `value` serialized as JSON.

    Objects that JSON does not support, such as paths, are serialized with `str`.
    """
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:_JSON_HASH_LENGTH]


def get_file_signature(path: Path) -> tuple[str, int, int, int]:
    """Return a value that changes whenever the file at `path` changes, without reading the file.

    Returns:
        The real path, the size in bytes, and `mtime` and `ctime` in nanoseconds. `ctime` detects
        an edit that restores `mtime`. The numbers are 0 if the file is inaccessible.
    """
    try:
        file_status = path.stat()
    except OSError:  # The error is reported when the caller reads the file.
        return str(path), 0, 0, 0
    return (
        os.path.realpath(path),
        file_status.st_size,
        file_status.st_mtime_ns,
        file_status.st_ctime_ns,
    )


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`.

    For a directory, return `hash_json` of the names and hashes of its entries, recursively.
    """
    if path.is_dir():
        return hash_json([(entry.name, hash_file(entry)) for entry in sorted(path.iterdir())])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
