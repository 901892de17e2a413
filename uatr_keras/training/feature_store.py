"""Access to the cached spectrograms during training, from device memory, host memory or disk."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from uatr_keras.layers.base import Tensor
from uatr_keras.models.compiled_model import CompiledModel
from uatr_keras.training.distribution import Devices
from uatr_keras.utils.iterators import prefetch_items

if TYPE_CHECKING:
    from uatr_keras.datasets.features.cache import CachedFeatures

_MAX_HOST_MEMORY_BYTES = 256 * 2**20
_MAX_DEVICE_MEMORY_FRACTION = 1 / 3
_READ_BLOCK_BYTES = 16 * 2**20
_BATCHES_PER_READ = 4


class FeatureStore:
    """Spectrograms by segment index: in device or host memory if they fit, otherwise on disk.

    Args:
        cached_features: The segments and their spectrograms on disk.
        devices: The devices that will consume the spectrograms.

    Attributes:
        devices: The `devices` argument.
        segment_bytes: The size of one float32 spectrogram.
        is_streamed: Whether each access reads from disk.
        spectra: Each segment's time-averaged log-Mel spectrum, `(segments, bands)`.
        variances: Each segment's variance over time, averaged over bands, `(segments,)`.
    """

    def __init__(self, cached_features: "CachedFeatures", devices: Devices) -> None:
        self.devices = devices
        self.segment_bytes = np.dtype(np.float32).itemsize * math.prod(cached_features.shape)
        all_indices = np.arange(len(cached_features))
        total_bytes = len(all_indices) * self.segment_bytes
        fits_on_device = (
            devices.host_count == 1
            and total_bytes < devices.get_free_memory_bytes() * _MAX_DEVICE_MEMORY_FRACTION
        )
        self.is_streamed = not fits_on_device and total_bytes > _MAX_HOST_MEMORY_BYTES
        self._host_features: Any = (
            cached_features if self.is_streamed else cached_features[all_indices]
        )
        block_size = max(_READ_BLOCK_BYTES // self.segment_bytes, 1)
        block_statistics = [
            np.column_stack([block.mean(axis=1), block.var(axis=1).mean(axis=1)])
            for block in self._iter_host_blocks(all_indices, block_size)
        ]
        statistics = devices.gather_shards(np.concatenate(block_statistics), len(all_indices))
        self.spectra = statistics[:, :-1]
        self.variances = statistics[:, -1]
        self._device_features = jax.device_put(self._host_features) if fits_on_device else None

    def __getitem__(self, segment_indices: np.ndarray) -> Tensor:
        """Return spectrograms of shape `(*segment_indices.shape, frames, bands)`."""
        if self._device_features is not None:
            return _take_segments(self._device_features, segment_indices)
        spectrograms = self._host_features[segment_indices.ravel()]
        return spectrograms.reshape(*segment_indices.shape, *spectrograms.shape[1:])

    def apply_network(self, network: CompiledModel, segment_indices: np.ndarray) -> np.ndarray:
        """Return the outputs of `network` for `segment_indices`. Each host computes one shard."""
        batch_size = network.batch_size
        if self._device_features is None:
            blocks = self._iter_host_blocks(segment_indices, _BATCHES_PER_READ * batch_size)
            outputs = [network(block) for block in blocks]
        else:
            padded_batches = np.resize(
                segment_indices, (math.ceil(len(segment_indices) / batch_size), batch_size)
            )
            pending_results = prefetch_items(
                network.submit_batch(self[batch_indices]) for batch_indices in padded_batches
            )
            outputs = [wait_for_result() for wait_for_result in pending_results]
        return self.devices.gather_shards(np.concatenate(outputs), len(segment_indices))

    def _iter_host_blocks(
        self, segment_indices: np.ndarray, block_size: int
    ) -> Iterator[np.ndarray]:
        """Yield this host's shard of the spectrograms of `segment_indices`, in blocks."""
        host_indices = self.devices.get_host_shard(segment_indices)
        return prefetch_items(
            self._host_features[host_indices[offset : offset + block_size]]
            for offset in range(0, len(host_indices), block_size)
        )


@jax.jit
def _take_segments(features: jax.Array, segment_indices: jax.Array) -> jax.Array:
    return features[segment_indices]
