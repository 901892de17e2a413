import contextlib
import random
import re

import numpy as np

from uatr_keras.cli import main
from uatr_keras.models.registry import ARCHITECTURES, build_network
from uatr_keras.settings import Settings


def build_linear_kernel(seed):
    """Return the initial head kernel of the linear model for `seed`."""
    settings = Settings().replace_fields(model="linear", seed=seed)
    return build_network(settings, 2).get_layer("head").kernel.numpy()


def test_train_help_lists_every_architecture(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    with contextlib.suppress(SystemExit):
        main(["train", "--help"])
    assert ARCHITECTURES.keys() <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


def test_build_network_is_seeded_and_restores_global_random_state():
    initial_state = random.getstate(), np.random.get_state()
    kernel = build_linear_kernel(seed=0)
    assert np.array_equal(kernel, build_linear_kernel(seed=0))
    assert not np.array_equal(kernel, build_linear_kernel(seed=1))
    np.testing.assert_equal((random.getstate(), np.random.get_state()), initial_state)
