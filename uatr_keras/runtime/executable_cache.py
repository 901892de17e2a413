"""A disk cache of traced programs, from which commands start without importing Keras.

A cache file has a line with the CRC-32 of the remainder, a line with a JSON header, and then the
serialized program.
"""

import contextlib
import functools
import importlib.metadata
import json
import os
import zlib
from pathlib import Path

import numpy as np

from uatr_keras.runtime.executable import Executable, SerializedProgram
from uatr_keras.storage.atomic import write_bytes
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.storage.hashing import JSON_HASH_GLOB, hash_file, hash_json

_MAX_DISK_ENTRIES = 100
_MAX_MEMORY_ENTRIES = 4
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The source files and packages that affect a traced program. Editing one invalidates the cache.
_SOURCES = (
    "layers",
    "models",
    "audio/mel.py",
    "audio/windowing.py",
    "artifacts/model_metadata.py",
    "settings",
    "runtime/executable.py",
    "runtime/hardware.py",
)


def load_executable(key: object) -> Executable | None:
    """Load and compile the program that `store_executable` stored under `key`.

    Returns:
        None if the entry is missing or corrupt, or was stored with other source code, library
        versions or devices.
    """
    try:
        path = _get_entry_path(key)
        contents = path.read_bytes()
    except OSError:
        return None
    checksum, _, payload = contents.partition(b"\n")
    if checksum != _compute_checksum(payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Eviction is by modification time.
    return _compile_payload(payload)


def store_executable(key: object, program: SerializedProgram) -> Executable:
    """Store `program` in the cache, and evict the least recently used entries.

    Args:
        key: A JSON-serializable value that identifies the traced function and its weights.
        program: The program to store.

    Returns:
        The compiled program, even if the cache is not writable.
    """
    header = json.dumps({"options": program.options, "metadata": program.metadata})
    payload = header.encode() + b"\n" + program.code
    with contextlib.suppress(OSError):  # Without a cache entry, the next command retraces.
        path = _get_entry_path(key)
        write_bytes(path, _compute_checksum(payload) + b"\n" + payload)
        _evict_entries(path.parent)
    return _compile_payload(payload)


def _evict_entries(directory: Path) -> None:
    """Delete all but the `_MAX_DISK_ENTRIES` most recently used entries in `directory`."""
    # `UATR_CACHE` may be a directory that also contains the user's files.
    entry_paths = sorted(directory.glob(JSON_HASH_GLOB), key=lambda path: -path.stat().st_mtime)
    for path in entry_paths[_MAX_DISK_ENTRIES:]:
        path.unlink()


def _get_entry_path(key: object) -> Path:
    return get_cache_directory() / "programs" / hash_json([key, _hash_environment()])


@functools.cache
def _hash_environment() -> str:
    """Hash the source code, devices, library versions and JAX options that affect tracing."""
    import jax

    source_paths: list[Path] = []
    for relative_path in _SOURCES:
        path = _PACKAGE_DIRECTORY / relative_path
        source_paths.extend(path.rglob("*.py") if path.is_dir() else [path])
    source_hashes = [hash_file(path) for path in sorted(source_paths)]
    devices = [(device.platform, device.device_kind) for device in jax.local_devices()]
    keras_version = importlib.metadata.version("keras")
    versions = [jax.__version__, jax.lib.__version__, np.__version__, keras_version]
    return hash_json([source_hashes, devices, versions, jax.config.values["jax_enable_x64"]])


@functools.lru_cache(_MAX_MEMORY_ENTRIES)
def _compile_payload(payload: bytes) -> Executable:
    """Compile `payload`, the contents of a cache file after its checksum line."""
    header_line, _, code = payload.partition(b"\n")
    header = json.loads(header_line)
    return Executable(SerializedProgram(code, header["options"], header["metadata"]))


def _compute_checksum(payload: bytes) -> bytes:
    return f"{zlib.crc32(payload):08x}".encode()
