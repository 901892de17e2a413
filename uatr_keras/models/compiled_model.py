"""Inference on NumPy arrays with a model that is compiled for a fixed batch size."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import keras
import numpy as np
from jax.sharding import NamedSharding

from uatr_keras.layers import LogMel, ShipClassifier
from uatr_keras.layers.kernels.sharding import (
    CELLS_PER_CPU_CHUNK,
    SHARDED,
    build_forward_program,
    compile_forward,
    get_compiler_options,
    get_local_mesh,
    replicate_weights,
)
from uatr_keras.runtime.executable import BatchedFunction, SerializedProgram
from uatr_keras.settings import FrontEnd

_NON_JAX_BATCH_SIZE = 4
_MAX_SEGMENTS_PER_DEVICE = 32
_CHUNKS_PER_CPU_DEVICE = 2


class CompiledModel(BatchedFunction):
    """The forward pass of a model on NumPy arrays, which are padded to a fixed batch size.

    Args:
        model: A Keras model whose output for a segment does not depend on the other segments. Its
            weights are copied now, and again by `refresh_weights`.
        cells_per_segment: Frames times bands of one spectrogram, which determines the batch size.
        max_segments: The largest number of segments per call, if known. It limits the batch size,
            so that a single segment is not padded.
    """

    def __init__(
        self, model: keras.Model, cells_per_segment: int, *, max_segments: int | None = None
    ) -> None:
        self.model = model
        self._cells_per_segment = cells_per_segment
        self._is_jax = keras.backend.backend() == "jax"
        self.batch_size = (
            _compute_jax_batch_size(cells_per_segment) if self._is_jax else _NON_JAX_BATCH_SIZE
        )
        if max_segments is not None and max_segments < self.batch_size:
            self.batch_size = 1 << (max(max_segments, 1) - 1).bit_length()  # The next power of two.
        self._forward = compile_forward(model, cells_per_segment)
        self.refresh_weights()

    def refresh_weights(self) -> None:
        """Copy the current weights of `self.model` to the devices."""
        if not self._is_jax:
            return
        weights = [
            [np.array(variable.value) for variable in self.model.trainable_variables],
            [np.array(variable.value) for variable in self.model.non_trainable_variables],
        ]
        self._weights = replicate_weights(weights, get_local_mesh(self.batch_size))

    def dispatch_batch(self, batch: Any) -> Any:
        """Start the forward pass on `batch`. Under JAX, the outputs are computed asynchronously."""
        if self._is_jax:
            return self._forward(self._weights, batch)
        return self.model.predict_on_batch(batch)

    def export_program(self, metadata: Any = None) -> SerializedProgram:
        """Serialize the forward pass on waveforms, with the weights as constants.

        Args:
            metadata: JSON values to store with the program.

        Returns:
            The program, for `executable_cache.store_executable`.
        """
        mesh = get_local_mesh(self.batch_size)
        forward = build_forward_program(self.model, self._cells_per_segment, mesh)
        weights = jax.device_get(self._weights)
        batch_spec = jax.ShapeDtypeStruct(
            (self.batch_size, *self.model.input_shape[1:]),
            np.float32,
            sharding=NamedSharding(mesh, SHARDED),
        )
        predict_batch = jax.jit(lambda batch: forward(weights, batch))
        exported_program = jax.export.export(predict_batch)(batch_spec)
        compiler_options = get_compiler_options(mesh, has_fft=True)
        return SerializedProgram(bytes(exported_program.serialize()), compiler_options, metadata)


def compile_stages(
    model: ShipClassifier, stages: Sequence[str], *, max_segments: int | None = None
) -> CompiledModel:
    """Compile a function from waveforms to selected stages of `model`.

    Args:
        model: The classifier.
        stages: Keys of `model.build_stage_outputs()`.
        max_segments: The largest number of segments per call, if known.

    Returns:
        A function from waveforms `(segments, samples)` to a dictionary of arrays by stage name.
    """
    stage_outputs = model.build_stage_outputs()
    stage_model = keras.Model(model.input, {name: stage_outputs[name] for name in stages})
    return CompiledModel(stage_model, math.prod(model.front_end.shape), max_segments=max_segments)


def compile_log_mel(front_end: FrontEnd) -> CompiledModel:
    """Compile the `LogMel` layer of `front_end`, which is also the first layer of a saved model.

    Returns:
        A function from waveforms `(segments, samples)` to `(segments, frames, bands)`.
    """
    waveform = keras.Input((front_end.segment_samples,))
    log_mel_model = keras.Model(waveform, LogMel(front_end)(waveform))
    return CompiledModel(log_mel_model, math.prod(front_end.shape))


def _compute_jax_batch_size(cells_per_segment: int) -> int:
    """Return the batch size for all local devices, given the `cells_per_segment`."""
    segments_per_device = _MAX_SEGMENTS_PER_DEVICE
    if jax.default_backend() == "cpu":
        cache_limit = _CHUNKS_PER_CPU_DEVICE * CELLS_PER_CPU_CHUNK // cells_per_segment
        segments_per_device = min(max(cache_limit, 1), _MAX_SEGMENTS_PER_DEVICE)
    return segments_per_device * jax.local_device_count()
