"""From stored measurements to `SurveyResults`: deduplication, detection, aggregation and AIS."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.acoustics.sensitivity import Sensitivity
from uatr_keras.acoustics.sound_levels import BAND_CENTERS_HZ
from uatr_keras.ais.position_reports import AisLog
from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.audio.reader import diagnose_damaged_files
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.inference.pipeline import diagnose_model_mismatch
from uatr_keras.surveys.aggregation import (
    RecorderSummary,
    shorten_recorder_names,
    summarize_recorder,
)
from uatr_keras.surveys.ais_stage import AisStageResult, apply_ais
from uatr_keras.surveys.detection_cache import DetectionCache, MeasuredFile
from uatr_keras.surveys.measurement import MeasurementConfig
from uatr_keras.surveys.measurement_store import MeasurementStore
from uatr_keras.surveys.results import SurveyArrays, SurveyMetadata, SurveyResults
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.utils.diagnostics import (
    Category,
    Diagnostic,
    Diagnostics,
    diagnose_items,
    format_diagnostics,
    join_sentences,
)
from uatr_keras.utils.formatting import format_truncated_list
from uatr_keras.utils.validation import require

_MAX_ERRORS_IN_EXCEPTION = 5
_MAX_LISTED_ITEMS = 10


@dataclass(frozen=True)
class SurveyContext:
    """The inputs that are constant during one run of a survey.

    Attributes:
        directory: The output directory.
        settings: The stored settings, with this run's overrides.
        sensitivity: The parsed `settings.sensitivity`, or None.
        measurement_config: The loaded model, and the hash that identifies usable measurements.
    """

    directory: SurveyDirectory
    settings: SurveySettings
    sensitivity: Sensitivity | None
    measurement_config: MeasurementConfig

    @property
    def model_metadata(self) -> ModelMetadata | None:
        """The metadata of `settings.model`, or None without a model."""
        return self.measurement_config.scorer.model_metadata if self.settings.model else None


@dataclass(frozen=True)
class SurveyAnalysis:
    """The result of `analyze_measurements`.

    Attributes:
        results: The results to store.
        diagnostics: The warnings that `results.warning_messages` contains as text.
        decode_diagnostics: Those of `diagnostics` that list the files with decoding errors.
        utc_offset_diagnostic: The first of `diagnostics` that reports a wrong `--utc-offset`.
    """

    results: SurveyResults
    diagnostics: Diagnostics
    decode_diagnostics: Diagnostics
    utc_offset_diagnostic: Diagnostic | None


@dataclass(frozen=True)
class _FileSelection:
    """The measurements that a survey uses.

    Attributes:
        files: One file per distinct audio content, grouped by recorder, in chronological order.
        replacement_file_ids: The value for `SurveyMetadata.replacement_file_ids`.
        duplicate_paths: The existing files that were excluded as copies.
        outdated_paths: The files that were excluded because their configuration hash differs.
    """

    files: tuple[MeasuredFile, ...]
    replacement_file_ids: dict[str, str]
    duplicate_paths: tuple[Path, ...]
    outdated_paths: tuple[Path, ...]


def analyze_measurements(
    context: SurveyContext,
    measurements: MeasurementStore,
    timestamps_by_path: Mapping[Path, FileTimestamp],
    *,
    ais_log: AisLog | None,
    failure_messages: Sequence[str],
    input_diagnostics: Diagnostics,
) -> SurveyAnalysis:
    """Compute a survey's results without decoding any audio, and update its detection cache.

    Args:
        context: The run's constant inputs.
        measurements: The stored measurements.
        timestamps_by_path: All files of the survey, in the order of `assign_timestamps`.
        ais_log: The merged AIS log, or None.
        failure_messages: The error of each file that could not be measured.
        input_diagnostics: Warnings from the preceding stages, to store with the results.

    Returns:
        The results, which are not saved yet, and their warnings.

    Raises:
        UatrError: No file has a measurement with the current configuration hash.
    """
    selection = _select_files(
        measurements, timestamps_by_path, context.measurement_config.config_hash
    )
    require(
        bool(selection.files),
        join_sentences(
            [
                "There is no audio to survey: no file could be measured with these settings.",
                *failure_messages[:_MAX_ERRORS_IN_EXCEPTION],
            ]
        ),
    )
    summaries = _summarize_recorders(context, measurements, selection.files)
    if ais_log is None:
        ais_result = AisStageResult(summaries)
    else:
        ais_result = apply_ais(summaries, ais_log, context.settings, context.model_metadata)
    summaries = ais_result.summaries

    headers = [file.entry.predictions for file in selection.files]
    decode_diagnostics = diagnose_items(
        Category.UNREADABLE_INPUT,
        "These audio files could not be decoded completely",
        [*failure_messages, *(header.error for header in headers if header.error)],
        max_listed=_MAX_LISTED_ITEMS,
    )
    nyquist_hz = max(header.sample_rate for header in headers) / 2
    diagnostics = (
        *input_diagnostics,
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "These files were excluded as copies of other surveyed files",
            selection.duplicate_paths,
        ),
        *decode_diagnostics,
        *diagnose_damaged_files([header.decode_warning for header in headers]),
        *_diagnose_recorders(summaries),
        *_diagnose_sensitivity_range(context.sensitivity, nyquist_hz),
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "These files were excluded, because they no longer exist and were measured with "
            "other settings",
            selection.outdated_paths,
        ),
        *ais_result.diagnostics,
        *_diagnose_model(context.model_metadata, summaries),
    )
    embeddings = np.array([row for summary in summaries for row in summary.embeddings])
    results = SurveyResults(
        recorders=tuple(summary.recorder for summary in summaries),
        transits=tuple(transit for summary in summaries for transit in summary.transits),
        labels=ais_result.labels,
        warning_messages=tuple(format_diagnostics(diagnostics)),
        metadata=_create_metadata(context, summaries, selection.replacement_file_ids),
        arrays=SurveyArrays.from_recorders(
            [summary.level_series for summary in summaries], embeddings
        ),
    )
    return SurveyAnalysis(
        results, diagnostics, decode_diagnostics, ais_result.utc_offset_diagnostic
    )


def _select_files(
    measurements: MeasurementStore,
    timestamps_by_path: Mapping[Path, FileTimestamp],
    config_hash: str,
) -> _FileSelection:
    """Select the entries measured with `config_hash`, and one of each set of duplicates."""
    entries = measurements.entries
    measured_paths = [path for path in timestamps_by_path if path in entries]
    usable_paths = [
        path for path in measured_paths if entries[path].state.config_hash == config_hash
    ]
    # The last of a set of duplicates is selected: one that exists, and then the shortest name.
    ranked_paths = sorted(
        usable_paths, key=lambda path: (path.exists(), -len(path.name), -len(str(path)))
    )
    selected_by_hash = {entries[path].content_hash: entries[path] for path in ranked_paths}

    files = []
    duplicate_paths = []
    replacement_file_ids = measurements.find_replacement_ids(list(selected_by_hash.values()))
    for path in usable_paths:
        entry = entries[path]
        selected_entry = selected_by_hash[entry.content_hash]
        if selected_entry is entry:
            files.append(MeasuredFile(entry, timestamps_by_path[path]))
            continue
        replacement_file_ids[entry.file_id] = selected_entry.file_id
        if path.exists():
            duplicate_paths.append(path)
    outdated_paths = tuple(
        path for path in measured_paths if entries[path].state.config_hash != config_hash
    )
    return _FileSelection(
        tuple(files), replacement_file_ids, tuple(duplicate_paths), outdated_paths
    )


def _summarize_recorders(
    context: SurveyContext, measurements: MeasurementStore, files: Sequence[MeasuredFile]
) -> tuple[RecorderSummary, ...]:
    detection_cache = DetectionCache(context.directory.data_directory / "detections", measurements)
    summaries = []
    recorder_groups = itertools.groupby(files, lambda file: file.timestamp.recorder)
    for recorder_index, (_, group) in enumerate(recorder_groups):
        recorder_files = list(group)
        summary = summarize_recorder(
            recorder_index,
            [file.entry for file in recorder_files],
            list(detection_cache.detect_vessels(recorder_files)),
            measurements,
            context.settings,
            context.sensitivity,
        )
        summaries.append(summary)
    detection_cache.remove_unused_entries()
    return shorten_recorder_names(summaries)


def _diagnose_recorders(summaries: Sequence[RecorderSummary]) -> Diagnostics:
    """Warn about recorders without a clock, and about transits detected without hum removal."""
    names_without_clock = [
        summary.recorder.name for summary in summaries if not summary.recorder.has_clock
    ]
    names_without_background = [
        summary.recorder.name
        for summary in summaries
        if summary.transits and not summary.recordings[0].detections.blocks.has_background
    ]
    return (
        *diagnose_items(
            Category.CLOCK,
            "These file names contain no timestamp, so their transit times are offsets from "
            "the file start and cannot be matched with AIS",
            names_without_clock,
            remedy="If the names do contain a time, specify its format with --time-format.",
        ),
        *diagnose_items(
            Category.MODEL_LIMITATION,
            "These recorders have less than 30 minutes of audio, so their hum may be detected as "
            "a vessel",
            names_without_background,
        ),
    )


def _diagnose_sensitivity_range(sensitivity: Sensitivity | None, nyquist_hz: float) -> Diagnostics:
    """Warn if the measured bands extend more than an octave beyond the `sensitivity` curve."""
    if sensitivity is None or not sensitivity.response_hash:
        return ()
    min_hz = sensitivity.frequencies_hz[0]
    max_hz = sensitivity.frequencies_hz[-1]
    if min_hz <= 2 * BAND_CENTERS_HZ[0] and max_hz >= nyquist_hz / 2:
        return ()
    summary = (
        f"--sensitivity covers only {min_hz:g} to {max_hz:g} Hz. Outside that range, "
        "the sensitivity at the nearest covered frequency is used"
    )
    return (Diagnostic(Category.ASSUMPTION, summary),)


def _diagnose_model(
    model_metadata: ModelMetadata | None, summaries: Sequence[RecorderSummary]
) -> Diagnostics:
    if model_metadata is None:
        return ()
    min_sample_rates = {
        summary.recorder.name: min(file.sample_rate for file in summary.recorder.files)
        for summary in summaries
    }
    return diagnose_model_mismatch(model_metadata, min_sample_rates)


def _create_metadata(
    context: SurveyContext,
    summaries: Sequence[RecorderSummary],
    replacement_file_ids: dict[str, str],
) -> SurveyMetadata:
    model_metadata = context.model_metadata
    return SurveyMetadata(
        level_unit="dB re 1 µPa" if context.sensitivity else "dB re full scale",
        channel=context.settings.channel,
        replacement_file_ids=replacement_file_ids,
        class_names=tuple(model_metadata.class_names) if model_metadata else (),
        background_class=model_metadata.background if model_metadata else None,
        has_ais=any(transit.ais for summary in summaries for transit in summary.transits),
        formatted_settings={
            name: _format_setting(value)
            for name, value in dataclasses.asdict(context.settings).items()
        },
    )


def _format_setting(value: object) -> str:
    """Format `value` for the report. Reports are shared, so a path keeps only two components."""
    if isinstance(value, tuple):
        return format_truncated_list([_format_setting(item) for item in value], _MAX_LISTED_ITEMS)
    text = "" if value is None else str(value)
    return str(Path(*Path(text).parts[-2:])) if Path(text).is_absolute() else text
