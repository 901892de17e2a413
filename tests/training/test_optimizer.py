import keras
import numpy as np
import optax

from uatr_keras.settings import TrainingSettings
from uatr_keras.settings.presets import PRESETS
from uatr_keras.training.optimizer import make_optimizer, reset_optimizer


def test_optimizer_updates_match_optax_adamw():
    training_settings = TrainingSettings(schedule="step", learning_rate=0.01)
    optimizer = make_optimizer(training_settings)
    reset_optimizer(optimizer, training_settings, steps_per_epoch=10, epoch_count=80)
    expected = np.arange(4, dtype="float32")
    kernel = keras.Variable(expected, name="kernel")
    reference = optax.adamw(0.01, weight_decay=0.05)
    reference_state = reference.init(expected)
    for gradient in np.random.default_rng(0).standard_normal((5, 4), np.float32):
        optimizer.apply([gradient], [kernel])
        update, reference_state = reference.update(gradient, reference_state, expected)
        expected = expected + update
    np.testing.assert_allclose(kernel.numpy(), expected, atol=1e-6)


def test_paper_learning_rate_halves_once_after_epoch_50():
    training_settings = PRESETS["paper"].recipe
    optimizer = make_optimizer(training_settings)
    steps_per_epoch = 97
    reset_optimizer(optimizer, training_settings, steps_per_epoch, epoch_count=80)
    learning_rates = []
    for step in (0, 50 * steps_per_epoch - 1, 50 * steps_per_epoch, 80 * steps_per_epoch - 1):
        optimizer.iterations.assign(step)
        learning_rates.append(float(optimizer.learning_rate))
    np.testing.assert_allclose(learning_rates, [1e-4, 1e-4, 5e-5, 5e-5], rtol=1e-6)
