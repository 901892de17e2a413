"""The workflow of `explain`: read one window, attribute its prediction and describe the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uatr_keras.audio.windowing import WindowReader, has_interior_signal
from uatr_keras.detection.tonal_features import TonalFeatureExtractor
from uatr_keras.detection.vessel_detector import VESSEL_THRESHOLD, compute_vessel_scores
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.formatting import replace_surrogates
from uatr_keras.utils.validation import require

if TYPE_CHECKING:
    from uatr_keras.models.attribution import Attribution


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`.

    Attributes:
        label: The explained class.
        probability: The model's probability of that class.
        evidence: `(time, frequency)`. The contribution of each token to the logit of the class,
            minus its mean contribution to the logits of all classes. Each prototype is weighted by
            its softmax weight within its class.
        title: A one-line summary with the file name, the class and its probability.
    """

    label: str
    probability: float
    evidence: np.ndarray
    title: str


def explain_window(
    model_path: str | Path, audio_path: Path, *, channel: int, start_s: float, label: str | None
) -> "tuple[Explanation, Attribution]":
    """Attribute a model's prediction for one window of an audio file to its tokens.

    This imports Keras, so the runtime must be initialized first.

    Args:
        model_path: A run directory or a `.keras` file.
        audio_path: The audio file.
        channel: The audio channel, counted from 1.
        start_s: The start of the window in the file, in seconds.
        label: The class to explain. None selects the most probable class.

    Returns:
        The public result, and the attribution with the arrays for plotting it.

    Raises:
        UatrError: If the model has no tokens pooling, `label` is not one of its classes, or the
            window is unreadable or silent.
    """
    from uatr_keras.models.attribution import compute_attribution, validate_attribution_target
    from uatr_keras.models.loading import load_model

    model = load_model(model_path)
    validate_attribution_target(model, label)
    waveform = _read_window(audio_path, channel, start_s, model.front_end)
    attribution = compute_attribution(model, waveform, label)

    file_name = replace_surrogates(audio_path.name)
    title = f"{file_name}: {attribution.label}, probability {attribution.probability:.2f}"
    if _is_rejected_by_detector(waveform, model.sample_rate):
        title += " (but no vessel was detected in this window)"
    if model.record.with_linear:
        title += ". The evidence is from the network only, without the linear model."
    explanation = Explanation(
        attribution.label, attribution.probability, attribution.evidence, title
    )
    return explanation, attribution


def _read_window(path: Path, channel: int, start_s: float, front_end: FrontEnd) -> np.ndarray:
    """Read the window of `path` that begins at `start_s`, and require that it has a signal."""
    _, waveform = next(iter(WindowReader(path, front_end, channel=channel, start_s=start_s)))
    require(
        has_interior_signal(waveform),
        f"{path} is silent or contains NaN at --start-s {start_s:g}. Choose another window.",
    )
    return waveform


def _is_rejected_by_detector(waveform: np.ndarray, sample_rate: int) -> bool:
    """Return whether `waveform` is long enough for the detector and has no detected vessel."""
    extractor = TonalFeatureExtractor(sample_rate)
    extractor.add_samples(waveform)
    tonal_features = extractor.flush_features()
    if not len(tonal_features):
        return False
    return bool(compute_vessel_scores(tonal_features, None)[0].max() <= VESSEL_THRESHOLD)
