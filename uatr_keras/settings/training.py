"""Settings of optimization, augmentation, calibration and fine-tuning."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uatr_keras.utils.validation import require, validate_fields

# The default epoch count is a power law of the training segment count, anchored at these values.
_REFERENCE_EPOCH_COUNT = 30
_REFERENCE_SEGMENT_COUNT = 240
_EPOCH_COUNT_EXPONENT = 0.2
_MIN_DEFAULT_EPOCHS = 5
_MAX_DEFAULT_EPOCHS = 40


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Optimization, augmentation, calibration and fine-tuning."""

    epochs: int | None = None
    """Number of passes over the training split.
    The default depends on the split's size: 30 for 240 segments, 12 for 24,000."""
    batch_size: int = 16
    """Number of segments per step, summed over all devices."""
    learning_rate: float = 1e-3
    """Peak learning rate of Adam."""
    schedule: Literal["cosine", "step", "constant"] = "cosine"
    """Learning rate schedule. cosine: warm up, then decay to zero. step: decay once."""
    decay_epoch: int = 50
    """Epoch after which the step schedule decays."""
    decay_factor: float = 0.5
    """Factor by which the step schedule multiplies the learning rate."""
    weight_decay: float = 0.05
    """Decoupled weight decay, applied to kernels."""
    band_mask: int = 64
    """Maximum width of the frequency mask, in Mel bands."""
    frame_mask: int = 8
    """Maximum width of the time mask, in frames."""
    shuffle_frames: bool = True
    """Shuffle the frames of each segment, so that the model learns only stationary features."""
    balance: bool = True
    """Sample classes uniformly, and vessels uniformly within each class."""
    keep: Literal["best", "last"] = "best"
    """Epoch whose weights are saved. best: the best on the validation split, if there is one."""
    calibrate: bool = True
    """Without a validation split, calibrate probabilities by two-fold cross-validation."""
    with_linear: bool = False
    """Predict the mean of the probabilities of the network and the linear baseline."""
    plot_test: bool = False
    """Also evaluate the test split after each epoch, only for the training curves."""
    init: Path | None = None
    """Run directory or .keras file to fine-tune. It determines the front end and architecture."""
    head_only: bool = False
    """With --init, train only the last layer."""
    forget: bool = False
    """With --init, train only on the new data and its classes, without replaying previous data."""

    def __post_init__(self) -> None:
        validate_fields(
            self,
            epochs=(1, 100_000),
            batch_size=(1, 65_536),
            learning_rate=(1e-12, math.inf),
            decay_epoch=(1, 100_000),
            decay_factor=(0, 1),
            weight_decay=(0, 100),
            band_mask=(0, 100_000),
            frame_mask=(0, 100_000),
        )
        if self.init is None:
            require(not self.head_only, "--head-only requires --init MODEL.")
            require(not self.forget, "--forget requires --init MODEL.")

    def get_epoch_count(self, num_segments: int) -> int:
        """Return `epochs`, or else the default for a training split of `num_segments` segments."""
        if self.epochs is not None:
            return self.epochs
        scale = (_REFERENCE_SEGMENT_COUNT / num_segments) ** _EPOCH_COUNT_EXPONENT
        epoch_count = round(_REFERENCE_EPOCH_COUNT * scale)
        return min(max(epoch_count, _MIN_DEFAULT_EPOCHS), _MAX_DEFAULT_EPOCHS)
