"""Training the variants of an experiment on identical splits, and reporting the comparison."""

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uatr_keras.evaluation.additive_noise import list_noise_files
from uatr_keras.evaluation.comparison import VariantResults, summarize_variants
from uatr_keras.evaluation.conditions import validate_noise_options
from uatr_keras.experiments.run_evaluation import evaluate_run
from uatr_keras.experiments.run_executor import execute_run
from uatr_keras.experiments.sweep_planning import PlannedRun, SweepPlan, plan_runs
from uatr_keras.experiments.variants import Experiment
from uatr_keras.reports.comparison_report import write_comparison_report
from uatr_keras.settings import LABEL_PARSING_SETTINGS
from uatr_keras.storage.hashing import get_file_signature, hash_json
from uatr_keras.storage.json_io import read_json, read_versioned_json, write_json
from uatr_keras.storage.overwrite_guard import require_empty_directory
from uatr_keras.utils.diagnostics import format_diagnostics, log_diagnostics
from uatr_keras.utils.validation import require_in_range

if TYPE_CHECKING:
    from uatr_keras.training.trainer import Trainer

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SUMMARY_FILE_NAME = "comparison.json"
_MAX_REPEAT_COUNT = 1000
# The time to save, score and plot one run.
_RUN_OVERHEAD_S = 3.0
_HOURS_FORMAT_THRESHOLD_S = 90 * 60
_NOISE_HASH_LENGTH = 8


def run_experiment(
    experiment: Experiment,
    common_settings: Mapping[str, Any],
    *,
    output_directory: Path,
    repeat_count: int,
    snrs_db: Sequence[float],
    noise_directory: str | Path | None,
    tensorboard: bool,
    dry_run: bool,
) -> dict[str, Any]:
    """Train the unfinished runs of `experiment`, and write a report on all its runs.

    Args:
        experiment: The variants, and the layout of the report.
        common_settings: `preset`, `data` and the other settings of every variant.
        output_directory: An empty directory, or that of a comparison to continue.
        repeat_count: The number of seeds for each variant.
        snrs_db: Signal-to-noise ratios at which each run is also evaluated.
        noise_directory: Ambient recordings to add at those ratios, or None for white noise.
        tensorboard: Whether each run writes TensorBoard event files.
        dry_run: Whether to stop after logging the estimated duration.

    Returns:
        The summary by split method and variant, as in `comparison.json`. Empty for a dry run.

    Raises:
        UatrError: An argument or the data is invalid, or `output_directory` has other contents.
        KeyboardInterrupt: Ctrl-C was pressed. The same call continues the experiment.
    """
    require_in_range(repeat_count, "repeats", 1, _MAX_REPEAT_COUNT)
    validate_noise_options(snrs_db, noise_directory)
    summary_path = output_directory / _SUMMARY_FILE_NAME
    if summary_path.exists():
        read_versioned_json(summary_path, FORMAT_VERSION)  # Reject a newer format version.
    else:
        require_empty_directory(output_directory)
    plan = plan_runs(experiment, common_settings, output_directory, repeat_count)
    pending_runs = _select_pending_runs(plan)
    trainers = _compile_and_log_estimates(pending_runs)
    if dry_run:
        return {}
    if not summary_path.exists():
        write_json(summary_path, {"format_version": FORMAT_VERSION})
    for variant_name, planned_runs in pending_runs.items():
        # Removing the trainer frees its memory as soon as the variant has finished.
        _train_variant(variant_name, planned_runs, trainers.pop(variant_name), tensorboard)
    return _write_comparison(experiment, plan, output_directory, snrs_db, noise_directory)


def _select_pending_runs(plan: SweepPlan) -> dict[str, list[PlannedRun]]:
    """Return the unfinished runs of `plan` by variant, omitting variants that have none."""
    variant_names = next(iter(plan.values())).keys()
    pending_runs = {
        variant_name: [
            planned_run
            for runs_by_variant in plan.values()
            for planned_run in runs_by_variant[variant_name]
            if not planned_run.run.is_finished
        ]
        for variant_name in variant_names
    }
    return {variant_name: runs for variant_name, runs in pending_runs.items() if runs}


def _compile_and_log_estimates(
    pending_runs: Mapping[str, Sequence[PlannedRun]],
) -> dict[str, "Trainer"]:
    """Log the estimated duration of `pending_runs`. Return the trainers compiled to time them."""
    if not pending_runs:
        logger.info("Every run has already finished.")
        return {}
    from uatr_keras.training.pipeline import estimate_training_duration_s

    trainers = {}
    total_duration_s = 0.0
    for variant_name, planned_runs in pending_runs.items():
        run_spec = planned_runs[0].run_spec
        trainer = run_spec.create_trainer()
        training_s = estimate_training_duration_s(run_spec.create_task(trainer.devices), trainer)
        duration_s = len(planned_runs) * (training_s + _RUN_OVERHEAD_S)
        logger.info(
            "%s: %d %s pending, about %s",
            variant_name,
            len(planned_runs),
            "run" if len(planned_runs) == 1 else "runs",
            _format_duration(duration_s),
        )
        trainers[variant_name] = trainer
        total_duration_s += duration_s
    logger.info("Estimated total: %s.", _format_duration(total_duration_s))
    return trainers


