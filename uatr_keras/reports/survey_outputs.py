"""Generation of all tables and the report of a survey."""

from uatr_keras.storage.overwrite_guard import back_up_if_modified
from uatr_keras.surveys.review_merge import ReviewedResults
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.surveys.writers.csv_tables import (
    write_level_table,
    write_presence_table,
    write_transit_table,
)
from uatr_keras.surveys.writers.manifest import write_manifest
from uatr_keras.surveys.writers.raven_table import write_raven_table
from uatr_keras.utils.diagnostics import Diagnostics


def write_survey_outputs(
    directory: SurveyDirectory, *, include_levels: bool
) -> tuple[ReviewedResults, Diagnostics]:
    """Write the tables and the report from the saved results and the current review log.

    Args:
        directory: A survey directory with saved results.
        include_levels: Whether to write `levels.csv`, which review decisions do not affect.

    Returns:
        The reviewed results, and warnings on unmatched decisions and on missing labeled files.

    Raises:
        UatrError: If `directory` has no results, or its review log is invalid.
    """
    # Imported here because it loads matplotlib, which would delay the review server's start.
    from uatr_keras.reports.survey_report import write_survey_report

    with directory.get_write_lock("tables"):
        results = directory.load_results()
        reviewed_results, manifest_diagnostics = write_manifest(directory, results)
        recorders = results.recorders
        transits = reviewed_results.vessel_transits
        write_transit_table(directory.path / "transits.csv", recorders, transits)
        raven_path = directory.path / "transits.selections.txt"
        write_raven_table(raven_path, recorders, transits, results.metadata.channel)
        write_presence_table(directory.path / "presence.csv", recorders, transits)
        if include_levels:
            write_level_table(directory.path / "levels.csv", results)
        with back_up_if_modified(directory.report_path) as report_path:
            write_survey_report(report_path, results, reviewed_results)
    return reviewed_results, (*reviewed_results.diagnostics, *manifest_diagnostics)
