"""The stored form of a recording's predictions, for surveys and for the resume cache.

A survey keeps its entries after the audio has been archived, so the keys must not change.
"""

from collections.abc import Mapping

import msgspec
import numpy as np

from uatr_keras.detection.tonal_features import TonalFeatures
from uatr_keras.inference.results import ScoredRecording, WindowPredictions


class PredictionHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `WindowPredictions` that are stored as JSON."""

    class_names: tuple[str, ...] = msgspec.field(name="class_names")
    window_s: float = msgspec.field(name="window_s")
    channel: int = msgspec.field(name="channel")
    background_class: str | None = msgspec.field(name="background")
    # The union prevents the conversion of an integer rate to a float.
    sample_rate: int | float = msgspec.field(name="sample_rate")
    duration_s: float = msgspec.field(name="duration_s")
    error: str | None = msgspec.field(name="error")
    decode_warning: str | None = msgspec.field(name="note")


def serialize_recording(
    recording: ScoredRecording,
) -> tuple[PredictionHeader, dict[str, np.ndarray]]:
    """Convert `recording` to a header and named arrays. The audio path is not included."""
    windows = recording.windows
    header = PredictionHeader(
        class_names=windows.class_names,
        window_s=windows.window_s,
        channel=windows.channel,
        background_class=windows.background_class,
        sample_rate=windows.sample_rate,
        duration_s=windows.duration_s,
        error=windows.error,
        decode_warning=windows.decode_warning,
    )
    arrays = {
        "start_s": windows.start_s,
        "probabilities": windows.probabilities,
        "is_silent": windows.is_silent,
        "halves_db": recording.tonal_features.half_spectra_db,
        "bursts_db": recording.tonal_features.burstiness_db,
    }
    if windows.embeddings is not None:
        arrays["window_embeddings"] = windows.embeddings
    if windows.spectrogram is not None:
        arrays["spectrogram"] = windows.spectrogram
    return header, arrays


def deserialize_window_predictions(
    path: str, header: PredictionHeader, arrays: Mapping[str, np.ndarray]
) -> WindowPredictions:
    """Restore the window predictions from the output of `serialize_recording`.

    Args:
        path: The current location of the audio file.
        header: The stored header.
        arrays: The stored arrays. The tonal features are not accessed.

    Returns:
        The predictions, with embeddings and a spectrogram only if `arrays` contains them.
    """
    return WindowPredictions(
        path=path,
        class_names=header.class_names,
        background_class=header.background_class,
        window_s=header.window_s,
        channel=header.channel,
        sample_rate=header.sample_rate,
        duration_s=header.duration_s,
        error=header.error,
        decode_warning=header.decode_warning,
        start_s=arrays["start_s"],
        probabilities=arrays["probabilities"],
        is_silent=arrays["is_silent"],
        embeddings=arrays.get("window_embeddings"),
        spectrogram=arrays.get("spectrogram"),
    )


def deserialize_tonal_features(arrays: Mapping[str, np.ndarray]) -> TonalFeatures:
    """Restore the tonal features from the `arrays` that `serialize_recording` returned."""
    return TonalFeatures(half_spectra_db=arrays["halves_db"], burstiness_db=arrays["bursts_db"])
