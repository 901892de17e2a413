"""Sampling training batches. A batch depends only on the seed and the step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from uatr_keras.layers.base import Tensor
from uatr_keras.training.feature_store import FeatureStore
from uatr_keras.utils.iterators import prefetch_items

Item = TypeVar("Item")
# Spectrograms, one-hot targets and loss weights.
Batch = tuple[Tensor, np.ndarray, np.ndarray]


def compute_sampling_weights(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Compute probabilities that balance the classes, and the groups within each class.

    Args:
        labels: Class indices, `(segments,)`.
        groups: Group indices, usually of vessels, `(segments,)`.

    Returns:
        One probability per segment. They sum to 1.
    """
    _, pair_indices = np.unique(np.stack([labels, groups]), axis=1, return_inverse=True)
    pair_indices = pair_indices.ravel()
    return balance_class_weights(1 / np.bincount(pair_indices)[pair_indices], labels)


def balance_class_weights(weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rescale `weights` to sum to 1, with the same total for each class in `labels`."""
    balanced_weights = weights / np.bincount(labels, weights)[labels]
    return balanced_weights / balanced_weights.sum()


@dataclass(frozen=True, kw_only=True)
class BatchSampler:
    """The batches of one training.

    Attributes:
        features: The spectrograms of all segments.
        targets: One-hot targets for every segment of `features`, `(segments, classes, prototypes)`.
        segment_indices: The indices of the segments to train on.
        sampling_weights: The probability of each segment, or None to use each once per epoch.
        batch_size: The number of segments in one step, over all devices.
        seed: The seed of the sampling order.
    """

    features: FeatureStore
    targets: np.ndarray
    segment_indices: np.ndarray
    sampling_weights: np.ndarray | None
    batch_size: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches in an epoch, including a partial last one."""
        return math.ceil(len(self.segment_indices) / self.batch_size)

    def sample_epoch_indices(self, epoch: int) -> np.ndarray:
        """Return the indices of the segments of `epoch`, counted from 0, in training order."""
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.segment_indices))
        if self.sampling_weights is not None:
            # Systematic sampling keeps each segment's frequency as close as possible to its weight.
            quantiles = (np.arange(len(order)) + rng.random()) / len(order)
            cumulative_weights = np.cumsum(self.sampling_weights[order])
            sampled_indices = np.searchsorted(cumulative_weights[:-1], quantiles)
            order = rng.permutation(order[sampled_indices])
        return self.segment_indices[order]

    def iter_batches(self, start_step: int) -> Iterator[Batch]:
        """Yield this host's shard of each batch from `start_step` to the end of its epoch."""
        segment_indices, loss_weights = self._schedule_epoch(start_step)
        # Keras's `fit` accepts a generator, but no other kind of iterator.
        return self._prefetch_if_streamed(
            self._load_batch(step_indices, step_weights)
            for step_indices, step_weights in zip(segment_indices, loss_weights, strict=True)
        )

    def iter_batch_stacks(self, start_step: int) -> Iterator[tuple[Batch, int]]:
        """Yield the batches of `iter_batches(start_step)` in stacks of one dispatch each.

        Yields:
            Batches stacked on a new leading axis, and the number of valid batches. The last stack
            is padded to the same shape by repeating its last batch.
        """
        segment_indices, loss_weights = self._schedule_epoch(start_step)
        step_count, host_batch_size = segment_indices.shape
        devices = self.features.devices
        batch_bytes = host_batch_size * self.features.segment_bytes
        max_batch_count = max(devices.bytes_per_dispatch // batch_bytes, 1)
        stack_size = min(max_batch_count, devices.steps_per_dispatch)

        def load_stack(offset: int) -> tuple[Batch, int]:
            steps = np.arange(offset, offset + stack_size).clip(max=step_count - 1)
            valid_step_count = min(stack_size, step_count - offset)
            return self._load_batch(segment_indices[steps], loss_weights[steps]), valid_step_count

        return self._prefetch_if_streamed(map(load_stack, range(0, step_count, stack_size)))

    def _prefetch_if_streamed(self, items: Iterator[Item]) -> Iterator[Item]:
        return prefetch_items(items) if self.features.is_streamed else items

    def _load_batch(self, segment_indices: np.ndarray, loss_weights: np.ndarray) -> Batch:
        return (
            self.features[segment_indices],
            self.targets[segment_indices].reshape(*segment_indices.shape, -1),
            loss_weights,
        )

    def _schedule_epoch(self, start_step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return this host's indices and loss weights `(steps, segments)` from `start_step`."""
        epoch, step_in_epoch = divmod(start_step, self.steps_per_epoch)
        epoch_indices = self.sample_epoch_indices(epoch)
        devices = self.features.devices
        padded_size = math.ceil(self.batch_size / devices.device_count) * devices.device_count
        positions = devices.get_host_shard(np.arange(padded_size))
        offsets = np.arange(step_in_epoch * self.batch_size, len(epoch_indices), self.batch_size)
        offsets = offsets[:, None]
        # Every step has the same shape: a partial batch is padded with segments of weight zero.
        valid_counts = np.minimum(self.batch_size, len(epoch_indices) - offsets)
        loss_weights = np.where(positions < valid_counts, padded_size / valid_counts, 0)
        return epoch_indices.take(offsets + positions, mode="wrap"), loss_weights.astype(np.float32)
