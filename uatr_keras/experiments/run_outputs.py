"""Writing the files of a run directory. docs/formats.md describes them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from uatr_keras.artifacts.run_directory import (
    FORMAT_VERSION,
    SPLIT_COLUMNS,
    Run,
    get_library_versions,
)
from uatr_keras.datasets.statistics import summarize_contents
from uatr_keras.evaluation.metrics import compute_metrics, compute_summary_metrics
from uatr_keras.evaluation.predictions import SegmentPredictions
from uatr_keras.experiments.evaluation_outputs import write_evaluation_outputs
from uatr_keras.experiments.run_inputs import list_parent_sources
from uatr_keras.experiments.run_spec import RunSpec
from uatr_keras.storage.csv_io import write_csv
from uatr_keras.storage.json_io import write_json
from uatr_keras.utils.diagnostics import format_diagnostics

if TYPE_CHECKING:
    from uatr_keras.training.pipeline import TrainingResult
    from uatr_keras.training.task import TrainingTask
    from uatr_keras.training.trainer import Trainer


def write_run_metadata(run: Run, run_spec: RunSpec, trainer: "Trainer") -> None:
    """Write `run.json` from `run_spec` and `trainer`, which marks `run` as started."""
    import keras

    backend = keras.backend.backend()
    parent_sources = list_parent_sources(run_spec.settings.recipe)
    run_metadata = {
        "format_version": FORMAT_VERSION,
        "preset": run_spec.preset,
        "settings": run_spec.settings.to_flat_dict(),
        "backend": backend,
        "precision": trainer.devices.precision,
        "precision_setting": run_spec.runtime_settings.precision,
        "path": trainer.describe_execution(),
        "versions": get_library_versions(backend),
        "data": {
            "dataset": run_spec.segments.clip_table.dataset,
            **run_spec.fingerprints,
            "earlier": [vars(source) for source in parent_sources],
            "contents": summarize_contents(run_spec.segments, run_spec.partition.split_names),
        },
    }
    write_json(run.folder / "run.json", run_metadata)


def write_run_results(
    run: Run,
    run_spec: RunSpec,
    task: "TrainingTask",
    result: "TrainingResult",
    latency_metrics: Mapping[str, float],
) -> None:
    """Write the model, `split.csv` and the evaluation, which marks `run` as finished.

    Args:
        run: The destination.
        run_spec: The run's specification.
        task: The inputs that `result` was trained from.
        result: The calibrated model and its test predictions.
        latency_metrics: Additional entries of `metrics.json`, possibly none.
    """
    run.save_model(result.model)
    _write_split_table(run, run_spec)
    metrics = {**_describe_training(run_spec, task, result), **latency_metrics}
    predictions = None
    if len(task.test_indices):
        predictions = SegmentPredictions.from_segments(
            task.segments,
            task.test_indices,
            list(task.class_names),
            task.vessel_groups,
            result.test_probabilities,
        )
        component_metrics = {
            name: compute_summary_metrics(task.labels[task.test_indices], predicted_labels)
            for name, predicted_labels in result.test_labels_by_component.items()
        }
        metrics = {**compute_metrics(predictions), **component_metrics, **metrics}
    write_evaluation_outputs(run.folder, metrics, predictions, result.trained_network.history)


def _write_split_table(run: Run, run_spec: RunSpec) -> None:
    """Write `split.csv`, with one row per segment."""
    segments = run_spec.segments
    segment_columns = {"start_s": segments.start_s, "split": run_spec.partition.split_names}
    columns = [
        segment_columns[name] if name in segment_columns else segments.get_column(name)
        for name in SPLIT_COLUMNS
    ]
    write_csv(run.folder / "split.csv", [SPLIT_COLUMNS, *zip(*columns, strict=True)])


def _describe_training(
    run_spec: RunSpec, task: "TrainingTask", result: "TrainingResult"
) -> dict[str, Any]:
    """Return the entries of `metrics.json` that exist even without a test split."""
    partition = run_spec.partition
    entries: dict[str, Any] = {
        "split": partition.name,
        "leaks": run_spec.leaks,
        "shared_vessels": partition.shared_vessel_count,
        "shared_recordings": partition.shared_recording_count,
        "simulated": run_spec.is_simulated,
        "test_fingerprint": task.segments.hash_segments(task.test_indices),
        "labels_from": task.segments.clip_table.label_source,
        "notes": format_diagnostics((*run_spec.diagnostics, *task.diagnostics)),
    }
    if result.parent_comparison:
        entries["before_and_after"] = list(result.parent_comparison)
    entries["parameters"] = result.model.count_params()
    entries["kept_epoch"] = result.trained_network.selected_epoch
    entries["history"] = list(result.trained_network.history)
    return entries
