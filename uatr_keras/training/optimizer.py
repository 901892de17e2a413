"""Adam and its learning rate schedule: optax on JAX, and Keras's Adam on other backends."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import keras
import numpy as np
import optax
from keras import ops

from uatr_keras.layers.base import Tensor
from uatr_keras.settings import TrainingSettings

_ADAM_EPSILON = 1e-8
_WARMUP_FRACTION = 0.1
_UNDECAYED_WEIGHT_NAMES = ("bias", "beta", "gamma", "table", "token")


class OptaxOptimizer(keras.optimizers.Optimizer):
    """A Keras optimizer that takes its update direction from an optax transformation.

    Args:
        transformation: A transformation whose initial state is all zeros. Its state is stored in
            Keras variables, so checkpoints include it.
        **kwargs: Arguments of `keras.optimizers.Optimizer`.
    """

    def __init__(self, transformation: optax.GradientTransformation, **kwargs: Any) -> None:
        super().__init__(name="optax", **kwargs)
        self._initialize_state, self._transform_gradients = transformation

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        parameters = [variable.value for variable in variables]
        state_shapes = jax.eval_shape(self._initialize_state, parameters)
        leaves, self._state_structure = jax.tree.flatten(state_shapes)
        self._state_variables = [
            self.add_variable(leaf.shape, dtype=leaf.dtype.name) for leaf in leaves
        ]

    def _backend_update_step(
        self, grads: Sequence[Tensor], variables: Sequence[keras.Variable], learning_rate: Tensor
    ) -> None:
        state_values = [variable.value for variable in self._state_variables]
        state = jax.tree.unflatten(self._state_structure, state_values)
        parameters = [variable.value for variable in variables]
        directions, state = self._transform_gradients(list(grads), state, parameters)
        for variable, direction in zip(variables, jax.tree.leaves(directions), strict=True):
            variable.assign_sub(learning_rate * direction)
        for variable, value in zip(self._state_variables, jax.tree.leaves(state), strict=True):
            variable.assign(value)


class _ProgressSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """The step or cosine schedule, as a function of training progress.

    Attributes:
        progress_per_step: A variable, so that one compiled step serves datasets of any size.
    """

    def __init__(self, training_settings: TrainingSettings) -> None:
        self.training_settings = training_settings
        self.progress_per_step: Any = None

    def __call__(self, step: Tensor) -> Tensor:
        progress = (ops.cast(step, "float32") + 0.5) * self.progress_per_step
        if self.training_settings.schedule == "step":
            factor = ops.where(progress < 1, 1.0, self.training_settings.decay_factor)
        else:
            angle = math.pi / 2 * (progress - _WARMUP_FRACTION) / (1 - _WARMUP_FRACTION)
            decay = ops.cos(angle) ** 2
            factor = ops.where(progress < _WARMUP_FRACTION, progress / _WARMUP_FRACTION, decay)
        return self.training_settings.learning_rate * factor


def make_optimizer(training_settings: TrainingSettings) -> keras.optimizers.Optimizer:
    """Create AdamW for `training_settings`. Call `reset_optimizer` before each training."""
    schedule = _ProgressSchedule(training_settings)
    # Keras callbacks can change the learning rate only if it is a number.
    is_constant = training_settings.schedule == "constant"
    options = {
        "learning_rate": training_settings.learning_rate if is_constant else schedule,
        "weight_decay": training_settings.weight_decay or None,
    }
    if keras.backend.backend() == "jax":
        optimizer = OptaxOptimizer(optax.scale_by_adam(eps=_ADAM_EPSILON), **options)
    else:
        optimizer = keras.optimizers.Adam(epsilon=_ADAM_EPSILON, **options)
    optimizer.exclude_from_weight_decay(var_names=list(_UNDECAYED_WEIGHT_NAMES))
    progress_per_step = optimizer.add_variable((), dtype="float32", name="progress_per_step")
    optimizer.progress_per_step = progress_per_step
    schedule.progress_per_step = progress_per_step
    return optimizer


def reset_optimizer(
    optimizer: keras.optimizers.Optimizer,
    training_settings: TrainingSettings,
    steps_per_epoch: int,
    epoch_count: int,
) -> None:
    """Zero the state of `optimizer`, and scale its schedule to a new training.

    Args:
        optimizer: A result of `make_optimizer`.
        training_settings: The settings that created `optimizer`.
        steps_per_epoch: The number of batches in an epoch.
        epoch_count: The length of the cosine schedule. The step schedule uses `decay_epoch`.
    """
    for variable in optimizer.variables:
        variable.assign(np.zeros(variable.shape, variable.dtype))
    is_step_schedule = training_settings.schedule == "step"
    schedule_epochs = training_settings.decay_epoch if is_step_schedule else epoch_count
    optimizer.progress_per_step.assign(1 / (schedule_epochs * steps_per_epoch))
    if training_settings.schedule == "constant":
        optimizer.learning_rate = training_settings.learning_rate