def _format_duration(duration_s: float) -> str:
    if duration_s > _HOURS_FORMAT_THRESHOLD_S:
        return f"{duration_s / 3600:.1f} h"
    return f"{math.ceil(duration_s / 60)} min"


@contextlib.contextmanager
def _suppress_epoch_logs() -> Iterator[None]:
    training_logger = logging.getLogger("uatr_keras.training")
    original_level = training_logger.level
    training_logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        training_logger.setLevel(original_level)


def _train_variant(
    variant_name: str, planned_runs: Sequence[PlannedRun], trainer: "Trainer", tensorboard: bool
) -> None:
    """Execute `planned_runs` in order with one `trainer`, and log each run's score."""
    try:
        for run_number, planned_run in enumerate(planned_runs, start=1):
            run_spec = planned_run.run_spec
            with _suppress_epoch_logs():
                execute_run(
                    planned_run.run,
                    run_spec,
                    run_spec.create_task(trainer.devices),
                    trainer,
                    resume=True,
                    tensorboard=tensorboard,
                    is_comparison_run=True,
                )
            logger.info(
                "%s, run %d of %d (%s split): balanced accuracy %.1f %%",
                variant_name,
                run_number,
                len(planned_runs),
                run_spec.partition.name,
                100 * planned_run.run.metrics["balanced_accuracy"],
            )
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Progress is saved. Repeat the command to continue.") from None


def _write_comparison(
    experiment: Experiment,
    plan: SweepPlan,
    output_directory: Path,
    snrs_db: Sequence[float],
    noise_directory: str | Path | None,
) -> dict[str, Any]:
    """Write and log the report on the finished runs of `plan`. Return the summary."""
    summary = {}
    pooled_metrics = {}
    diagnostics = list(experiment.diagnostics)
    for split_method, runs_by_variant in plan.items():
        results_by_variant = {
            variant_name: _collect_variant_results(planned_runs, snrs_db, noise_directory)
            for variant_name, planned_runs in runs_by_variant.items()
        }
        summary[split_method] = summarize_variants(results_by_variant)
        pooled_metrics[split_method] = {
            variant_name: results.compute_pooled_metrics()
            for variant_name, results in results_by_variant.items()
        }
        for planned_runs in runs_by_variant.values():
            diagnostics.extend(planned_runs[0].run_spec.diagnostics)
    tables_text = write_comparison_report(
        output_directory,
        experiment.title,
        summary,
        pooled_metrics,
        experiment.panels,
        experiment.published_results,
        format_diagnostics(diagnostics),
    )
    write_json(
        output_directory / _SUMMARY_FILE_NAME,
        {"format_version": FORMAT_VERSION, "results": summary},
    )
    log_diagnostics(logger, diagnostics)
    logger.info("\n%s\n\nWrote the report to %s", tables_text, output_directory / "report.html")
    return summary


def _collect_variant_results(
    planned_runs: Sequence[PlannedRun], snrs_db: Sequence[float], noise_directory: str | Path | None
) -> VariantResults:
    """Return the results of `planned_runs`, with their metrics at `snrs_db` if there are any."""
    run_directories = [planned_run.run.folder for planned_run in planned_runs]
    if not snrs_db:
        return VariantResults(run_directories, [])
    noise_signatures = None
    if noise_directory:
        noise_paths = list_noise_files(Path(noise_directory))
        noise_signatures = [get_file_signature(path) for path in noise_paths]
    noise_hash = hash_json([snrs_db, noise_signatures])[:_NOISE_HASH_LENGTH]
    noise_metrics = []
    for planned_run in planned_runs:
        cache_path = planned_run.run.folder / f"noise-{noise_hash}.json"
        if not cache_path.exists():
            write_json(cache_path, _evaluate_with_noise(planned_run, snrs_db, noise_directory))
        noise_metrics.append(read_json(cache_path))
    return VariantResults(run_directories, noise_metrics)


def _evaluate_with_noise(
    planned_run: PlannedRun, snrs_db: Sequence[float], noise_directory: str | Path | None
) -> dict[str, Any]:
    """Return the `noise` entry of the metrics of `planned_run`, whose data may have moved."""
    source = planned_run.run_spec.settings.source
    planned_run.run.update_data_path(source)
    label_settings = {name: getattr(source, name) for name in LABEL_PARSING_SETTINGS}
    metrics = evaluate_run(
        planned_run.run.folder, snr=snrs_db, noise=noise_directory, **label_settings
    )
    return metrics["noise"]
