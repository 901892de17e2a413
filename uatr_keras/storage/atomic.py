"""Writing through a temporary path and a rename, so that no partial output is visible."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from uatr_keras.utils.formatting import replace_surrogates
from uatr_keras.utils.validation import require

# The pattern is specific enough not to match a directory that the user created.
_TEMPORARY_SUFFIX = ".uatr-tmp"
_DESCRIPTOR_PATH_PATTERN = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")
_DESCRIPTOR_BY_NAME = {"stdout": 1, "stderr": 2}


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or a file descriptor such as `/dev/stdout`."""
    is_special_file = path.exists() and not path.is_file() and not path.is_dir()
    return is_special_file or bool(_DESCRIPTOR_PATH_PATTERN.fullmatch(str(path)))


def _open_stream(path: Path) -> BinaryIO:
    """Open the stream at `path` for appending.

    A descriptor of this process is duplicated. Reopening an output that is redirected to a file
    would create a second file offset, and the two writers would overwrite each other.
    """
    if str(path).startswith("/dev/") and _DESCRIPTOR_PATH_PATTERN.fullmatch(str(path)):
        descriptor = _DESCRIPTOR_BY_NAME.get(path.name) or int(path.name)
        return os.fdopen(os.dup(descriptor), "ab")
    return path.open("ab")


@contextmanager
def write_atomically(path: Path, *, replace_directory: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    If `path` is a stream, the temporary file is copied into it instead. If `path` is a symbolic
    link, its target is replaced.

    Args:
        path: The file or directory to write. Missing parent directories are created.
        replace_directory: Allow `path` to be an existing directory, which is then deleted. The
            caller must have verified that it is an unmodified previous output.

    Yields:
        A path that does not exist yet, in a temporary directory that is deleted afterwards.

    Raises:
        UatrError: `path` is an existing directory and `replace_directory` is false.
    """
    if is_stream(path):
        with tempfile.TemporaryDirectory() as directory_name:
            temporary_path = Path(directory_name, "output")
            yield temporary_path
            with temporary_path.open("rb") as source, _open_stream(path) as stream:
                shutil.copyfileobj(source, stream)
        return
    destination = path.resolve()
    require(
        replace_directory or not destination.is_dir(),
        f"{destination} is an existing directory, which is never replaced. "
        "Choose another output path.",
    )
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary_directory = destination.with_name(
        f".{destination.name}.{os.getpid()}{_TEMPORARY_SUFFIX}"
    )
    temporary_directory.mkdir(exist_ok=True)
    temporary_path = temporary_directory / path.name
    try:
        yield temporary_path
        if temporary_path.is_file():
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        elif replace_directory and temporary_path.is_dir() and destination.is_dir():
            destination.replace(temporary_directory / ".replaced")
        temporary_path.replace(destination)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def remove_temporary_files(directory: Path, name: str | None = None) -> None:
    """Delete the temporary directories that `write_atomically` left in a killed process.

    The caller must hold a lock that excludes concurrent writers.

    Args:
        directory: The directory to search, not recursively.
        name: Restrict the search to writes of the file with this name.
    """
    name_pattern = glob.escape(name) if name else "*"
    for temporary_directory in directory.glob(f".{name_pattern}.*{_TEMPORARY_SUFFIX}"):
        shutil.rmtree(temporary_directory, ignore_errors=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 with surrogate escapes replaced."""
    write_bytes(path, replace_surrogates(text).encode(errors="backslashreplace"))
