"""Process setup: selects the Keras backend and configures JAX before their first use."""

import contextlib
import functools
import json
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from uatr_keras.runtime.extras import require_extra
from uatr_keras.runtime.hardware import get_core_count
from uatr_keras.settings import Backend, RuntimeSettings
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.utils.validation import require

logger = logging.getLogger(__name__)

# The NVIDIA driver creates the first path on Linux and the second on WSL.
_NVIDIA_DRIVER_PATHS = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so")
# Each CPU device stores a copy of the weights, and requires one segment of every batch.
_MAX_CPU_DEVICES = 16
_MMAP_THRESHOLD_BYTES = 2**24

owns_process = False
"""Whether process-wide state may be changed. True only if the CLI is the entry point."""


def select_default_backend() -> None:
    """Select JAX if the backend in `keras.json` is not installed, since Keras would not import."""
    if "keras" in sys.modules or os.environ.get("KERAS_BACKEND"):
        return
    config_path = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "keras.json"
    keras_config = json.loads(config_path.read_bytes()) if config_path.is_file() else {}
    if find_spec(keras_config.get("backend", "tensorflow")) is None:
        os.environ["KERAS_BACKEND"] = "jax"


def initialize_runtime(backend: Backend | None = None) -> None:
    """Select the Keras backend and configure JAX, preserving options that the caller has set.

    Args:
        backend: The required backend. Defaults to the active one, then `KERAS_BACKEND`, then JAX.

    Raises:
        UatrError: `backend` is unknown or not installed, or Keras was imported with another one.
    """
    backend_names = get_args(Backend)
    require(
        backend in (None, *backend_names),
        f"--backend must be one of {', '.join(backend_names)}, got {backend!r}.",
    )
    if "keras" in sys.modules:
        selected_backend = sys.modules["keras"].backend.backend()
        require(
            backend in (None, selected_backend),
            f"Keras was imported with the {selected_backend} backend. "
            f"Set KERAS_BACKEND={backend} before importing it.",
        )
    else:
        selected_backend = backend or os.environ.get("KERAS_BACKEND") or "jax"
        require_extra(selected_backend, selected_backend, f"The {selected_backend} backend")
        os.environ["KERAS_BACKEND"] = selected_backend
    # Freeing a block of this size raises glibc's mmap threshold. Smaller allocations then reuse
    # heap memory, instead of making system calls for each block of audio.
    bytes(_MMAP_THRESHOLD_BYTES)
    if selected_backend == "jax":
        _configure_jax()
        _warn_if_gpu_unused()


def is_primary_host() -> bool:
    """Return whether this process is host 0, or is not part of a multi-host run."""
    import jax

    return not jax.distributed.is_initialized() or jax.process_index() == 0


def is_jax_backend() -> bool:
    """Return whether JAX is the Keras backend, or will be when Keras is imported."""
    if "keras" in sys.modules:
        return sys.modules["keras"].backend.backend() == "jax"
    return (os.environ.get("KERAS_BACKEND") or "jax") == "jax"


def disable_tensorflow_import() -> None:
    """Prevent Keras from importing TensorFlow when it saves or loads a model.

    That import takes seconds and 500 MB. This has no effect on the TensorFlow backend, or unless
    `owns_process` is set.
    """
    if owns_process and os.environ.get("KERAS_BACKEND") != "tensorflow":
        from keras.src.utils import module_utils

        module_utils.tensorflow._available = False


def initialize_distributed(runtime_settings: RuntimeSettings) -> None:
    """Connect to `runtime_settings.coordinator`, if set, and block until all hosts have connected.

    Raises:
        UatrError: A coordinator is set and the backend is not JAX.
    """
    if runtime_settings.coordinator is None:
        return
    require(
        runtime_settings.backend in (None, "jax"),
        f"--coordinator requires --backend jax, got {runtime_settings.backend}.",
    )
    import jax

    if not jax.distributed.is_initialized():
        # Keras's wrapper would bind to every network interface and run cluster detection.
        jax.distributed.initialize(
            runtime_settings.coordinator,
            runtime_settings.num_hosts,
            runtime_settings.host_index,
            coordinator_bind_address=runtime_settings.coordinator,
            cluster_detection_method="deactivate",
        )
    # This is a barrier for all hosts, so it must run before one of them locks a shared cache.
    jax.devices()


@functools.cache
def _warn_if_gpu_unused() -> None:
    """Log one warning per process if the host has an NVIDIA GPU but JAX has no CUDA plugin.

    Devices are not queried, because that would initialize JAX before other hosts have connected.
    """
    import jax

    has_driver = any(Path(path).exists() for path in _NVIDIA_DRIVER_PATHS)
    is_gpu_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    is_platform_selected = bool(jax.config.values["jax_platforms"])
    if not has_driver or is_gpu_hidden or is_platform_selected or find_spec("jax_plugins"):
        return
    logger.warning(
        "This host has an NVIDIA GPU, but JAX is installed for the CPU only. In the checkout, "
        'run: pip install ".[cuda13]" (or ".[cuda12]" for a V100 or a driver before 580)'
    )
    if owns_process:  # Suppress JAX's equivalent warning, which has no remedy.
        jax.config.update("jax_platforms", "cpu")


def _configure_jax() -> None:
    """Set JAX's CPU device count and persistent compilation cache, unless they are set already."""
    import jax

    has_device_flag = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not has_device_flag:
        # With one device per core, a segment stays in one core's cache. The count is rounded down
        # to a power of two, so that it divides the batch size.
        device_count = min(1 << (get_core_count().bit_length() - 1), _MAX_CPU_DEVICES)
        with contextlib.suppress(RuntimeError):  # The calling program has initialized JAX.
            jax.config.update("jax_num_cpu_devices", device_count)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
