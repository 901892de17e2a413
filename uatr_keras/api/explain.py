"""`explain`: attribute the prediction for one audio window to regions of its spectrogram."""

from pathlib import Path

from uatr_keras.api.arguments import public_api
from uatr_keras.inference.explanation import Explanation, explain_window
from uatr_keras.runtime.initialization import initialize_runtime
from uatr_keras.settings import Backend
from uatr_keras.storage.atomic import is_stream, write_bytes
from uatr_keras.storage.overwrite_guard import guard_output, require_replaceable
from uatr_keras.utils.validation import require, require_in_range


@public_api()
def explain(
    model: str | Path,
    audio: str | Path,
    *,
    out: str | Path | None = None,
    start_s: float = 0.0,
    label: str | None = None,
    channel: int = 1,
    overwrite: bool = False,
    backend: Backend | None = None,
) -> Explanation:
    """Compute how much each token of one window contributes to a class, and optionally plot it.

    Args:
        model: A run directory or a `.keras` file of a `uatr-transformer` or `ast-tp` model.
        audio: The audio file.
        out: The PNG file for the plot. None writes nothing.
        start_s: The start of the window in the file, in seconds.
        label: The class to explain. None selects the most probable class.
        channel: The 1-based channel to read.
        overwrite: Whether to replace `out` even if it is not an unmodified output of this package.
        backend: The Keras backend. None selects the default.

    Returns:
        The `label`, its `probability`, the `evidence` `(time, frequency)` in logits, and a `title`.

    Raises:
        UatrError: If an argument is invalid, the model has no tokens pooling, the window is
            unreadable or silent, or `out` may not be replaced.

    Example:
        explanation = uatr_keras.explain("runs/first", "clip.wav", out="why.png")
        print(explanation.label, explanation.probability, explanation.evidence.shape)
    """
    require_in_range(start_s, "start_s", 0)
    if out is not None:
        out = Path(out)
        require(
            out.suffix.lower() == ".png" or is_stream(out), f"--out must end in .png, got {out}."
        )
        require_replaceable(out, overwrite)
    initialize_runtime(backend)

    explanation, attribution = explain_window(
        model, Path(audio), channel=channel, start_s=start_s, label=label
    )
    if out is not None:
        from uatr_keras.reports.spectrograms import plot_explanation

        png_bytes = plot_explanation(attribution, start_s, explanation.title)
        with guard_output(out, overwrite):
            write_bytes(out, png_bytes)
    return explanation
