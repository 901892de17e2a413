"""Settings that select the network and its layer sizes, normalization and outputs."""

from dataclasses import dataclass
from typing import Literal

from uatr_keras.utils.validation import require, validate_fields

BASELINE_MODEL = "linear"


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The network architecture."""

    model: str = "uatr-transformer"
    """Name of the network, or MODULE:FUNCTION for a custom one.
    Transformers: uatr-transformer, uatr-transformer-mlp, ast, ast-tp.
    Baselines: efficientnet-b0, mobilenet-v2, crnn, linear."""
    hidden_dim: int = 96
    """Token dimension in the encoder."""
    num_layers: int = 2
    """Number of encoder blocks."""
    num_heads: int = 3
    """Number of attention heads per encoder block. Must divide --hidden-dim."""
    mlp_ratio: int = 2
    """Hidden dimension of an encoder block's MLP, as a multiple of --hidden-dim."""
    token_dim: int = 32
    """Token dimension in the tokenizer."""
    scaling: Literal["band", "global"] = "band"
    """Spectrogram normalization.
    band: remove each segment's level and center each band.
    global: use one mean and standard deviation."""
    patch_norm: bool = False
    """Normalize each spectrogram patch, as in the paper. This removes the patch's level."""
    prototypes: int = 16
    """Number of outputs per class, ideally one per training vessel. The paper uses 1."""
    missing_bands: bool = False
    """Detect and impute the empty upper bands of low-sample-rate audio, also during training."""

    def __post_init__(self) -> None:
        validate_fields(
            self,
            hidden_dim=(2, 4096),
            num_layers=(0, 64),
            num_heads=(1, 64),
            mlp_ratio=(1, 16),
            token_dim=(2, 1024),
            prototypes=(1, 256),
        )
        is_custom_network = ":" in self.model
        require(
            is_custom_network or self.hidden_dim % self.num_heads == 0,
            f"--num-heads ({self.num_heads}) must divide --hidden-dim ({self.hidden_dim}).",
        )
        if self.is_baseline:  # The baseline is the same logistic regression in every preset.
            object.__setattr__(self, "prototypes", 1)

    @property
    def is_baseline(self) -> bool:
        """Whether `model` is the linear baseline."""
        return self.model == BASELINE_MODEL
