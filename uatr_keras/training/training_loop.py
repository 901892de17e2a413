"""The epoch loop: validation, model selection, callbacks, checkpoints and interruption."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from uatr_keras.errors import UatrError
from uatr_keras.training.callbacks import UserCallbacks
from uatr_keras.training.checkpoints import Progress
from uatr_keras.training.history import EpochMetrics, History, compute_epoch_metrics
from uatr_keras.training.input_pipeline import BatchSampler
from uatr_keras.training.progress_callback import ProgressCallback
from uatr_keras.training.trainer import Trainer
from uatr_keras.training.variables import Weights, assign_variables, get_variable_values

logger = logging.getLogger(__name__)

# Checkpoints are skipped as needed to keep them below this fraction of the training time.
_MAX_CHECKPOINT_TIME_FRACTION = 0.02


@dataclass(frozen=True, kw_only=True)
class LoopOptions:
    """The optional behavior of `train_network`. The defaults train silently to the last epoch.

    Attributes:
        progress_title: The title of the progress bar, or None for no bar.
        scored_indices: The segments to score after each epoch, by split name. Only `validation`
            influences which epoch is selected.
        checkpoint_path: The checkpoint to resume from and to write. If set, each epoch is logged.
        user_callbacks: The user's Keras callbacks.
        on_history: Called with the history at the start and after each epoch.
        stop_after_epochs: The number of epochs to run, if fewer than `epoch_count`.
    """

    progress_title: str | None = None
    scored_indices: Mapping[str, np.ndarray] = field(default_factory=dict)
    checkpoint_path: Path | None = None
    user_callbacks: UserCallbacks | None = None
    on_history: Callable[[History], None] | None = None
    stop_after_epochs: int | None = None


@dataclass(frozen=True)
class TrainedNetwork:
    """The result of one training.

    Attributes:
        weights: The selected weights, with recomputed batch statistics.
        history: The metrics of each epoch.
        selected_epoch: The 1-based epoch of `weights`, or 0 if a callback set other weights.
    """

    weights: Weights
    history: History
    selected_epoch: int


def train_network(
    trainer: Trainer,
    initial_weights: Weights,
    sampler: BatchSampler,
    epoch_count: int,
    options: LoopOptions,
) -> TrainedNetwork:
    """Train from `initial_weights`, or from `options.checkpoint_path` if that file exists.

    Args:
        trainer: The compiled architecture. Its variables are overwritten.
        initial_weights: The network's weights before the first step.
        sampler: The source of the batches.
        epoch_count: The length of the learning rate schedule.
        options: Validation, checkpoints, callbacks and progress output.

    Returns:
        The selected weights and the history.

    Raises:
        UatrError: The loss or a weight became non-finite, or a checkpoint could not be written.
        KeyboardInterrupt: Ctrl-C was pressed. The checkpoint has been written.
    """
    trainer.reset_state(initial_weights, sampler, epoch_count)
    progress = Progress()
    if options.checkpoint_path and options.checkpoint_path.exists():
        checkpoint = Progress.load(options.checkpoint_path)
        trainer.restore_checkpoint_values(checkpoint.variable_values)
        progress = dataclasses.replace(checkpoint, variable_values=())
        del checkpoint  # A checkpoint uses three times the memory of the weights.
    loop = _EpochLoop(trainer, initial_weights, sampler, epoch_count, options)
    progress = loop.run_epochs(progress)
    weights = progress.best_weights or trainer.get_weights()
    _require_finite(weights, progress.step)
    return TrainedNetwork(
        weights=trainer.recompute_batch_statistics(weights, sampler),
        history=progress.history,
        selected_epoch=progress.best_epoch if progress.best_weights else len(progress.history),
    )


class _EpochLoop:
    """One call of `train_network`. Each stage takes a `Progress` and returns the next one."""

    def __init__(
        self,
        trainer: Trainer,
        initial_weights: Weights,
        sampler: BatchSampler,
        epoch_count: int,
        options: LoopOptions,
    ) -> None:
        self._trainer = trainer
        self._sampler = sampler
        self._epoch_count = epoch_count
        self._options = options
        self._user_callbacks = options.user_callbacks
        self._final_step = sampler.steps_per_epoch * (options.stop_after_epochs or epoch_count)
        self._next_checkpoint_time_s = 0.0
        self._snapshot_step = 0
        self._snapshot_weights = initial_weights
        if self._user_callbacks:
            assign_variables(self._user_callbacks.network.variables, initial_weights)

    def run_epochs(self, progress: Progress) -> Progress:
        """Train from `progress` until the final step, or until a callback requests a stop."""
        steps_per_epoch = self._sampler.steps_per_epoch
        devices = self._trainer.devices
        is_silent = self._options.progress_title is None or devices.host_index > 0
        progress_bar = tqdm(
            desc=self._options.progress_title,
            initial=progress.step,
            total=self._final_step,
            unit="step",
            disable=True if is_silent else None,
            leave=False,
        )
        progress_callback = ProgressCallback(
            progress_bar, devices, steps_per_epoch, self._user_callbacks
        )
        self._report_history(progress.history)
        if progress.step >= self._final_step:
            progress = dataclasses.replace(progress, is_finished=True)
        if self._user_callbacks and not progress.is_finished:
            self._user_callbacks.begin_training(
                self._trainer.model.optimizer,
                self._update_snapshot,
                self._epoch_count,
                steps_per_epoch,
            )
            self._user_callbacks.callback_list.on_epoch_begin(progress.step // steps_per_epoch)
        with progress_bar, progress_callback.defer_keyboard_interrupt():
            while not progress.is_finished:
                progress = self._train_until_pause(progress, progress_callback)
                is_stop_requested = self._user_callbacks and self._user_callbacks.is_stop_requested
                if progress.step % steps_per_epoch == 0 or is_stop_requested:
                    progress = self._finish_epoch(progress)
                    if self._user_callbacks:
                        progress = self._notify_callbacks(progress, self._user_callbacks)
                is_checkpoint_due = time.monotonic() > self._next_checkpoint_time_s
                if is_checkpoint_due or progress.is_finished or progress_callback.is_interrupted:
                    self._save_checkpoint(progress)
                if progress_callback.is_interrupted:
                    raise KeyboardInterrupt
        return progress

    def _train_until_pause(
        self, progress: Progress, progress_callback: ProgressCallback
    ) -> Progress:
        """Train to the end of the epoch or to a pause, and accumulate the metrics."""
        metric_means = self._trainer.train_until_pause(
            self._sampler, progress.step, progress_callback
        )
        _require_finite([metric_means["loss"]], progress.step)
        step = self._trainer.get_step()
        metric_sums = dict(progress.metric_sums)
        for name, mean in metric_means.items():
            metric_sums[name] = metric_sums.get(name, 0) + mean * (step - progress.step)
        return dataclasses.replace(progress, step=step, metric_sums=metric_sums)

    def _finish_epoch(self, progress: Progress) -> Progress:
        """Score the epoch, append it to the history, and keep its weights if they are the best."""
        step_count = progress.step - len(progress.history) * self._sampler.steps_per_epoch
        epoch = len(progress.history) + 1
        training_metrics = {
            name: total / step_count for name, total in progress.metric_sums.items()
        }
        metrics = {**training_metrics, **self._score_splits()}
        progress = dataclasses.replace(
            progress,
            history=(*progress.history, {"epoch": epoch, **metrics}),
            metric_sums={},
            is_finished=progress.step >= self._final_step,
        )
        if self._is_latest_epoch_best(progress.history):
            progress = dataclasses.replace(
                progress, best_epoch=epoch, best_weights=self._trainer.get_weights()
            )
        self._report_history(progress.history)
        if self._options.checkpoint_path:
            metrics_text = ", ".join(
                f"{name.replace('_', ' ')} {value:.3f}" for name, value in metrics.items()
            )
            logger.info("Epoch %d of %d: %s", epoch, self._epoch_count, metrics_text)
        return progress

    def _score_splits(self) -> EpochMetrics:
        """Return the metrics of each split in `scored_indices`, prefixed with the split's name."""
        metrics = {}
        for split_name, segment_indices in self._options.scored_indices.items():
            self._update_snapshot()
            logits = self._trainer.epoch_scorer.compute_logits(
                self._snapshot_weights, self._sampler.features, segment_indices
            )
            labels = self._sampler.targets[segment_indices].sum(axis=2).argmax(axis=1)
            for name, value in compute_epoch_metrics(logits, labels).items():
                metrics[f"{split_name}_{name}"] = value
        return metrics

    def _is_latest_epoch_best(self, history: History) -> bool:
        has_validation_split = "validation" in self._options.scored_indices
        if not has_validation_split or self._trainer.training_settings.keep != "best":
            return False
        scores = [epoch_metrics["validation_balanced_accuracy"] for epoch_metrics in history]
        return scores[-1] >= max(scores)

    def _notify_callbacks(self, progress: Progress, user_callbacks: UserCallbacks) -> Progress:
        """Send the end of an epoch to `user_callbacks`, and apply their weights or stop request."""
        self._update_snapshot()
        has_new_weights = user_callbacks.end_epoch(progress.history[-1])
        if has_new_weights:
            self._trainer.copy_weights_from(user_callbacks.network)
        if not progress.is_finished and not user_callbacks.is_stop_requested:
            user_callbacks.callback_list.on_epoch_begin(len(progress.history))
            return progress
        progress = dataclasses.replace(progress, is_finished=True)
        restored_epoch = user_callbacks.end_training()
        if restored_epoch is None:
            return progress
        restored_weights = get_variable_values(user_callbacks.network.variables)
        return dataclasses.replace(
            progress, best_epoch=restored_epoch, best_weights=restored_weights
        )

    def _update_snapshot(self) -> None:
        """Copy the current weights for scoring and for the callbacks, at most once per step."""
        step = self._trainer.get_step()
        if step == self._snapshot_step:
            return
        self._snapshot_step = step
        self._snapshot_weights = self._trainer.recompute_batch_statistics(
            self._trainer.get_weights(), self._sampler
        )
        if self._user_callbacks:
            assign_variables(self._user_callbacks.network.variables, self._snapshot_weights)

    def _save_checkpoint(self, progress: Progress) -> None:
        """Write the checkpoint on host 0, and schedule the next one from the write duration."""
        checkpoint_path = self._options.checkpoint_path
        if checkpoint_path is None or self._trainer.devices.host_index > 0:
            return
        start_time_s = time.monotonic()
        variable_values = self._trainer.get_checkpoint_values()
        _require_finite(variable_values, progress.step)
        dataclasses.replace(progress, variable_values=variable_values).save(checkpoint_path)
        duration_s = time.monotonic() - start_time_s
        self._next_checkpoint_time_s = start_time_s + duration_s / _MAX_CHECKPOINT_TIME_FRACTION

    def _report_history(self, history: History) -> None:
        if self._options.on_history:
            self._options.on_history(history)


def _require_finite(values: Iterable[np.ndarray | float], step: int) -> None:
    """Raise a `UatrError` that names `step` if any of `values` is NaN or infinite."""
    if not all(np.isfinite(value).all() for value in values):
        raise UatrError(
            f"The loss became NaN or infinite after step {step}. The last valid checkpoint, if "
            "any, is intact. Start a new run with a lower --learning-rate."
        )
