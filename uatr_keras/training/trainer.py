"""The compiled programs that train and score one architecture."""

import warnings
from collections.abc import Sequence

import keras

from uatr_keras.layers.kernels.recurrent import disable_cudnn_rnn
from uatr_keras.models.network_factory import NetworkFactory
from uatr_keras.training.batch_statistics import (
    BatchStatisticsEstimator,
    find_trainable_batch_norms,
)
from uatr_keras.training.compiled_loop import CompiledLoop
from uatr_keras.training.distribution import Devices
from uatr_keras.training.input_pipeline import BatchSampler
from uatr_keras.training.optimizer import make_optimizer, reset_optimizer
from uatr_keras.training.progress_callback import ProgressCallback
from uatr_keras.training.scoring import NetworkScorer
from uatr_keras.training.train_step import (
    ChunkedTrainingModel,
    make_class_accuracy_metric,
    make_training_model,
)
from uatr_keras.training.variables import Weights, assign_variables, get_variable_values


class Trainer:
    """Compiles an architecture and its training settings once, for any number of trainings.

    The trainer holds no training result: `training_loop.train_network` returns the weights.

    Args:
        network_factory: Builds the architecture, and holds the settings.
        class_names: The classes, in the order of the outputs.
        devices: The devices and precision to train with.

    Attributes:
        training_settings: The optimizer and augmentation settings.
        devices: The `devices` argument.
        scorer: The float32 forward pass, for final results.
        epoch_scorer: The forward pass in the training precision, for scoring after each epoch.
        model: The training model, replicated on every device.
        compiled_loop: The replacement for `model.fit` on accelerators and for chunked steps.
    """

    def __init__(
        self, network_factory: NetworkFactory, class_names: Sequence[str], devices: Devices
    ) -> None:
        settings = network_factory.settings
        self.training_settings = settings.recipe
        self.devices = devices
        self.scorer = NetworkScorer(network_factory.build(class_names))
        self.epoch_scorer = self.scorer
        if devices.dtype_policy != "float32":
            self.epoch_scorer = NetworkScorer(
                network_factory.build(class_names, devices.dtype_policy)
            )
        with devices.enter_scope():
            self._network = network_factory.build(class_names, devices.dtype_policy)
            disable_cudnn_rnn(self._network)
            if self.training_settings.head_only:
                for layer in self._network.layers:
                    layer.trainable = layer.name == "head"
            self.model = make_training_model(
                self._network, self.training_settings, settings.front_end
            )
            self.model.compile(
                optimizer=make_optimizer(self.training_settings),
                loss=keras.losses.CategoricalCrossentropy(from_logits=True),
                weighted_metrics=[make_class_accuracy_metric(settings.architecture.prototypes)],
                jit_compile=True if devices.is_jax else "auto",
            )
            self.model.optimizer.build(self.model.trainable_variables)
        self.compiled_loop = None
        if devices.is_accelerator or isinstance(self.model, ChunkedTrainingModel):
            self.compiled_loop = CompiledLoop(self.model, devices)
        self._statistics_estimator = None
        if find_trainable_batch_norms(self._network):
            self._statistics_estimator = BatchStatisticsEstimator(self.scorer.network)
        self._checkpoint_variables = [*self.model.variables, *self.model.optimizer.variables]

    def describe_execution(self) -> str:
        """Describe the backend, devices, precision and attention kernels in use."""
        return self.devices.describe_execution(self.scorer.network)

    def reset_state(self, weights: Weights, sampler: BatchSampler, epoch_count: int) -> None:
        """Prepare a training from `weights`, with a schedule of `epoch_count` `sampler` epochs."""
        assign_variables(self._network.variables, weights)
        self.model.masks.generator.state.assign([sampler.seed, 0])
        reset_optimizer(
            self.model.optimizer, self.training_settings, sampler.steps_per_epoch, epoch_count
        )

    def get_checkpoint_values(self) -> Weights:
        """Return the variables of the training model and the optimizer."""
        return get_variable_values(self._checkpoint_variables)

    def restore_checkpoint_values(self, values: Weights) -> None:
        """Restore `values`, a result of `get_checkpoint_values`."""
        assign_variables(self._checkpoint_variables, values)

    def get_step(self) -> int:
        """Return the number of completed steps. This also works during a call of `fit`."""
        if self.devices.is_jax:
            self.model.state_sync()
        return int(self.model.optimizer.iterations.numpy())

    def get_weights(self) -> Weights:
        """Return the network's weights as of the last `get_step` or `train_until_pause`."""
        return get_variable_values(self._network.variables)

    def copy_weights_from(self, network: keras.Model) -> None:
        """Continue with the weights of `network`, leaving the optimizer and seeds unchanged."""
        self._network.set_weights(network.get_weights())

    def recompute_batch_statistics(self, weights: Weights, sampler: BatchSampler) -> Weights:
        """Return `weights` with batch statistics, if there are any, measured on `sampler`."""
        if self._statistics_estimator is None:
            return weights
        return self._statistics_estimator.recompute_statistics(weights, sampler)

    def train_until_pause(
        self, sampler: BatchSampler, start_step: int, progress_callback: ProgressCallback
    ) -> dict[str, float]:
        """Train to the end of the current epoch, or until `progress_callback` requests a pause.

        Args:
            sampler: The source of the batches.
            start_step: The number of completed steps.
            progress_callback: Receives the batch events.

        Returns:
            The mean loss and accuracy over the steps of this call.
        """
        progress_callback.initial_step = start_step
        # On a CPU, the user's callbacks receive every step, as they would from Keras.
        needs_every_step = progress_callback.user_callbacks and not self.devices.is_accelerator
        with self.devices.enter_scope():
            if self.compiled_loop is None or needs_every_step:
                return self._run_keras_fit(sampler, start_step, progress_callback)
            batch_stacks = sampler.iter_batch_stacks(start_step)
            return self.compiled_loop.train_on_batch_stacks(batch_stacks, progress_callback)

    def _run_keras_fit(
        self, sampler: BatchSampler, start_step: int, progress_callback: ProgressCallback
    ) -> dict[str, float]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Your input ran out of data")
            fit_history = self.model.fit(
                sampler.iter_batches(start_step),
                steps_per_epoch=sampler.steps_per_epoch - start_step % sampler.steps_per_epoch,
                shuffle=False,
                callbacks=[progress_callback],
                verbose=0,
            ).history
        return {name: mean for name, (mean,) in fit_history.items()}
