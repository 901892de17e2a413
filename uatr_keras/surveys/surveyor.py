"""The incremental steps of a survey, which `--follow` repeats: scan, measure and publish."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from uatr_keras.audio.discovery import scan_directory
from uatr_keras.audio.timestamps import FileTimestamp, assign_timestamps
from uatr_keras.errors import UatrError
from uatr_keras.storage.hashing import get_file_signature
from uatr_keras.surveys.ais_cache import AisCache
from uatr_keras.surveys.analysis import SurveyAnalysis, SurveyContext, analyze_measurements
from uatr_keras.surveys.measurement import MeasurementFailure, measure_files
from uatr_keras.surveys.measurement_store import MeasurementState, MeasurementStore
from uatr_keras.surveys.review_merge import ReviewedResults
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.surveys.transits import Transit
from uatr_keras.utils.diagnostics import Diagnostics
from uatr_keras.utils.formatting import format_truncated_list

logger = logging.getLogger(__name__)

# Writes the tables and the report from the saved results. Returns the results with the reviews
# applied, and any warnings.
OutputWriter = Callable[[SurveyDirectory], tuple[ReviewedResults, Diagnostics]]


@dataclass(frozen=True)
class SurveyOutcome:
    """The result of `Surveyor.publish_results`.

    Attributes:
        analysis: The saved results, before review.
        transits: The vessel transits, with the reviews applied.
        diagnostics: The warnings of `analysis`, followed by those of the output writer.
        error_messages: The error of each file that could not be decoded completely.
    """

    analysis: SurveyAnalysis
    transits: tuple[Transit, ...]
    diagnostics: Diagnostics
    error_messages: tuple[str, ...]

    def require_correct_utc_offset(self) -> None:
        """Raise `UatrError` if transit times match AIS only with another `--utc-offset`."""
        if self.analysis.utc_offset_diagnostic:
            raise UatrError(
                f"{self.analysis.utc_offset_diagnostic} Run uatr survey again with that "
                "--utc-offset; the stored measurements are reused. If instead the AIS log is "
                "in local time, convert it to UTC."
            )


@dataclass(frozen=True)
class _FailedFile:
    """A file that could not be measured. It is retried only when its `signature` changes."""

    signature: object
    error_message: str


def scan_audio_sources(sources: Sequence[Path]) -> tuple[list[Path], Diagnostics]:
    """List the audio files in `sources`, skipping any source that no longer exists.

    Returns:
        The distinct paths, and warnings about skipped files. An unreadable directory is included,
        so that measuring it reports the error.
    """
    paths = []
    diagnostics: Diagnostics = ()
    for source in sources:
        if source.is_dir():
            scan = scan_directory(source)
            paths += [*scan.audio_files, *scan.unreadable_directories]
            diagnostics = (*diagnostics, *scan.diagnostics)
        elif source.exists():
            paths.append(source)
    return list(dict.fromkeys(paths)), diagnostics


class Surveyor:
    """Keeps a survey directory up to date with its inputs. The caller holds the run lock.

    Args:
        context: The run's constant inputs.
        write_outputs: Called after each saving of the results.

    Attributes:
        ais_cache: The survey's parsed AIS logs.
    """

    def __init__(self, context: SurveyContext, write_outputs: OutputWriter) -> None:
        data_directory = context.directory.data_directory
        self.ais_cache = AisCache(data_directory / "ais", context.settings)
        self._context = context
        self._write_outputs = write_outputs
        self._measurements = MeasurementStore(data_directory / "files")
        self._failures_by_path: dict[Path, _FailedFile] = {}
        self._timestamps_by_path: dict[Path, FileTimestamp] = {}

    @property
    def has_measurements(self) -> bool:
        """Whether at least one file has a stored measurement."""
        return bool(self._measurements.entries)

    def prune_missing_inputs(self, audio_paths: Sequence[Path]) -> None:
        """Drop the data of deleted audio and AIS logs, except audio that moved to `audio_paths`."""
        self._measurements.relink_moved_files(audio_paths)
        missing_paths = [path for path in self._measurements.entries if not path.exists()]
        self._measurements.drop_entries(missing_paths)
        missing_names = format_truncated_list([path.name for path in missing_paths])
        logger.info("Pruned files that no longer exist: %s.", missing_names or "none")
        self.ais_cache.remove_unlisted_entries()

    def measure_changed_files(
        self, audio_paths: Sequence[Path], is_ready: Callable[[Path], bool] = lambda path: True
    ) -> int:
        """Measure and store each file that is new or has changed.

        Args:
            audio_paths: The files that the sources currently contain.
            is_ready: Returns False for a file whose measurement must be postponed.

        Returns:
            The number of files that were attempted.
        """
        self._measurements.relink_moved_files(audio_paths)
        scanned_paths = set(audio_paths)
        all_paths = sorted(
            scanned_paths.union(self._measurements.entries), key=lambda path: path.parts
        )
        self._timestamps_by_path = assign_timestamps(all_paths, self._context.settings.time_format)

        config = self._context.measurement_config
        pending_states = {}
        for path, timestamp in self._timestamps_by_path.items():
            state = MeasurementState.from_file(path, timestamp, config.config_hash)
            if (
                not self._measurements.is_up_to_date(path, state)
                and (path in scanned_paths or path.exists())
                and not self._is_unchanged_since_failure(path)
                and is_ready(path)
            ):
                pending_states[path] = state
        if not pending_states:
            return 0

        pending_timestamps = {path: self._timestamps_by_path[path] for path in pending_states}
        for path, result in measure_files(config.scorer, pending_timestamps):
            self._failures_by_path.pop(path, None)
            if isinstance(result, MeasurementFailure):
                signature = get_file_signature(path)
                self._failures_by_path[path] = _FailedFile(signature, result.error_message)
            else:
                self._measurements.write_measurement(path, pending_states[path], result)
        return len(pending_states)

    def publish_results(self, scan_diagnostics: Diagnostics) -> SurveyOutcome:
        """Compute and save the results, then write the outputs. Call `measure_changed_files` first.

        Args:
            scan_diagnostics: Warnings about the audio sources, to store with the results.

        Returns:
            The saved results, the reviewed transits, the warnings and the decoding errors.

        Raises:
            UatrError: No file has a measurement with the current settings, or an AIS log is
                invalid.
        """
        ais_log, ais_diagnostics = self.ais_cache.load_merged_log()
        failure_messages = [failure.error_message for failure in self._failures_by_path.values()]
        analysis = analyze_measurements(
            self._context,
            self._measurements,
            self._timestamps_by_path,
            ais_log=ais_log,
            failure_messages=failure_messages,
            input_diagnostics=(
                *scan_diagnostics,
                *self._context.measurement_config.diagnostics,
                *ais_diagnostics,
            ),
        )
        analysis.results.save(self._context.directory.results_path)
        reviewed_results, output_diagnostics = self._write_outputs(self._context.directory)
        stored_errors = [entry.predictions.error for entry in self._measurements.entries.values()]
        return SurveyOutcome(
            analysis=analysis,
            transits=tuple(reviewed_results.vessel_transits),
            diagnostics=(*analysis.diagnostics, *output_diagnostics),
            error_messages=(*failure_messages, *filter(None, stored_errors)),
        )

    def _is_unchanged_since_failure(self, path: Path) -> bool:
        failure = self._failures_by_path.get(path)
        return failure is not None and failure.signature == get_file_signature(path)
