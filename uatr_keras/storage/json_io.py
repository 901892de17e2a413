"""Atomic JSON output, and JSON input with a check of `format_version`."""

import json
from pathlib import Path
from typing import Any

from uatr_keras.errors import UatrError
from uatr_keras.storage.atomic import write_text
from uatr_keras.utils.validation import require_supported_version


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path` atomically, as indented JSON. Unsupported objects become strings."""
    write_text(path, json.dumps(value, indent=2, default=str) + "\n")


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    return json.loads(path.read_bytes())


def read_versioned_json(path: Path, max_version: int) -> dict[str, Any]:
    """Parse a JSON object that has a `format_version` key.

    Args:
        path: A file that uatr-keras wrote.
        max_version: The highest `format_version` that the caller supports.

    Returns:
        The parsed object, including `format_version`.

    Raises:
        UatrError: The file is not such an object, or its version exceeds `max_version`.
    """
    try:
        document = read_json(path)
        require_supported_version(document["format_version"], max_version, path)
    except (ValueError, KeyError, TypeError):
        raise UatrError(
            f"{path} is damaged, or was not written by uatr-keras: expected a JSON object with an "
            "integer format_version."
        ) from None
    return document
