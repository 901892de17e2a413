"""Overwrite protection: a command replaces only its own previous output, and only if unmodified.

The hash of each output is stored in a checksum file. A path without a matching checksum belongs to
the user.
"""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from uatr_keras.storage.atomic import is_stream
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.storage.hashing import hash_file, hash_json
from uatr_keras.utils.validation import require

logger = logging.getLogger(__name__)


def _get_cached_checksum_path(path: Path) -> Path:
    return get_cache_directory() / "outputs" / hash_json(path.resolve())


def _has_matching_checksum(path: Path, checksum_path: Path) -> bool:
    return checksum_path.is_file() and checksum_path.read_text() == hash_file(path)


def _write_checksum(path: Path, checksum_path: Path) -> None:
    """Store the hash of `path` in `checksum_path`, unless `path` is missing or a stream."""
    if path.exists() and not is_stream(path):
        # Failure is safe: an output without a checksum is protected like a user's file.
        with contextlib.suppress(OSError):
            checksum_path.parent.mkdir(parents=True, exist_ok=True)
            checksum_path.write_text(hash_file(path))


def is_unmodified_output(path: Path) -> bool:
    """Return whether `path` was written under `guard_output` and has not changed since."""
    return _has_matching_checksum(path, _get_cached_checksum_path(path))


def is_replaceable(path: Path) -> bool:
    """Return whether `path` is missing, a stream, or an unmodified previous output."""
    return not path.exists() or is_stream(path) or is_unmodified_output(path)


def require_replaceable(path: Path, overwrite: bool) -> None:
    """Check that a command may write to `path`.

    Args:
        path: The output file or directory.
        overwrite: Also allow replacing a user's file. It never applies to a directory.

    Raises:
        UatrError: `path` exists and may not be replaced.
    """
    if is_replaceable(path):
        return
    require(
        not path.is_dir(),
        f"{path} is an existing directory, which is never replaced. Choose another output path.",
    )
    require(
        overwrite,
        f"{path} exists and is not an unmodified previous output. Choose another output path, or "
        "add --overwrite.",
    )


@contextlib.contextmanager
def guard_output(path: Path, overwrite: bool) -> Iterator[Path]:
    """Check that `path` is replaceable, yield it, and store its checksum if the block succeeds.

    To fail early, also call `require_replaceable` before a long computation.

    Args:
        path: The file or directory that the block writes.
        overwrite: Also allow replacing a user's file. It never applies to a directory.

    Yields:
        `path`, unchanged.

    Raises:
        UatrError: `path` exists and may not be replaced.
    """
    require_replaceable(path, overwrite)
    yield path
    _write_checksum(path, _get_cached_checksum_path(path))


@contextlib.contextmanager
def back_up_if_modified(path: Path) -> Iterator[Path]:
    """Yield `path` for writing, after renaming a modified version to `NAME-earlier-N`.

    The checksum is stored in `.written/` beside the file and not in the cache, so that it stays
    valid when the directory is moved or copied to another host.

    Args:
        path: A file in a directory that uatr-keras manages, such as a survey or a comparison.

    Yields:
        `path`, which is now either missing or an unmodified previous output.
    """
    checksum_path = path.parent / ".written" / f"{path.name}.sha256"
    if path.exists() and not _has_matching_checksum(path, checksum_path):
        backup_path = path.rename(_find_unused_backup_path(path))
        logger.warning("%s may have been edited, so it was renamed to %s.", path, backup_path.name)
    yield path
    _write_checksum(path, checksum_path)


def _find_unused_backup_path(path: Path) -> Path:
    """Return the first `NAME-earlier-N` beside `path` for which `os.path.lexists` is false."""
    candidates = (path.with_stem(f"{path.stem}-earlier-{index}") for index in itertools.count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def require_empty_directory(directory: Path, remedy: str = "") -> None:
    """Check that `directory` is missing, or contains only hidden entries.

    Args:
        directory: The output directory of a command.
        remedy: An alternative remedy, as a clause that the message ends with.

    Raises:
        UatrError: `directory` is a file, or has a visible entry.
    """
    is_empty = directory.is_dir() and all(
        entry.name.startswith(".") for entry in directory.iterdir()
    )
    require(
        is_empty or not directory.exists(),
        f"{directory} exists and is not an empty directory, so it is never overwritten. "
        f"Choose another output directory{remedy}.",
    )
