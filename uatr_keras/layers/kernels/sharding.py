"""Sharding a batch over JAX devices, in chunks that fit a CPU core's cache."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import keras
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from uatr_keras.layers.kernels.recurrent import disable_cudnn_rnn
from uatr_keras.runtime.executable import BATCH_AXIS

REPLICATED = PartitionSpec()
SHARDED = PartitionSpec(BATCH_AXIS)
# Spectrogram cells (frames * bands) that a CPU core processes at once: one `paper` segment.
CELLS_PER_CPU_CHUNK = 2**16


def jit_if_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `jax.jit(function)` on the JAX backend, and `function` itself on other backends.

    Without `jit`, JAX compiles each operation separately, which takes much longer.
    """
    return jax.jit(function) if keras.backend.backend() == "jax" else function


def split_into_chunks(batch: Any, cells_per_segment: int) -> Any:
    """Split one device's `batch` into equal chunks that fit a CPU core's cache.

    Args:
        batch: A pytree of arrays `(segments, ...)`.
        cells_per_segment: Frames times bands of one segment's spectrogram.

    Returns:
        The same pytree with arrays `(chunks, segments per chunk, ...)`. An accelerator gets a
        single chunk.
    """
    segment_count = len(jax.tree.leaves(batch)[0])
    max_chunk_size = segment_count
    if jax.default_backend() == "cpu":
        max_chunk_size = min(max(CELLS_PER_CPU_CHUNK // cells_per_segment, 1), segment_count)
    chunk_size = max(
        divisor for divisor in range(1, max_chunk_size + 1) if segment_count % divisor == 0
    )
    return jax.tree.map(lambda array: array.reshape(-1, chunk_size, *array.shape[1:]), batch)


def build_forward_program(
    model: keras.Model, cells_per_segment: int, mesh: Mesh, **compiler_options: Any
) -> Any:
    """Build the jitted inference function of `model` for the devices of `mesh`.

    Args:
        model: A model whose output for a segment does not depend on the other segments.
        cells_per_segment: Frames times bands of one segment's spectrogram.
        mesh: The devices. The device count must divide the batch size.
        **compiler_options: XLA options, as returned by `get_compiler_options`.

    Returns:
        A function from `((trainable values, non-trainable values), batch)` to the model's outputs.
    """
    disable_cudnn_rnn(model)

    def predict_shard(weights: Any, segments: jax.Array) -> Any:
        chunks = split_into_chunks(segments, cells_per_segment)
        # The augmentation layers of Keras default to `training=True`.
        call_model = functools.partial(model.stateless_call, *weights, training=False)
        # By default, a GPU rounds the inputs of float32 products to 10 mantissa bits.
        with jax.default_matmul_precision("float32"):
            outputs = jax.lax.map(lambda chunk: call_model(chunk)[0], chunks)
        return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), outputs)

    partition_specs: Any = {"in_specs": (REPLICATED, SHARDED), "out_specs": SHARDED}
    predict_batch = jax.shard_map(predict_shard, mesh=mesh, check_vma=False, **partition_specs)
    return jax.jit(predict_batch, compiler_options=compiler_options)


def get_compiler_options(mesh: Mesh, *, has_fft: bool = False) -> dict[str, Any]:
    """Return the XLA compiler options for a program that runs on `mesh`.

    Args:
        mesh: The devices that run the program.
        has_fft: Whether the program contains an FFT.

    Returns:
        Options for `jax.jit`, which are empty for an accelerator.
    """
    if mesh.devices[0].platform != "cpu":
        return {}
    options: dict[str, Any] = {
        "xla_cpu_prefer_vector_width": 512
    }  # XLA's default vector width is smaller.
    # From JAX 0.11, a CPU FFT blocks on other threads of the pool that it runs on. With one device
    # per core, all threads can block at once, which is a deadlock.
    if has_fft and jax.__version_info__ >= (0, 11) and mesh.size > 1:
        options["xla_cpu_multi_thread_eigen"] = False
    return options


def compile_forward(model: keras.Model, cells_per_segment: int) -> Callable[[Any, Any], Any]:
    """Create an inference function of `model` that accepts any batch size.

    Each batch is sharded over the largest number of local devices that divides the batch size.
    Compilation happens on the first call with each batch shape.

    Args:
        model: A model whose output for a segment does not depend on the other segments.
        cells_per_segment: Frames times bands of one segment's spectrogram.

    Returns:
        A function from `((trainable values, non-trainable values), batch)` to the model's outputs.
    """

    @functools.cache
    def get_program(mesh: Mesh, is_waveform_input: bool) -> Callable[[Any, Any], Any]:
        compiler_options = get_compiler_options(mesh, has_fft=is_waveform_input)
        return build_forward_program(model, cells_per_segment, mesh, **compiler_options)

    # JAX arrays are immutable, so the replicas stay valid while the same arrays are passed.
    cached_arrays: list[Any] = []
    replicas_by_mesh: dict[Mesh, Any] = {}

    def run_forward(weights: Any, batch: Any) -> Any:
        mesh = get_local_mesh(len(batch))
        arrays = jax.tree.leaves(weights)
        if len(arrays) != len(cached_arrays) or not all(map(operator.is_, arrays, cached_arrays)):
            cached_arrays[:] = arrays
            replicas_by_mesh.clear()
        if mesh not in replicas_by_mesh:
            replicas_by_mesh[mesh] = replicate_weights(weights, mesh)
        sharded_batch = jax.device_put(batch, NamedSharding(mesh, SHARDED))
        return get_program(mesh, batch.ndim == 2)(replicas_by_mesh[mesh], sharded_batch)

    return run_forward


@functools.cache
def get_local_mesh(batch_size: int) -> Mesh:
    """Return a mesh of `gcd(batch_size, local device count)` local devices."""
    device_count = math.gcd(batch_size, jax.local_device_count())
    return Mesh(jax.local_devices()[:device_count], (BATCH_AXIS,))


def replicate_weights(weights: Any, mesh: Mesh) -> Any:
    """Return the pytree `weights` with a replica on each device of `mesh`.

    The placement of the first array is checked first, which is much cheaper than a redundant
    transfer.
    """
    arrays = jax.tree.leaves(weights)
    if not arrays or (
        isinstance(arrays[0], jax.Array) and arrays[0].devices() == set(mesh.devices)
    ):
        return weights
    return jax.device_put(weights, NamedSharding(mesh, REPLICATED))
