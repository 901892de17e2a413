"""The linear model: the baseline of every report, and by default a member of the ensemble."""

import dataclasses
import math

import keras
import numpy as np

from uatr_keras.layers import Scaling
from uatr_keras.layers.base import Tensor
from uatr_keras.layers.kernels.sharding import jit_if_jax
from uatr_keras.models.registry import build_network
from uatr_keras.settings import BASELINE_MODEL, Settings
from uatr_keras.training.augmentation import add_rumble, sample_band_mask
from uatr_keras.training.bandwidth import center_present_bands
from uatr_keras.training.input_pipeline import compute_sampling_weights
from uatr_keras.training.normalization import center_spectra

# Every segment is augmented equally often, and at least once, to reach this total.
_MIN_AUGMENTED_SEGMENTS = 2000
_AUGMENTED_WEIGHT_FRACTION = 0.5
_MIN_BAND_STD = 1e-6
_L2_PENALTY = 10
_MAX_SOLVER_ITERATIONS = 2000


def fit_linear_model(
    settings: Settings,
    spectra: np.ndarray,
    labels: np.ndarray,
    usable_band_mask: np.ndarray | None,
    parent_data_mask: np.ndarray | None = None,
) -> keras.Model:
    """Fit a class-balanced logistic regression to level-normalized `spectra`.

    Args:
        settings: The run's settings, for the front end and the seed.
        spectra: Time-averaged log-Mel spectra of the training segments, `(segments, bands)`.
        labels: Class indices, `(segments,)`.
        usable_band_mask: A mask of the shape of `spectra`, or None if `missing_bands` is off.
        parent_data_mask: Which segments the `init` model was trained on, `(segments,)`. They
            receive half of their class's weight. None if no data of an `init` model is replayed.

    Returns:
        A network from log-Mel spectrograms `(batch, frames, bands)` to logits `(batch, classes)`.
    """
    from sklearn.linear_model import LogisticRegression

    if parent_data_mask is None:
        sample_weights = len(labels) / (labels.max() + 1) / np.bincount(labels)[labels]
    else:
        sample_weights = len(labels) * compute_sampling_weights(labels, parent_data_mask)
    band_mask: np.ndarray
    if usable_band_mask is None:
        band_means, centered_spectra = center_spectra(spectra)
        band_mask = np.ones(spectra.shape[1])
    else:
        band_means, _ = center_present_bands(spectra, usable_band_mask)
        band_mask = np.max(usable_band_mask, axis=0).astype(np.float64)
        centered_spectra, copy_weights = _center_and_augment(
            settings, spectra, band_means, band_mask
        )
        labels = np.tile(labels, len(copy_weights))
        sample_weights = np.outer(copy_weights, sample_weights).ravel()
    band_stds = centered_spectra[: len(spectra)].std(axis=0)
    band_gains = band_mask / np.where(band_stds > _MIN_BAND_STD, band_stds, 1)
    regression = LogisticRegression(max_iter=_MAX_SOLVER_ITERATIONS)
    # The penalty is set through the weights, because its parameter differs between versions.
    regression.fit(
        centered_spectra * band_gains, labels, sample_weight=sample_weights / _L2_PENALTY
    )
    kernel = regression.coef_.T
    bias = regression.intercept_
    if len(bias) == 1:  # With two classes, scikit-learn fits the difference of the logits.
        kernel = kernel * [-0.5, 0.5]
        bias = bias * [-0.5, 0.5]
    architecture = dataclasses.replace(settings.architecture, model=BASELINE_MODEL)
    network = build_network(dataclasses.replace(settings, architecture=architecture), len(bias))
    network.get_layer("scaling").set_weights([band_means, band_gains])
    network.get_layer("head").set_weights([kernel, bias])
    return network


def compute_linear_logits(linear_model: keras.Model, spectra: np.ndarray) -> np.ndarray:
    """Compute the logits of `linear_model` without reading full spectrograms.

    A time-averaged spectrum, treated as a spectrogram of one frame, has the logits of its segment.

    Args:
        linear_model: A result of `fit_linear_model`.
        spectra: Time-averaged log-Mel spectra, `(segments, bands)`.

    Returns:
        Logits, `(segments, classes)`.
    """
    scaled_spectra = jit_if_jax(linear_model.get_layer("scaling").__call__)(spectra[:, None])
    kernel, bias = linear_model.get_layer("head").get_weights()
    return keras.ops.convert_to_numpy(scaled_spectra)[:, 0, :, 0] @ kernel + bias


def _center_and_augment(
    settings: Settings, spectra: np.ndarray, band_means: np.ndarray, band_mask: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """Center `spectra`, and append copies with random rumble and band limits.

    Returns:
        The original and each copy of `spectra`, concatenated, and the weight of each.
    """
    front_end = settings.front_end
    copy_count = math.ceil(_MIN_AUGMENTED_SEGMENTS / len(spectra))
    scaling = Scaling(remove_level=True, multiple=1, searched_bands=spectra.shape[1])
    scaling.build(spectra.shape)
    scaling.set_weights([band_means, band_mask])

    @jit_if_jax
    def augment_frames(frames: Tensor, cutoff_samples: Tensor, rumble_samples: Tensor) -> Tensor:
        retained_bands = sample_band_mask(cutoff_samples, front_end)
        return scaling(add_rumble(frames, rumble_samples, front_end), kept=retained_bands)

    rng = np.random.default_rng(settings.splitting.seed)
    uniform_samples = rng.random((copy_count, 2, len(spectra), 1), np.float32)
    single_frames = spectra[:, None]
    images = [jit_if_jax(scaling.__call__)(single_frames)]
    for cutoff_samples, rumble_samples in uniform_samples:
        images.append(augment_frames(single_frames, cutoff_samples, rumble_samples))
    centered_spectra = np.concatenate([keras.ops.convert_to_numpy(image) for image in images])
    augmented_weights = [_AUGMENTED_WEIGHT_FRACTION / copy_count] * copy_count
    copy_weights = [1 - _AUGMENTED_WEIGHT_FRACTION, *augmented_weights]
    return centered_spectra[:, 0, :, 0].astype(np.float64), copy_weights
