import numpy as np

from tests.support import TINY_SETTINGS
from uatr_keras.experiments.run_spec import RunSpec
from uatr_keras.settings import RuntimeSettings
from uatr_keras.training.distribution import Devices
from uatr_keras.training.fit import make_sampler
from uatr_keras.training.input_pipeline import compute_sampling_weights


def test_sampling_weights_balance_classes_then_vessels():
    actual = compute_sampling_weights(labels=np.array([0, 0, 0, 1]), groups=np.array([0, 0, 1, 2]))
    np.testing.assert_allclose(actual, [1 / 8, 1 / 8, 1 / 4, 1 / 2])


def test_batch_size_is_limited_to_training_split(dataset_directory):
    overrides = {**TINY_SETTINGS, "data": dataset_directory, "batch_size": 65_536}
    run_spec = RunSpec.from_preset("fast", overrides, RuntimeSettings())
    task = run_spec.create_task(Devices(RuntimeSettings()))
    ((spectrograms, _, loss_weights),) = make_sampler(task, task.train_indices).iter_batches(0)
    assert len(spectrograms) == np.count_nonzero(loss_weights) == 54
