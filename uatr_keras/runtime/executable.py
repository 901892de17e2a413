"""Fixed-batch-size functions, and programs exported by `jax.export` that run without Keras."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

BATCH_AXIS = "batch"
"""The name of the device mesh axis along which batches are sharded."""


class BatchedFunction:
    """Base class that applies a function with a fixed batch size to any number of inputs.

    Attributes:
        batch_size: The leading dimension that `dispatch_batch` requires.
    """

    batch_size: int

    def dispatch_batch(self, batch: Any) -> Any:
        """Start the computation on `batch`, shape `(batch_size, ...)`.

        Returns:
            An array or a dictionary of arrays, which the device may still be computing.
        """
        raise NotImplementedError

    def submit_batch(self, inputs: Any) -> Callable[[], Any]:
        """Start the computation on one batch, padded with copies of its last input.

        Args:
            inputs: An array or a sequence of arrays, of length 1 to `batch_size`.

        Returns:
            A function that blocks until the outputs are ready, and returns them without the
            padding, as a NumPy array or a dictionary of NumPy arrays.
        """
        input_count = len(inputs)
        batch = inputs
        if not hasattr(inputs, "shape") or input_count < self.batch_size:
            padding = [inputs[-1]] * (self.batch_size - input_count)
            batch = np.stack([*inputs, *padding])
        outputs = self.dispatch_batch(batch)

        def fetch_outputs() -> Any:
            if isinstance(outputs, dict):
                return {name: np.asarray(array)[:input_count] for name, array in outputs.items()}
            return np.asarray(outputs)[:input_count]

        return fetch_outputs

    def __call__(self, inputs: Any) -> Any:
        """Apply the function to all `inputs` in batches, and concatenate the outputs."""
        pending_outputs = [
            self.submit_batch(inputs[start_index : start_index + self.batch_size])
            for start_index in range(0, len(inputs), self.batch_size)
        ]
        batch_outputs = [fetch_outputs() for fetch_outputs in pending_outputs]
        if isinstance(batch_outputs[0], dict):
            return {
                name: np.concatenate([outputs[name] for outputs in batch_outputs])
                for name in batch_outputs[0]
            }
        return np.concatenate(batch_outputs)


@dataclass(frozen=True)
class SerializedProgram:
    """A traced function in a form that can be stored.

    Attributes:
        code: A serialized `jax.export.Exported` with one input, the batch.
        options: XLA compiler options.
        metadata: Any JSON-serializable value to store with the program.
    """

    code: bytes
    options: dict[str, Any]
    metadata: Any = None


class Executable(BatchedFunction):
    """A compiled `SerializedProgram` that shards each batch over the local devices.

    Attributes:
        batch_size: The batch size with which the program was traced.
        metadata: The program's `metadata`.
    """

    def __init__(self, program: SerializedProgram) -> None:
        import jax

        exported_function = jax.export.deserialize(bytearray(program.code))
        mesh = jax.sharding.Mesh(jax.local_devices()[: exported_function.nr_devices], (BATCH_AXIS,))
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(BATCH_AXIS))
        (input_aval,) = exported_function.in_avals
        input_spec = jax.ShapeDtypeStruct(input_aval.shape, input_aval.dtype, sharding=sharding)
        self.batch_size = input_aval.shape[0]
        self.metadata = program.metadata
        self._output_names: list[str] | None = None
        self._compiled_function = (
            jax.jit(exported_function.call).lower(input_spec).compile(program.options)
        )
        self._shard_batch = functools.partial(jax.device_put, device=sharding)

    def select_outputs(self, output_names: list[str]) -> "Executable":
        """Return a copy that transfers only the outputs in `output_names` from the device."""
        executable = copy.copy(self)
        executable._output_names = output_names
        return executable

    def dispatch_batch(self, batch: Any) -> Any:
        outputs = self._compiled_function(self._shard_batch(batch))
        if self._output_names:
            return {name: outputs[name] for name in self._output_names}
        return outputs
