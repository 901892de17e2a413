"""The noisy and converted conditions of an evaluation, and the metrics under each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uatr_keras.evaluation.additive_noise import NoiseMixer
from uatr_keras.evaluation.degradations import CONVERTERS, apply_converter
from uatr_keras.evaluation.metrics import compute_summary_metrics
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.validation import require, require_in_range

_MAX_ABSOLUTE_SNR_DB = 100


@dataclass(frozen=True)
class EvaluationConditions:
    """The conditions under which each segment is evaluated: clean, noisy, then converted.

    Attributes:
        snrs_db: The signal-to-noise ratio of each noisy condition, in dB.
        noise_directory: A directory of ambient recordings, or None for white noise.
        converter_names: The key in `CONVERTERS` of each converted condition.
    """

    snrs_db: tuple[float, ...]
    noise_directory: Path | None
    converter_names: tuple[str, ...]

    def make_transform(self, front_end: FrontEnd) -> Callable[[np.ndarray], list[np.ndarray]]:
        """Return a function that maps a clean waveform to one waveform for each condition."""
        noise_mixer = NoiseMixer(self.noise_directory, front_end)

        def apply_conditions(waveform: np.ndarray) -> list[np.ndarray]:
            converted_waveforms = [
                apply_converter(CONVERTERS[converter_name], waveform, front_end.sample_rate)
                for converter_name in self.converter_names
            ]
            return [waveform, *noise_mixer.add_noise(waveform, self.snrs_db), *converted_waveforms]

        return apply_conditions


def validate_noise_options(snr: Sequence[float], noise: str | Path | None) -> None:
    """Validate the options for evaluation with added noise.

    Args:
        snr: Signal-to-noise ratios in dB.
        noise: A directory of ambient recordings, or None for white noise.

    Raises:
        UatrError: If a ratio is out of range, or `noise` does not exist or is set without `snr`.
    """
    for snr_db in snr:
        require_in_range(snr_db, "snr", -_MAX_ABSOLUTE_SNR_DB, _MAX_ABSOLUTE_SNR_DB)
    if noise is not None:
        require(len(snr) > 0, f"--noise {noise} requires --snr, the signal-to-noise ratios in dB.")
        require(
            Path(noise).exists(),
            f"The --noise directory {noise} does not exist. Omit --noise to use white noise.",
        )


def compute_robustness_metrics(
    labels: np.ndarray, probabilities: np.ndarray, conditions: EvaluationConditions
) -> dict[str, Any]:
    """Return the entries `noise` and `recorders` of `metrics.json`, where `conditions` has them.

    Args:
        labels: True class indices of shape `(segments,)`.
        probabilities: Class probabilities of shape `(segments, conditions, classes)`.
        conditions: Describes the second axis of `probabilities`.

    Returns:
        The summary metrics of each noisy and each converted condition. Empty if there are none.
    """
    clean_labels, *degraded_labels = probabilities.argmax(axis=2).T
    noisy_labels = degraded_labels[: len(conditions.snrs_db)]
    converted_labels = degraded_labels[len(conditions.snrs_db) :]
    metrics: dict[str, Any] = {}
    if conditions.snrs_db:
        noise_directory = conditions.noise_directory
        metrics["noise"] = {
            "source": noise_directory.name if noise_directory else "white noise",
            "levels": [
                {"snr_db": snr_db, **compute_summary_metrics(labels, predicted_labels)}
                for snr_db, predicted_labels in zip(conditions.snrs_db, noisy_labels, strict=True)
            ],
        }
    if conditions.converter_names:
        metrics["recorders"] = {
            converter_name: {
                "same_answers": float(np.mean(predicted_labels == clean_labels)),
                **compute_summary_metrics(labels, predicted_labels),
            }
            for converter_name, predicted_labels in zip(
                conditions.converter_names, converted_labels, strict=True
            )
        }
    return metrics
