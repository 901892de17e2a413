"""`train`: fit a classifier to labeled audio, evaluate it and write a run directory."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uatr_keras.api.arguments import TRAINING_SETTING_NAMES, public_api
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.experiments.run_executor import train_run
from uatr_keras.settings.presets import PresetName
from uatr_keras.utils.validation import require


@public_api(TRAINING_SETTING_NAMES)
def train(
    data: Sequence[Path] | str | Path | None = None,
    *,
    out: str | Path | None = None,
    preset: PresetName | None = None,
    config: str | Path | None = None,
    resume: bool = False,
    callbacks: Sequence[Any] | None = None,
    tensorboard: bool = False,
    **settings: Any,
) -> Run:
    """Train a model, score it on the test split, and write a run directory.

    Args:
        data: Manifests, directories of labeled audio, or surveys. Defaults to simulated vessels.
        out: A new or empty directory. Defaults to the first unused of `runs/1`, `runs/2`, etc.
        preset: The settings to start from. Defaults to `fast`.
        config: A TOML file or the `run.json` of a previous run. Other arguments override it.
        resume: Continue the run in `out` with its stored settings, or start it if there is none.
        callbacks: Keras callbacks for the main training. Calibration folds do not use them.
        tensorboard: Write TensorBoard event files to the run directory.
        **settings: Any flag of `uatr train`, such as `epochs=10`. `model` may be a function from
            the scaled spectrogram `(batch, frames, bands, 1)` to features `(batch, n)`.

    Returns:
        The finished run, with its `folder`, `settings` and `metrics`.

    Raises:
        UatrError: An argument or the data is invalid, `out` is in use, or the loss diverged.
        KeyboardInterrupt: Ctrl-C was pressed. The run can be continued with `resume=True`.

    Example:
        run = uatr_keras.train("recordings", out="runs/first", epochs=10)
        print(run.metrics["balanced_accuracy"])
    """
    require(out is not None or not resume, "--resume requires --out, the run to continue.")
    run = Run(_find_unused_run_directory() if out is None else Path(out))
    if data is not None:
        settings["data"] = data
    train_run(
        run, preset, settings, resume=resume, callbacks=callbacks or (), tensorboard=tensorboard
    )
    return run


def _find_unused_run_directory() -> Path:
    candidates = (Path("runs", str(run_number)) for run_number in itertools.count(1))
    return next(path for path in candidates if not path.exists())
