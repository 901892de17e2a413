"""The resume cache, with which an interrupted command skips the files that it has scored."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from uatr_keras._version import __version__
from uatr_keras.errors import UatrError
from uatr_keras.inference.results import ScoredRecording
from uatr_keras.inference.scoring_stage import score_recordings
from uatr_keras.inference.serialization import (
    PredictionHeader,
    deserialize_tonal_features,
    deserialize_window_predictions,
    serialize_recording,
)
from uatr_keras.inference.window_scorer import WindowScorer
from uatr_keras.storage.atomic import is_stream, remove_temporary_files
from uatr_keras.storage.hashing import get_file_signature, hash_file, hash_json
from uatr_keras.storage.result_store import ResultStore

_ENTRY_FORMAT_VERSION = 4


@contextlib.contextmanager
def open_resume_cache(
    output_path: Path | None, model_path: Path | None, scoring_options: object
) -> Iterator[ResultStore | None]:
    """Lock a hidden cache directory beside `output_path`, and delete it if the block succeeds.

    Args:
        output_path: The command's output.
        model_path: The model file. Its content is part of the cache key.
        scoring_options: A JSON-serializable value of all other inputs that affect the results.

    Yields:
        The cache, or None if either path is None or `output_path` is a pipe or a device.

    Raises:
        UatrError: Another process holds the lock for `output_path`.
    """
    if output_path is None or model_path is None or is_stream(output_path):
        yield None
        return
    output_path = output_path.resolve()
    cache_root = output_path.with_name(f".{output_path.name}.partial")
    cache_directory = cache_root / hash_json(
        [hash_file(model_path), scoring_options, __version__, _ENTRY_FORMAT_VERSION]
    )
    cache_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(cache_root / "lock", blocking=False).acquire()
    except filelock.Timeout:
        raise UatrError(
            f"Another process is writing {output_path}. Wait for it, or choose another --out."
        ) from None
    with lock:
        remove_temporary_files(output_path.parent, output_path.name)
        yield ResultStore(cache_directory)
    shutil.rmtree(cache_root, ignore_errors=True)


def score_files_with_cache(
    scorer: WindowScorer, paths: Sequence[Path], cache: ResultStore
) -> Iterator[ScoredRecording]:
    """Yield the result for each of `paths` in order, from `cache` if the file is unchanged.

    The other files are scored with `scorer`, and are cached unless decoding failed.
    """
    keys_by_path = {
        path: hash_json([str(path), get_file_signature(path)]) for path in paths if path.is_file()
    }
    cached_paths = {path for path, key in keys_by_path.items() if key in cache}
    new_recordings = score_recordings(scorer, [path for path in paths if path not in cached_paths])
    for path in paths:
        if path in cached_paths:
            recording = _read_cache_entry(cache, keys_by_path[path], path)
            scorer.on_progress(recording.windows.duration_s)
        else:
            recording = next(new_recordings)
            if path in keys_by_path and not recording.windows.error:
                _write_cache_entry(cache, keys_by_path[path], recording)
        yield recording


def _read_cache_entry(cache: ResultStore, key: str, path: Path) -> ScoredRecording:
    with cache.open_entry(key) as entry:
        header = entry.read_header(PredictionHeader)
        windows = deserialize_window_predictions(str(path), header, entry)
        return ScoredRecording(windows, deserialize_tonal_features(entry))


def _write_cache_entry(cache: ResultStore, key: str, recording: ScoredRecording) -> None:
    header, arrays = serialize_recording(recording)
    cache.write_entry(key, arrays, header)
