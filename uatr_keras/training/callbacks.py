"""Validating the user's Keras callbacks, and sending them the events of a training."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import keras

from uatr_keras.layers import ShipClassifier
from uatr_keras.settings import TrainingSettings
from uatr_keras.training.history import EpochMetrics
from uatr_keras.utils.validation import require

_LEARNING_RATE_CALLBACKS = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
)


def validate_callbacks(
    callbacks: Sequence[Any], training_settings: TrainingSettings, has_validation_split: bool
) -> None:
    """Check that each of `callbacks` can work in this training.

    Args:
        callbacks: The `callbacks` argument of `train`.
        training_settings: The settings whose `schedule` a callback must not conflict with.
        has_validation_split: Whether the epoch logs will contain `val_` metrics.

    Raises:
        UatrError: An element is not a Keras callback, sets the learning rate although `schedule` is
            not "constant", or monitors a validation metric that will not exist.
    """
    for callback in callbacks:
        require(
            isinstance(callback, keras.callbacks.Callback),
            f"callbacks must be instances of keras.callbacks.Callback, got {callback!r}.",
        )
        callback_name = type(callback).__name__
        require(
            training_settings.schedule == "constant"
            or not isinstance(callback, _LEARNING_RATE_CALLBACKS),
            f"{callback_name} sets the learning rate, which conflicts with "
            f'schedule="{training_settings.schedule}". Pass schedule="constant".',
        )
        metric_name = str(getattr(callback, "monitor", ""))
        needs_validation_split = metric_name.startswith("val_") and getattr(
            callback, "save_best_only", True
        )
        require(
            has_validation_split or not needs_validation_split,
            f"{callback_name} monitors {metric_name}, but there is no validation split, which "
            'requires ten training vessels in every class. Use monitor="loss".',
        )


class UserCallbacks:
    """Sends the user's callbacks the events of repeated `fit` calls as a single training.

    The callbacks never receive metrics of the test split.

    Attributes:
        model: The callbacks' `self.model`. A callback may save the model, stop the training or set
            the weights.
        network: The network inside `model`.
        callback_list: The callbacks, for events that need no conversion.
    """

    def __init__(self, callbacks: Sequence[Any], model: ShipClassifier) -> None:
        self.model = model
        self.network = model.get_layer("network")
        self.callback_list = keras.callbacks.CallbackList(list(callbacks), model=model)
        self._latest_logs: dict[str, float] = {}
        self._epoch_by_weights_hash: dict[bytes, int] = {}

    @property
    def is_stop_requested(self) -> bool:
        """Whether a callback has set `model.stop_training`."""
        return bool(self.model.stop_training)

    def begin_training(
        self,
        optimizer: keras.optimizers.Optimizer,
        update_weights: Callable[[], None],
        epoch_count: int,
        steps_per_epoch: int,
    ) -> None:
        """Send `on_train_begin`.

        Args:
            optimizer: The optimizer that callbacks access as `model.optimizer`.
            update_weights: Copies the current weights into `network`. Keras calls it whenever a
                callback accesses `self.model`.
            epoch_count: The callbacks' `params["epochs"]`.
            steps_per_epoch: The callbacks' `params["steps"]`.
        """
        # `model.predict` depends on the original method.
        original_state_sync = getattr(self.model, "state_sync", lambda: None)

        def sync_state() -> None:
            original_state_sync()
            update_weights()

        self.model.optimizer = optimizer
        self.model.state_sync = sync_state
        self.model.stop_training = False
        self.callback_list.set_params(
            {"epochs": epoch_count, "steps": steps_per_epoch, "verbose": 0}
        )
        self.callback_list.on_train_begin()

    def end_epoch(self, epoch_metrics: EpochMetrics) -> bool:
        """Send `on_epoch_end` with `epoch_metrics`. Return whether the weights were changed."""
        epoch = int(epoch_metrics["epoch"])
        original_hash = self._hash_weights()
        self._epoch_by_weights_hash[original_hash] = epoch
        self._latest_logs = {
            name.replace("validation_", "val_"): value
            for name, value in epoch_metrics.items()
            if name != "epoch" and not name.startswith("test_")
        }
        self.callback_list.on_epoch_end(epoch - 1, self._latest_logs)
        return self._hash_weights() != original_hash

    def end_training(self) -> int | None:
        """Send `on_train_end`.

        Returns:
            None if no callback changed the weights. Otherwise the epoch, counted from 1, whose
            weights it restored, or 0 if they match no epoch.
        """
        original_hash = self._hash_weights()
        self.callback_list.on_train_end(self._latest_logs)
        final_hash = self._hash_weights()
        if final_hash == original_hash:
            return None
        return self._epoch_by_weights_hash.get(final_hash, 0)

    def _hash_weights(self) -> bytes:
        weight_bytes = b"".join(weight.tobytes() for weight in self.model.get_weights())
        return hashlib.sha256(weight_bytes).digest()
