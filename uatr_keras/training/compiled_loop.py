"""A compiled loop over training steps, which avoids returning to Python after each step."""

from collections.abc import Iterable

import jax
import keras
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from uatr_keras.layers.base import Tensor
from uatr_keras.layers.kernels.sharding import REPLICATED, get_compiler_options
from uatr_keras.runtime.executable import BATCH_AXIS
from uatr_keras.training.distribution import Devices
from uatr_keras.training.input_pipeline import Batch
from uatr_keras.training.progress_callback import ProgressCallback
from uatr_keras.training.variables import assign_variables

# The values of the trainable, non-trainable, optimizer and metric variables.
TrainState = tuple[list[Tensor], ...]


class CompiledLoop:
    """Runs a compiled Keras model's `train_step` on stacks of batches, one dispatch per stack.

    The step count is a run-time argument, so the shorter last stack of an epoch needs no second
    compilation.

    Attributes:
        model: The model to train.
        program: The jitted function from `(state, stacked_batches, step_count)` to
            `(metric_means, state)`.
    """

    def __init__(self, model: keras.Model, devices: Devices) -> None:
        self.model = model
        with devices.enter_scope():
            mesh = keras.distribution.distribution().device_mesh.backend_mesh
            # Keras creates the metric variables on the first batch.
            dummy_logits = np.zeros((1, model.body.output_shape[1]), np.float32)
            model.compute_metrics(None, dummy_logits, dummy_logits)
        self._variable_groups = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
            model.metrics_variables,
        )
        self._batch_sharding = NamedSharding(mesh, PartitionSpec(None, BATCH_AXIS))
        replicated_sharding = NamedSharding(mesh, REPLICATED)
        self.program = jax.jit(
            self._run_steps,
            in_shardings=(replicated_sharding, self._batch_sharding, replicated_sharding),
            out_shardings=replicated_sharding,
            donate_argnums=0,
            compiler_options=get_compiler_options(mesh),
        )

    def get_state(self) -> TrainState:
        """Return the current values of the model's, optimizer's and metrics' variables."""
        return tuple([variable.value for variable in group] for group in self._variable_groups)

    def train_on_batch_stacks(
        self, batch_stacks: Iterable[tuple[Batch, int]], progress_callback: ProgressCallback
    ) -> dict[str, float]:
        """Train until `batch_stacks` is exhausted or `progress_callback` requests a pause.

        Args:
            batch_stacks: Batches stacked on a leading axis, each stack with its step count.
            progress_callback: Receives the batch events once per stack.

        Returns:
            The mean of each metric over the completed steps.
        """
        self.model.reset_metrics()
        self.model.stop_training = False
        progress_callback.set_model(self.model)
        progress_callback.on_train_begin()
        # The user's callbacks may read and assign variables between any two stacks.
        has_user_callbacks = progress_callback.user_callbacks is not None
        state = self.get_state()
        completed_steps = 0
        for stacked_batches, step_count in batch_stacks:
            progress_callback.on_train_batch_begin(completed_steps)
            sharded_batches = [
                jax.make_array_from_process_local_data(self._batch_sharding, array)
                for array in stacked_batches
            ]
            if has_user_callbacks:
                state = self.get_state()
            metric_means, state = self.program(state, sharded_batches, np.int32(step_count))
            completed_steps += step_count
            logs = None
            if has_user_callbacks:
                self._assign_state(state)
                logs = _fetch_metric_values(metric_means)
            progress_callback.on_train_batch_end(completed_steps - 1, logs)
            if self.model.stop_training:
                break
        if not has_user_callbacks:
            self._assign_state(state)
        return _fetch_metric_values(metric_means)

    def _assign_state(self, state: TrainState) -> None:
        for variables, values in zip(self._variable_groups, state, strict=True):
            assign_variables(variables, values)

    def _run_steps(
        self, state: TrainState, stacked_batches: list[jax.Array], step_count: jax.Array
    ) -> tuple[dict[str, jax.Array], TrainState]:
        def run_step(index: jax.Array, state: TrainState) -> TrainState:
            batch = tuple(array[index] for array in stacked_batches)
            _, updated_state = self.model.train_step(state, batch)
            return updated_state

        state = jax.lax.fori_loop(0, step_count, run_step, state)
        with keras.StatelessScope(list(zip(self._variable_groups[-1], state[-1], strict=True))):
            metric_means = {metric.name: metric.result() for metric in self.model.metrics}
        return {"loss": metric_means["loss"], **metric_means["compile_metrics"]}, state


def _fetch_metric_values(metrics: dict[str, jax.Array]) -> dict[str, float]:
    return {name: float(value) for name, value in jax.device_get(metrics).items()}
