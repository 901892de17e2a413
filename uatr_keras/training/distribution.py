"""Selecting the devices and the precision for training, on one host or several."""

import contextlib
import logging
import math
from collections.abc import Iterator

import jax
import keras
import numpy as np

from uatr_keras.layers.base import flatten_layers
from uatr_keras.layers.blocks import TransformerBlock
from uatr_keras.layers.kernels import attention
from uatr_keras.runtime import hardware
from uatr_keras.runtime.executable import BATCH_AXIS
from uatr_keras.settings import RuntimeSettings

logger = logging.getLogger(__name__)

# On a CPU, a dispatch within these limits takes well under a second or is a single step.
_CPU_STEPS_PER_DISPATCH = 8
_CPU_BYTES_PER_DISPATCH = 2**22
_ACCELERATOR_STEPS_PER_DISPATCH = 64
_ACCELERATOR_BYTES_PER_DISPATCH = 2**27

_ATTENTION_KERNEL_DESCRIPTIONS = {"tiled": "tiled exact", "cudnn": "cuDNN flash"}


class Devices:
    """All JAX devices as one data-parallel group. Other backends select their own device.

    Args:
        runtime_settings: The settings with the requested `precision`.

    Attributes:
        is_jax: Whether the Keras backend is JAX.
        device_count: The number of devices on all hosts.
        host_count: The number of hosts that train together.
        host_index: The index of this host. Host 0 writes the run.
        is_accelerator: Whether the devices are GPUs or TPUs.
        precision: `float32` or `bfloat16`.
        dtype_policy: The name of the Keras dtype policy for `precision`.
        steps_per_dispatch: The maximum number of steps in one call of the compiled loop.
        bytes_per_dispatch: The maximum size of the spectrograms in one such call.
    """

    def __init__(self, runtime_settings: RuntimeSettings) -> None:
        self.is_jax = keras.backend.backend() == "jax"
        self.device_count = jax.device_count() if self.is_jax else 1
        self.host_count = jax.process_count() if self.is_jax else 1
        self.host_index = jax.process_index() if self.is_jax else 0
        self.is_accelerator = self.is_jax and jax.default_backend() != "cpu"
        self.precision = self._select_precision(runtime_settings.precision)
        self.dtype_policy = "mixed_bfloat16" if self.precision == "bfloat16" else "float32"
        if self.is_accelerator:
            self.steps_per_dispatch = _ACCELERATOR_STEPS_PER_DISPATCH
            self.bytes_per_dispatch = _ACCELERATOR_BYTES_PER_DISPATCH
        else:
            self.steps_per_dispatch = _CPU_STEPS_PER_DISPATCH
            self.bytes_per_dispatch = _CPU_BYTES_PER_DISPATCH
        self._distribution = None
        if self.is_jax:
            mesh = keras.distribution.DeviceMesh((self.device_count,), [BATCH_AXIS], jax.devices())
            self._distribution = keras.distribution.DataParallel(mesh, auto_shard_dataset=False)

    def _select_precision(self, requested_precision: str) -> str:
        """Return the precision for `requested_precision` that these devices support.

        Checkpoints are always float32, so a run can resume in a different precision.
        """
        is_nvidia = self.is_accelerator and hardware.get_compute_capability() is not None
        if not is_nvidia:
            return "float32" if requested_precision == "auto" else requested_precision
        if hardware.has_flash_attention():
            return "bfloat16" if requested_precision == "auto" else requested_precision
        if requested_precision == "bfloat16":
            gpu_name = jax.local_devices()[0].device_kind
            logger.warning("This GPU (%s) has no bfloat16, so training uses float32.", gpu_name)
        return "float32"

    @contextlib.contextmanager
    def enter_scope(self) -> Iterator[None]:
        """Enter a scope that replicates new variables and shards batches across the devices."""
        with self._distribution.scope() if self._distribution else contextlib.nullcontext():
            yield

    def get_free_memory_bytes(self) -> int:
        """Return the unused memory of the first local accelerator, or 0 on a CPU."""
        if not self.is_accelerator:
            return 0
        memory_stats = jax.local_devices()[0].memory_stats() or {}
        return memory_stats.get("bytes_limit", 0) - memory_stats.get("bytes_in_use", 0)

    def get_host_shard(self, segment_indices: np.ndarray) -> np.ndarray:
        """Return this host's shard of `segment_indices`, padded to equal length by repetition."""
        shard_size = math.ceil(len(segment_indices) / self.host_count)
        start_index = self.host_index * shard_size
        return np.resize(segment_indices, shard_size * self.host_count)[
            start_index : start_index + shard_size
        ]

    def gather_shards(self, values: np.ndarray, segment_count: int) -> np.ndarray:
        """Concatenate the results of all hosts for their `get_host_shard` segments.

        Args:
            values: This host's results, with one entry per segment on the first axis.
            segment_count: The number of segments before sharding. Results for padding are dropped.

        Returns:
            The results for all `segment_count` segments, in order.
        """
        if self.host_count > 1:
            from jax.experimental import multihost_utils

            values = np.asarray(multihost_utils.process_allgather(values, tiled=True))
        return values[:segment_count]

    def describe_execution(self, network: keras.Model) -> str:
        """Describe the backend, devices, precision and attention kernels that train `network`."""
        if not self.is_jax:
            return f"{keras.backend.backend()} with Keras's own fit, {self.precision}"
        head_dims = {
            layer.head_dim
            for layer in flatten_layers(network)
            if isinstance(layer, TransformerBlock)
        }
        kernel_descriptions = {
            _ATTENTION_KERNEL_DESCRIPTIONS[attention.choose_kernel(self.precision, head_dim)]
            for head_dim in head_dims
        }
        device_name = jax.local_devices()[0].device_kind
        description = f"jax on {self.device_count} x {device_name}, {self.precision}"
        if not kernel_descriptions:
            return description
        return f"{description}, {' and '.join(sorted(kernel_descriptions))} attention"
