"""CPU and GPU capabilities of this host."""

import os

_AMPERE_COMPUTE_CAPABILITY = 8


def get_core_count() -> int:
    """Return the number of CPU cores on which this process may run."""
    available_cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return len(available_cores) or os.cpu_count() or 1


def get_compute_capability() -> float | None:
    """Return the CUDA compute capability of JAX's first device, or None if it is not CUDA."""
    import jax

    device = jax.local_devices()[0]
    is_cuda = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return float(device.compute_capability) if is_cuda else None


def has_flash_attention() -> bool:
    """Return whether JAX runs on NVIDIA Ampere or later, which cuDNN flash attention requires."""
    return (get_compute_capability() or 0) >= _AMPERE_COMPUTE_CAPABILITY
