"""The files of a run directory, and the lock that restricts it to one training process."""

import contextlib
import importlib
import importlib.metadata
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from uatr_keras._version import __version__
from uatr_keras.errors import UatrError
from uatr_keras.settings import Settings, Source
from uatr_keras.storage.atomic import remove_temporary_files, write_atomically
from uatr_keras.storage.csv_io import read_csv
from uatr_keras.storage.json_io import read_json, read_versioned_json, write_json
from uatr_keras.storage.overwrite_guard import require_empty_directory
from uatr_keras.utils.validation import require

FORMAT_VERSION = 1
SPLIT_COLUMNS = ("path", "start_s", "label", "recording", "vessel", "split")

_METADATA_FILENAME = "run.json"
_METRICS_FILENAME = "metrics.json"
_MODEL_FILENAME = "model.keras"
_LOCK_FILENAME = ".lock"
_RECORDED_DISTRIBUTIONS = (
    "keras",
    "jax",
    "optax",
    "tensorflow-datasets",
    "numpy",
    "soundfile",
    "soxr",
    "av",
    "scikit-learn",
)


def get_library_versions(backend: str) -> dict[str, str]:
    """Return the versions that `run.json` records, including that of the Keras `backend`."""
    return {
        "python": platform.python_version(),
        "uatr-keras": __version__,
        **{name: importlib.metadata.version(name) for name in _RECORDED_DISTRIBUTIONS},
        backend: importlib.import_module(backend).__version__,
    }


def resolve_model_path(model: str | Path) -> Path:
    """Return the `.keras` file for `model`, which is a run directory or the file itself.

    Raises:
        UatrError: The file does not exist.
    """
    path = Path(model)
    require(path.exists(), f"The model {model} does not exist. Specify its current path.")
    if path.is_dir():
        path /= _MODEL_FILENAME
    require(path.is_file(), f"{model} is neither a finished run nor a .keras file.")
    return path


def parse_run_settings(run_metadata: dict[str, Any]) -> Settings:
    """Build the `Settings` of a run from `run_metadata`, the contents of its `run.json`.

    Raises:
        UatrError: A stored setting is unknown or has an invalid value.
    """
    stored_settings = run_metadata["settings"]
    # Release 0.1.0 has no `forget` key, and always fine-tuned as with --forget.
    legacy_defaults = {"forget": bool(stored_settings["init"])}
    return Settings().replace_fields(**(legacy_defaults | stored_settings))


@dataclass(frozen=True)
class Run:
    """The directory of one training run. docs/formats.md lists its files.

    Properties read the files on every access.

    Attributes:
        folder: The run directory, which need not exist yet.
    """

    folder: Path

    @property
    def checkpoint_path(self) -> Path:
        """The training checkpoint, which is deleted when the run finishes."""
        return self.folder / "checkpoint.npz"

    @property
    def custom_network_path(self) -> Path:
        """The untrained custom network, stored so that resuming does not call the user's code."""
        return self.folder / "own_network.keras"

    @property
    def is_started(self) -> bool:
        """Whether `run.json` exists."""
        return (self.folder / _METADATA_FILENAME).is_file()

    @property
    def is_finished(self) -> bool:
        """Whether `run.json` and `metrics.json`, which is written last, exist."""
        return self.is_started and (self.folder / _METRICS_FILENAME).is_file()

    @property
    def metadata(self) -> dict[str, Any]:
        """The contents of `run.json`. Raises `UatrError` if it is missing or unsupported."""
        require(self.is_started, f"{self.folder} is not a run directory: it has no run.json.")
        return read_versioned_json(self.folder / _METADATA_FILENAME, FORMAT_VERSION)

    @property
    def settings(self) -> Settings:
        """The settings with which the run was started."""
        return parse_run_settings(self.metadata)

    @property
    def sources(self) -> list[Source]:
        """The data source of this run, followed by those of the models that it fine-tunes."""
        parent_sources = self.metadata["data"].get("earlier", ())
        return [self.settings.source, *(Source(**fields) for fields in parent_sources)]

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of `metrics.json`. Raises `UatrError` if the run is unfinished."""
        require(self.is_finished, f"{self.folder} has not finished. Continue it with --resume.")
        return read_json(self.folder / _METRICS_FILENAME)

    def save_model(self, model: Any) -> None:
        """Write the Keras `model` to `model.keras` atomically."""
        with write_atomically(self.folder / _MODEL_FILENAME) as temporary_path:
            model.save(temporary_path)

    def read_split_rows(self) -> list[dict[str, str]]:
        """Read `split.csv` as one dictionary per segment, with the keys `SPLIT_COLUMNS`."""
        header, *rows = read_csv(self.folder / "split.csv")
        return [dict(zip(header, row, strict=True)) for row in rows]

    def update_data_path(self, source: Source) -> None:
        """Store `source.data` in `run.json` if a stored data path no longer exists.

        `evaluate` then finds data that was moved.
        """
        stored_paths = self.settings.source.data
        if source.data and not all(path.exists() for path in stored_paths):
            run_metadata = self.metadata
            run_metadata["settings"]["data"] = source.serialized_data
            write_json(self.folder / _METADATA_FILENAME, run_metadata)

    def require_unused(self) -> None:
        """Raise `UatrError` unless the directory is missing or contains only hidden entries."""
        is_resumable = self.is_started and not self.is_finished
        remedy = ", or continue it with --resume" if is_resumable else ""
        require_empty_directory(self.folder, remedy)

    @contextlib.contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Create the directory, and lock it against other training processes.

        If the run finishes inside the block, the files that only serve resuming are deleted.

        Raises:
            UatrError: Another process holds the lock, or `.lock` is a file of the user.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        lock_path = self.folder / _LOCK_FILENAME
        # Locking truncates the file, and `require_unused` ignores hidden files.
        has_contents = lock_path.is_file() and lock_path.stat().st_size > 0
        require(
            self.is_started or not has_contents,
            f"{lock_path} already exists, and is never overwritten. Choose another --out.",
        )
        lock = filelock.FileLock(lock_path, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UatrError(
                f"Another training process is writing to {self.folder}. Wait for it to finish, or "
                "choose another --out."
            ) from None
        was_finished = self.is_finished
        try:
            remove_temporary_files(self.folder)
            yield
        finally:
            lock.release()
            if self.is_finished:
                lock_path.unlink(missing_ok=True)
                if not was_finished:
                    self.checkpoint_path.unlink(missing_ok=True)
                    self.custom_network_path.unlink(missing_ok=True)
