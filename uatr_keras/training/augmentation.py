"""Spectrogram augmentations that imitate recording conditions: rumble and reduced bandwidth."""

import numpy as np
from keras import ops

from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.layers.base import Tensor
from uatr_keras.settings import FrontEnd

_RUMBLE_PROBABILITY = 0.5
_RUMBLE_CUTOFF_HZ = 70
# The rumble's level is relative to the segment's mean power below this frequency.
_REFERENCE_CUTOFF_HZ = 200
_MIN_RUMBLE_DB = -10
_MAX_RUMBLE_DB = 6

_BAND_LIMIT_PROBABILITY = 0.5
_MIN_BANDWIDTH_FRACTION = 1 / 8


def add_rumble(spectrograms: Tensor, uniform_samples: Tensor, front_end: FrontEnd) -> Tensor:
    """Add low-frequency noise to a random half of `spectrograms`.

    Such noise is caused by water flow past a hydrophone, and by MP3 encoding, which allocates
    almost no bits to inaudibly low frequencies.

    Args:
        spectrograms: Log-Mel spectrograms, `(batch, frames, bands)`.
        uniform_samples: Random values in [0, 1), `(batch, 1)`. Each selects whether its segment
            gets noise, and at which level.
        front_end: The settings that produced `spectrograms`.

    Returns:
        Log-Mel spectrograms of the same shape.
    """
    centers_hz = compute_band_centers_hz(front_end).astype("float32")
    noise_spectrum = _compute_low_pass_response(centers_hz, _RUMBLE_CUTOFF_HZ)
    reference_weights = _compute_low_pass_response(centers_hz, _REFERENCE_CUTOFF_HZ)
    power = ops.exp(spectrograms)
    reference_power = ops.matmul(
        ops.mean(power, axis=1), (reference_weights / reference_weights.sum())[:, None]
    )
    range_db = _MAX_RUMBLE_DB - _MIN_RUMBLE_DB
    gain_db = _MIN_RUMBLE_DB + range_db * uniform_samples / _RUMBLE_PROBABILITY
    gain = ops.exp(gain_db * float(np.log(10) / 10))
    noise_power = ops.where(uniform_samples < _RUMBLE_PROBABILITY, reference_power * gain, 0)
    return ops.log(power + ops.expand_dims(noise_power * noise_spectrum, 1))


def sample_band_mask(uniform_samples: Tensor, front_end: FrontEnd) -> Tensor:
    """Select the bands that a recorder with a random, lower sample rate would record.

    Only the linear model is trained with this augmentation, because it makes the network much
    less accurate on full-bandwidth audio of unseen vessels.

    Args:
        uniform_samples: Random values in [0, 1), `(batch, 1)`. A value below 0.5 selects a
            cutoff between 1/8 of the frequency range and all of it; any other retains every band.
        front_end: The settings that define the bands.

    Returns:
        A boolean mask of the retained bands, `(batch, bands)`.
    """
    band_fractions = (compute_band_centers_hz(front_end) / front_end.top_hz).astype("float32")
    rescaled_samples = uniform_samples / _BAND_LIMIT_PROBABILITY
    cutoff_fractions = _MIN_BANDWIDTH_FRACTION + (1 - _MIN_BANDWIDTH_FRACTION) * rescaled_samples
    return ops.greater(cutoff_fractions, band_fractions)


def _compute_low_pass_response(frequencies_hz: np.ndarray, cutoff_hz: float) -> np.ndarray:
    """Return the power response of a second-order Butterworth filter at `frequencies_hz`."""
    return 1 / (1 + (frequencies_hz / cutoff_hz) ** 4)
