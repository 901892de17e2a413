"""The paths, locks and `survey.json` of a survey directory. docs/formats.md lists its files."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec
from msgspec import Struct, field

from uatr_keras.errors import UatrError
from uatr_keras.storage.atomic import remove_temporary_files
from uatr_keras.storage.json_io import read_versioned_json, write_json
from uatr_keras.storage.overwrite_guard import require_empty_directory
from uatr_keras.surveys.results import SurveyResults
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.utils.validation import require

FORMAT_VERSION = 1


class SurveyConfig(Struct, frozen=True):
    """The content of `survey.json`. The defaults describe a new survey.

    Attributes:
        audio_paths: Absolute paths of the audio files and directories of all runs.
        settings: Keyword arguments of `SurveySettings`, as JSON values.
        response_hash: Hash of the hydrophone's frequency response; None if it is flat or unknown.
    """

    audio_paths: tuple[str, ...] = field(name="audio", default=())
    settings: dict[str, Any] = field(name="settings", default_factory=dict)
    response_hash: str | None = field(name="response", default=None)


@dataclass(frozen=True)
class SurveyDirectory:
    """The output directory of a survey.

    Attributes:
        path: The value of `--out`. It need not exist yet.
    """

    path: Path

    @property
    def config_path(self) -> Path:
        """The file that stores the `SurveyConfig`."""
        return self.path / "survey.json"

    @property
    def data_directory(self) -> Path:
        """The directory of the measurements, parsed AIS logs, detections and results."""
        return self.path / "data"

    @property
    def results_path(self) -> Path:
        """The file that stores the `SurveyResults`."""
        return self.data_directory / "findings.npz"

    @property
    def review_log_path(self) -> Path:
        """The append-only log of review decisions."""
        return self.path / "reviews.jsonl"

    @property
    def manifest_path(self) -> Path:
        """The table of training labels."""
        return self.path / "manifest.csv"

    @property
    def report_path(self) -> Path:
        """The HTML report."""
        return self.path / "report.html"

    def load_config(self) -> SurveyConfig:
        """Read `survey.json`, or return an empty configuration if the survey is new.

        Raises:
            UatrError: If `survey.json` is invalid or has an unsupported version, or if it is
                missing from a directory that is not empty.
        """
        if not self.config_path.is_file():
            require_empty_directory(self.path)
            return SurveyConfig()
        document = read_versioned_json(self.config_path, FORMAT_VERSION)
        try:
            return msgspec.convert(document, SurveyConfig)
        except msgspec.ValidationError as error:
            raise UatrError(
                f"{self.config_path} is invalid: {error}. Correct the file, or use another --out."
            ) from None

    def save_config(
        self, audio_paths: Sequence[Path], settings: SurveySettings, response_hash: str | None
    ) -> None:
        """Write `survey.json`.

        Args:
            audio_paths: Absolute paths of the audio files and directories of all runs.
            settings: The settings that later runs start from.
            response_hash: Hash of the hydrophone's frequency response; None if it is flat or
                unknown.
        """
        config = SurveyConfig(
            tuple(map(str, audio_paths)), dataclasses.asdict(settings), response_hash
        )
        document = msgspec.to_builtins(config, enc_hook=str)
        write_json(self.config_path, {"format_version": FORMAT_VERSION, **document})

    def load_results(self) -> SurveyResults:
        """Read the results of the last completed run.

        Raises:
            UatrError: If `path` is not a survey directory of a supported version, or if no run
                has completed.
        """
        require(
            self.config_path.is_file(),
            f"{self.path} is not a survey directory: it has no survey.json. "
            "Pass the --out directory of uatr survey.",
        )
        self.load_config()  # Validates the format version.
        require(
            self.results_path.is_file(),
            f"The survey in {self.path} is unfinished. Run uatr survey again.",
        )
        return SurveyResults.load(self.results_path)

    @contextlib.contextmanager
    def acquire_run_lock(self) -> Iterator[None]:
        """Create and lock the directory for one run, and remove a killed run's temporary files.

        Raises:
            UatrError: If another process holds the lock.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".survey.lock", blocking=False).acquire()
        except filelock.Timeout:
            raise UatrError(
                f"Another survey is writing to {self.path}. Wait for it, or use another --out."
            ) from None
        with lock:
            for directory in (self.data_directory, *self.data_directory.glob("[!.]*/")):
                remove_temporary_files(directory)
            yield

    def get_write_lock(self, name: str) -> filelock.BaseFileLock:
        """Return the blocking lock `name`, for files that both surveys and reviews write."""
        return filelock.FileLock(self.path / f".{name}.lock")
