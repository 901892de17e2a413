"""`embed`: write a model's embedding of each audio window to an `.npz` file."""

from pathlib import Path
from typing import TYPE_CHECKING

from uatr_keras.api.arguments import public_api
from uatr_keras.inference.audio_input import AudioArgument, resolve_audio_input
from uatr_keras.inference.embedding import run_embedding
from uatr_keras.inference.validation import validate_output_file, validate_window_options
from uatr_keras.settings import Backend
from uatr_keras.storage.atomic import is_stream
from uatr_keras.utils.validation import require

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier


@public_api()
def embed(
    model: "str | Path | ShipClassifier",
    audio: AudioArgument,
    *,
    out: str | Path,
    sample_rate: float | None = None,
    channel: int = 1,
    hop_s: float | None = None,
    overwrite: bool = False,
    backend: Backend | None = None,
) -> list[str]:
    """Write the embedding of every window of `audio` to an `.npz` file.

    Args:
        model: A run directory, a `.keras` file or a loaded model.
        audio: Files or directories, or one waveform of shape `(samples,)`, `(samples, channels)`
            or `(channels, samples)`.
        out: The `.npz` file to write. It contains `embedding` with shape `(windows, features)`,
            and `path`, `start_s` and `end_s` with shape `(windows,)`.
        sample_rate: Sample rate in Hz of `audio`, if it is a waveform.
        channel: The 1-based channel to read.
        hop_s: Time between the starts of consecutive windows. By default, windows do not overlap.
        overwrite: Replace `out` even if it is not an unmodified output of this package.
        backend: The Keras backend. Defaults to `KERAS_BACKEND`, or else "jax".

    Returns:
        The error message of each file that could not be decoded.

    Raises:
        UatrError: An argument is invalid, the model cannot be loaded, or `out` may not be replaced.

    Example:
        uatr_keras.embed("runs/first", "recordings", out="embeddings.npz")
    """
    output_path = Path(out)
    require(
        output_path.suffix == ".npz" or is_stream(output_path),
        f"--out must end in .npz, got {output_path}.",
    )
    validate_output_file(output_path, overwrite)
    validate_window_options(channel, hop_s)
    return run_embedding(
        model,
        resolve_audio_input(audio, sample_rate, channel),
        output_path=output_path,
        channel=channel,
        hop_s=hop_s,
        overwrite=overwrite,
        backend=backend,
    )
