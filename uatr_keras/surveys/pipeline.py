"""The stages of `survey`, from scanning the audio sources to writing the outputs.

scan -> measurement -> MeasurementStore -> detection -> aggregation -> AIS -> SurveyResults
"""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from uatr_keras.acoustics.sensitivity import Sensitivity
from uatr_keras.audio.timestamps import assign_timestamps, diagnose_missing_timestamps
from uatr_keras.surveys.analysis import SurveyContext
from uatr_keras.surveys.measurement import create_measurement_config
from uatr_keras.surveys.presence import compute_total_recorded_s
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.surveys.surveyor import OutputWriter, Surveyor, SurveyOutcome, scan_audio_sources
from uatr_keras.surveys.transits import AIS_NO_VESSEL
from uatr_keras.surveys.watcher import watch_sources
from uatr_keras.utils.diagnostics import join_sentences, log_diagnostics
from uatr_keras.utils.validation import require

logger = logging.getLogger(__name__)


def run_survey(
    directory: SurveyDirectory,
    sources: Sequence[Path],
    settings: SurveySettings,
    *,
    is_new: bool,
    follow: bool,
    prune: bool,
    write_outputs: OutputWriter,
) -> SurveyOutcome:
    """Create or update the survey in `directory`, and log its warnings and a summary.

    Args:
        directory: The output directory.
        sources: The audio files and directories of this run and of all previous runs.
        settings: The stored settings, with this run's overrides.
        is_new: Whether `directory` has no stored sources yet.
        follow: Keep updating the survey until interrupted. The function then never returns.
        prune: Drop the stored data of audio files and AIS logs that no longer exist.
        write_outputs: Writes the tables and the report after the results have been saved.

    Returns:
        The saved results, the reviewed transits, the warnings and the decoding errors.

    Raises:
        UatrError: No audio file can be decoded, an input is invalid, another process holds the run
            lock, or a recorder's transit times match AIS only with another `--utc-offset`.
    """
    if prune:
        existing_logs = tuple(path for path in settings.ais if path.exists())
        settings = dataclasses.replace(settings, ais=existing_logs)
    audio_paths, scan_diagnostics = scan_audio_sources(sources)
    require(
        bool(audio_paths) or follow or not is_new,
        join_sentences([f"There are no audio files in {sources[0]}.", *scan_diagnostics]),
    )
    timestamp_diagnostics = diagnose_missing_timestamps(
        assign_timestamps(audio_paths, settings.time_format), settings.time_format
    )
    sensitivity = Sensitivity.from_setting(settings.sensitivity) if settings.sensitivity else None
    measurement_config = create_measurement_config(settings, sensitivity)
    context = SurveyContext(directory, settings, sensitivity, measurement_config)

    with directory.acquire_run_lock():
        surveyor = Surveyor(context, write_outputs)
        if is_new:
            # `survey.json` must be written first, or an interrupted run could not be resumed.
            directory.save_config(sources, dataclasses.replace(settings, ais=()), None)
        if prune:
            surveyor.prune_missing_inputs(audio_paths)
        # This raises for an invalid AIS log before the log is added to the stored settings.
        surveyor.ais_cache.update_entries()
        directory.save_config(sources, settings, sensitivity.response_hash if sensitivity else None)
        if follow:
            watch_sources(surveyor, sources)
        measured_count = surveyor.measure_changed_files(audio_paths)
        logger.info("Read %s.", _format_count(measured_count, "new or changed file"))
        outcome = surveyor.publish_results((*scan_diagnostics, *timestamp_diagnostics))

    _log_warnings(outcome)
    outcome.require_correct_utc_offset()
    _log_summary(outcome, directory)
    return outcome


def _log_warnings(outcome: SurveyOutcome) -> None:
    """Log the diagnostics of `outcome`, except those that are reported as errors."""
    analysis = outcome.analysis
    error_diagnostics = (*analysis.decode_diagnostics, analysis.utc_offset_diagnostic)
    log_diagnostics(
        logger,
        (diagnostic for diagnostic in outcome.diagnostics if diagnostic not in error_diagnostics),
    )


def _log_summary(outcome: SurveyOutcome, directory: SurveyDirectory) -> None:
    results = outcome.analysis.results
    for recorder in results.aligned_recorders:
        logger.info("%s: %s", recorder.name, recorder.clock_message)
    recorded_h = compute_total_recorded_s(results.recorders) / 3600
    summary = f"{_format_count(len(outcome.transits), 'transit')} in {recorded_h:.1f} h of audio"
    if results.metadata.has_ais:
        unmatched_count = sum(transit.ais == AIS_NO_VESSEL for transit in outcome.transits)
        summary += f", {unmatched_count} with no AIS vessel nearby"
    logger.info("%s. Wrote the report to %s", summary, directory.report_path)
    if directory.manifest_path.exists():
        logger.info("To train on the survey's labels: uatr train --data %s", directory.path)


def _format_count(item_count: int, noun: str) -> str:
    return f"1 {noun}" if item_count == 1 else f"{item_count} {noun}s"
