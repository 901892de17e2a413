"""Starting or resuming a run, and training it into its directory."""

import contextlib
import logging
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from uatr_keras.artifacts.run_directory import Run, resolve_model_path
from uatr_keras.datasets.splitting.partition import SPLIT_NAMES
from uatr_keras.experiments.run_outputs import write_run_metadata, write_run_results
from uatr_keras.experiments.run_resumption import (
    find_run_mismatch,
    require_resumable,
    restore_run_spec,
)
from uatr_keras.experiments.run_spec import RunSpec, extract_runtime_settings
from uatr_keras.inference.model_loader import cache_model_executable
from uatr_keras.settings import BASELINE_MODEL
from uatr_keras.storage.atomic import write_atomically
from uatr_keras.storage.hashing import hash_file
from uatr_keras.utils.diagnostics import log_diagnostics
from uatr_keras.utils.validation import require

if TYPE_CHECKING:
    from uatr_keras.training.task import TrainingTask
    from uatr_keras.training.trainer import Trainer

logger = logging.getLogger(__name__)

_DEFAULT_PRESET = "fast"


def train_run(
    run: Run,
    preset: str | None,
    settings: Mapping[str, Any],
    *,
    resume: bool,
    callbacks: Sequence[Any],
    tensorboard: bool,
) -> None:
    """Run the workflow of `uatr_keras.train`: specify the run, log a summary, and execute it.

    Args:
        run: The run directory.
        preset: The preset's name, or None to use the stored preset of a resumed run and the default
            preset for a new run.
        settings: Overrides of the preset and runtime settings, by name.
        resume: Whether to continue `run` if it has started. A finished run is left unchanged.
        callbacks: Keras callbacks for the main training.
        tensorboard: Whether to write TensorBoard event files.

    Raises:
        UatrError: An argument or the data is invalid, or `run` is in use and cannot be resumed.
        KeyboardInterrupt: Ctrl-C was pressed. The message contains the command that resumes.
    """
    runtime_settings, overrides = extract_runtime_settings(settings)
    if resume and run.is_started:
        require_resumable(run, preset, overrides, runtime_settings)
        if run.is_finished:
            logger.info("%s has already finished.", run.folder)
            return
        run_spec = restore_run_spec(run, overrides, runtime_settings)
    else:
        if runtime_settings.host_index == 0:
            run.require_unused()
            if resume:
                logger.warning("--resume found no run in %s, so a new run is started.", run.folder)
        run_spec = RunSpec.from_preset(preset or _DEFAULT_PRESET, overrides, runtime_settings)
    if callbacks:
        _require_callback_support(run_spec, callbacks)
    trainer = run_spec.create_trainer()
    task = run_spec.create_task(trainer.devices)
    log_diagnostics(logger, (*run_spec.diagnostics, *task.diagnostics))
    logger.info(
        "Segments: %s. Training with %s.",
        _format_split_sizes(run_spec),
        trainer.describe_execution(),
    )
    execute_run(
        run, run_spec, task, trainer, resume=resume, callbacks=callbacks, tensorboard=tensorboard
    )


def execute_run(
    run: Run,
    run_spec: RunSpec,
    task: "TrainingTask",
    trainer: "Trainer",
    *,
    resume: bool,
    callbacks: Sequence[Any] = (),
    tensorboard: bool = False,
    is_comparison_run: bool = False,
) -> None:
    """Train `task`, and write the run directory while holding its lock. Only host 0 writes.

    Args:
        run: The run directory.
        run_spec: The run's specification.
        task: The result of `run_spec.create_task`.
        trainer: The result of `create_trainer`, for `run_spec` or for another split of it.
        resume: Whether to continue `run` if it has started.
        callbacks: Keras callbacks for the main training.
        tensorboard: Whether to write TensorBoard event files. They are always written if `run`
            already contains event files.
        is_comparison_run: Whether to measure the latency, and to skip caching the executable
            for `predict`, because a comparison's models are rarely used again.

    Raises:
        UatrError: `run` is locked, is in use, or was started with a different specification.
        KeyboardInterrupt: Ctrl-C was pressed. The message contains the command that resumes.
    """
    from uatr_keras.training.pipeline import train_classifier

    if trainer.devices.host_index > 0:
        train_classifier(task, trainer, run.checkpoint_path, callbacks=callbacks)
        return
    with run.hold_lock():
        _prepare_run_directory(run, run_spec, trainer, resume)
        try:
            with _open_tensorboard_writer(run, tensorboard) as write_history:
                result = train_classifier(
                    task,
                    trainer,
                    run.checkpoint_path,
                    callbacks=callbacks,
                    on_history=write_history,
                    on_fitted=run.save_model,
                )
            latency_metrics = {}
            if is_comparison_run:
                latency_metrics = trainer.scorer.measure_latency(result.trained_network.weights)
            write_run_results(run, run_spec, task, result, latency_metrics)
            if not is_comparison_run:
                cache_model_executable(hash_file(resolve_model_path(run.folder)), result.model)
        except KeyboardInterrupt:
            command = _format_resume_command(run, run_spec)
            raise KeyboardInterrupt(f"Progress is saved. Continue with: {command}") from None


def _require_callback_support(run_spec: RunSpec, callbacks: Sequence[Any]) -> None:
    from uatr_keras.training.callbacks import validate_callbacks

    require(
        not run_spec.settings.architecture.is_baseline,
        f'callbacks cannot be used with model="{BASELINE_MODEL}", which is not trained in epochs.',
    )
    has_validation_split = "validation" in run_spec.partition.split_names
    validate_callbacks(callbacks, run_spec.settings.recipe, has_validation_split)


def _prepare_run_directory(run: Run, run_spec: RunSpec, trainer: "Trainer", resume: bool) -> None:
    """Verify a resumed `run` or start a new one, and save a newly built custom network."""
    if resume and run.is_started:
        mismatch = find_run_mismatch(run, run_spec)
        require(not mismatch, f"{run.folder} was started with {mismatch}. Choose another --out.")
        run.update_data_path(run_spec.settings.source)
    else:
        run.require_unused()
        write_run_metadata(run, run_spec, trainer)
    custom_network = run_spec.network_factory.body
    if run_spec.network_function is not None and custom_network is not None:
        with write_atomically(run.custom_network_path) as temporary_path:
            custom_network.save(temporary_path)


def _open_tensorboard_writer(run: Run, is_requested: bool) -> contextlib.AbstractContextManager:
    """Return a context that yields a history writer, or None if `run` has no TensorBoard logs."""
    from uatr_keras.training.tensorboard import open_history_writer

    log_directory = run.folder / "tensorboard"
    if is_requested or log_directory.is_dir():
        return open_history_writer(log_directory)
    return contextlib.nullcontext()


def _format_split_sizes(run_spec: RunSpec) -> str:
    """Format the segment count of each non-empty split, as in "54 train, 18 test"."""
    segment_counts = {
        name: len(run_spec.partition.get_segment_indices(name)) for name in SPLIT_NAMES
    }
    return ", ".join(
        f"{segment_count} {split_name}"
        for split_name, segment_count in segment_counts.items()
        if segment_count
    )


def _format_resume_command(run: Run, run_spec: RunSpec) -> str:
    from uatr_keras.models.custom_objects import list_custom_modules

    command = f"uatr train --resume --out {shlex.quote(str(run.folder))}"
    custom_network = run_spec.network_factory.body
    if custom_network is not None:
        for module_name in list_custom_modules(custom_network):
            command += f" --custom-layers {module_name}"
    return command
