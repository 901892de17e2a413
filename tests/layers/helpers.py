"""Inputs for the layer tests."""

import numpy as np


def make_random_array(*shape, seed=0):
    """Return float32 standard normal values of `shape`."""
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
