"""The compiled log-Mel transform, which the threads that write shards share."""

import functools
import threading

import numpy as np

from uatr_keras.runtime import executable_cache
from uatr_keras.runtime.executable import BatchedFunction
from uatr_keras.runtime.initialization import is_jax_backend
from uatr_keras.settings import FrontEnd

_compilation_lock = threading.Lock()


def load_log_mel_function(front_end: FrontEnd) -> BatchedFunction:
    """Return the compiled log-Mel transform of `front_end`. This function is thread-safe."""
    with _compilation_lock:
        return _load_or_compile(front_end)


@functools.cache
def _load_or_compile(front_end: FrontEnd) -> BatchedFunction:
    """Compile the transform once per process. On JAX, use the executable cache."""
    cache_key = ["log_mel", front_end]
    if is_jax_backend() and (executable := executable_cache.load_executable(cache_key)):
        return executable
    from uatr_keras import layers  # noqa: F401 (this import selects the Keras backend)
    from uatr_keras.models.compiled_model import compile_log_mel

    compute_log_mel = compile_log_mel(front_end)
    if is_jax_backend():
        return executable_cache.store_executable(cache_key, compute_log_mel.export_program())
    # Trigger compilation now, so that several threads do not compile concurrently.
    compute_log_mel([np.zeros(front_end.segment_samples, np.float32)])
    return compute_log_mel
