"""The Keras callback that updates the progress bar and pauses for checkpoints and Ctrl-C."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import keras
from tqdm import tqdm

from uatr_keras.training.callbacks import UserCallbacks
from uatr_keras.training.distribution import Devices

# A long epoch is paused at this interval, so that a checkpoint can be written.
_PAUSE_INTERVAL_S = 120


class ProgressCallback(keras.callbacks.Callback):
    """Updates the progress bar, forwards batch events, and stops `fit` when a pause is due.

    Args:
        progress_bar: A bar that counts steps.
        devices: The training devices. Only a single host pauses within an epoch.
        steps_per_epoch: The number of batches in an epoch.
        user_callbacks: The receiver of the batch events, or None.

    Attributes:
        initial_step: The number of steps before the current call of `fit`. The caller sets it.
        is_interrupted: Whether Ctrl-C was pressed inside `defer_keyboard_interrupt`.
    """

    def __init__(
        self,
        progress_bar: tqdm,
        devices: Devices,
        steps_per_epoch: int,
        user_callbacks: UserCallbacks | None,
    ) -> None:
        super().__init__()
        self.user_callbacks = user_callbacks
        self.initial_step = 0
        self.is_interrupted = False
        self._progress_bar = progress_bar
        self._steps_per_epoch = steps_per_epoch
        # Several hosts would not pause at the same step.
        self._can_pause = devices.host_count == 1

    def on_train_begin(self, logs: Any = None) -> None:
        self._start_time_s = time.monotonic()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self.user_callbacks:
            self.user_callbacks.callback_list.on_train_batch_begin(self._compute_epoch_step(batch))
        elapsed_s = time.monotonic() - self._start_time_s
        if self.is_interrupted or (self._can_pause and elapsed_s > _PAUSE_INTERVAL_S):
            self.model.stop_training = True

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        completed_steps = self.initial_step + batch + 1
        self._progress_bar.update(max(completed_steps - self._progress_bar.n, 0))
        if self.user_callbacks:
            self.user_callbacks.callback_list.on_train_batch_end(
                self._compute_epoch_step(batch), logs
            )
            if self.user_callbacks.is_stop_requested:
                self.model.stop_training = True

    @contextlib.contextmanager
    def defer_keyboard_interrupt(self) -> Iterator[None]:
        """Make the first Ctrl-C set `is_interrupted`. A second one interrupts immediately."""
        if not self._can_pause or threading.current_thread() is not threading.main_thread():
            yield
            return

        def on_sigint(*_: object) -> None:
            self.is_interrupted = True
            signal.signal(signal.SIGINT, previous_handler)

        previous_handler = signal.signal(signal.SIGINT, on_sigint)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous_handler)

    def _compute_epoch_step(self, batch_index: int) -> int:
        """Convert `batch_index` within the current call of `fit` to an index within the epoch."""
        return self.initial_step % self._steps_per_epoch + batch_index
