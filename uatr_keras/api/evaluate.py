"""`evaluate`: compute a saved model's metrics on its test split or on other labeled data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uatr_keras.api.arguments import public_api
from uatr_keras.experiments.run_evaluation import evaluate_run
from uatr_keras.settings import Backend, Source


@public_api(vars(Source()))
def evaluate(
    run: str | Path,
    data: Sequence[Path] | str | Path | None = None,
    *,
    snr: Sequence[float] = (),
    noise: str | Path | None = None,
    recorders: bool = False,
    out: str | Path | None = None,
    backend: Backend | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Evaluate a saved model on the test split of its run, or on other labeled data.

    Args:
        run: A run directory or, with `data`, a `.keras` file.
        data: Other labeled audio. The model's training data is excluded from it and reported.
        snr: Signal-to-noise ratios in dB, from -100 to 100, at which to evaluate with added noise.
        noise: A directory of ambient recordings to add instead of white noise. Requires `snr`.
        recorders: Whether to evaluate after simulated resampling, MP3 encoding and low-rate
            recorders too.
        out: A new or empty directory for `metrics.json`, `predictions.csv` and `report.html`.
            By default, no files are written.
        backend: The Keras backend; "jax" by default.
        **settings: Flags that specify how to read `data`, such as `channel=2`.

    Returns:
        The contents of `metrics.json`; see docs/formats.md.

    Raises:
        UatrError: If an argument is invalid, the test audio has changed since training, or no
            segment is left to evaluate.

    Example:
        metrics = uatr_keras.evaluate("runs/first", snr=[10, 0])
        print(metrics["balanced_accuracy"], metrics["noise"]["levels"])
    """
    return evaluate_run(
        run, data, snr=snr, noise=noise, recorders=recorders, out=out, backend=backend, **settings
    )
