"""Settings of the backend, the precision and multi-host training."""

from dataclasses import dataclass
from typing import Literal

from uatr_keras.settings.choices import Backend
from uatr_keras.utils.validation import require, require_in_range, validate_fields


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings:
    """The backend, precision and hosts used for training."""

    backend: Backend | None = None
    """Keras backend. Defaults to KERAS_BACKEND, or else jax, which is the fastest."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Compute dtype. auto: bfloat16 for built-in models on NVIDIA Ampere or later, else float32."""
    coordinator: str | None = None
    """HOST:PORT of host 0, for multi-host training."""
    num_hosts: int = 1
    """Number of hosts in multi-host training."""
    host_index: int = 0
    """Index of this host, starting at 0. Host 0 writes the run directory."""

    def __post_init__(self) -> None:
        validate_fields(self, num_hosts=(1, 4096))
        require_in_range(self.host_index, "host_index", 0, self.num_hosts - 1)
        if self.coordinator is None:
            require(self.num_hosts == 1, f"--num-hosts {self.num_hosts} requires --coordinator.")
        else:
            require(
                self.num_hosts > 1,
                f"--coordinator requires --num-hosts of at least 2, got {self.num_hosts}.",
            )
