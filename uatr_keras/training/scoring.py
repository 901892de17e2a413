"""Computing a network's logits and latency for weights that are passed as a value."""

import functools
import math
import timeit

import keras
import numpy as np

from uatr_keras.models.compiled_model import CompiledModel
from uatr_keras.training.feature_store import FeatureStore
from uatr_keras.training.variables import Weights, assign_variables

_WARMUP_CALL_COUNT = 2
_TIMED_CALL_COUNT = 10


class NetworkScorer:
    """The forward pass of one architecture, compiled once for any weights.

    Attributes:
        network: The architecture. Every method overwrites its variables before using them.
    """

    def __init__(self, network: keras.Model) -> None:
        self.network = network
        self._cell_count = math.prod(network.input_shape[1:])
        self._batch_model = CompiledModel(network, self._cell_count)

    def compute_logits(
        self, weights: Weights, features: FeatureStore, segment_indices: np.ndarray
    ) -> np.ndarray:
        """Return the logits `(segments, classes)` of `weights` for `features[segment_indices]`."""
        self._load_weights(self._batch_model, weights)
        return features.apply_network(self._batch_model, segment_indices)

    def measure_latency(self, weights: Weights) -> dict[str, float]:
        """Time the forward pass with `weights` on a single segment.

        Returns:
            The mean as `predict_ms` and the standard deviation as `predict_ms_deviation`.
        """
        model = self._single_segment_model
        self._load_weights(model, weights)
        spectrogram = np.ones((1, *self.network.input_shape[1:]), np.float32)
        durations_s = timeit.repeat(
            lambda: model(spectrogram), number=1, repeat=_WARMUP_CALL_COUNT + _TIMED_CALL_COUNT
        )[_WARMUP_CALL_COUNT:]
        return {
            "predict_ms": 1000 * np.mean(durations_s),
            "predict_ms_deviation": 1000 * np.std(durations_s),
        }

    @functools.cached_property
    def _single_segment_model(self) -> CompiledModel:
        return CompiledModel(self.network, self._cell_count, max_segments=1)

    def _load_weights(self, model: CompiledModel, weights: Weights) -> None:
        assign_variables(self.network.variables, weights)
        model.refresh_weights()
