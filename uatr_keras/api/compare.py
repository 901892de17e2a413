"""`compare`: train several models or settings on identical splits, and report the differences."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from uatr_keras.api.arguments import TRAINING_SETTING_NAMES, public_api
from uatr_keras.experiments.sweep import run_experiment
from uatr_keras.experiments.variants import build_comparison
from uatr_keras.settings.presets import PresetName


@public_api(TRAINING_SETTING_NAMES)
def compare(
    data: Sequence[Path] | str | Path | None = None,
    *,
    models: Mapping[str, Any] | Sequence[str | Callable[..., Any]] = (),
    vary: Sequence[str] = (),
    out: str | Path = "runs/compare",
    preset: PresetName = "fast",
    config: str | Path | None = None,
    repeats: int = 3,
    snr: Sequence[float] = (),
    noise: str | Path | None = None,
    tensorboard: bool = False,
    dry_run: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train models or settings on identical splits, and write a report. Finished runs are reused.

    Args:
        data: Manifests, directories of labeled audio, or surveys. Defaults to simulated vessels.
        models: Architecture names or network functions, as a sequence or as a mapping from titles.
            The baseline `linear` is always included.
        vary: Settings to vary one at a time on the first model, such as `"num_layers=1,2,4"`.
        out: A new or empty directory, or that of a previous comparison to continue.
        preset: The settings to start from.
        config: A TOML file or the `run.json` of a previous run. Other arguments override it.
        repeats: The number of random splits, with consecutive seeds from `seed`. With `folds`,
            each repeat tests every fold.
        snr: Signal-to-noise ratios in dB at which each run is also scored with added noise.
        noise: A directory of ambient recordings to add instead of white noise.
        tensorboard: Write TensorBoard event files for each run.
        dry_run: Only log the estimated duration.
        **settings: Any flag of `uatr train`, applied to every variant. `model` precedes `models`.

    Returns:
        The mean metrics, their confidence intervals and the paired differences, by split method
        and then by variant. Empty if `dry_run` is set.

    Raises:
        UatrError: An argument or the data is invalid, or `out` contains unrelated files.
        KeyboardInterrupt: Ctrl-C was pressed. The same call continues the comparison.

    Example:
        results = uatr_keras.compare("recordings", models=["uatr-transformer", "crnn"], folds=3)
        print(results["vessel"]["crnn"]["differences"]["linear"]["balanced_accuracy"])
    """
    leading_models = [settings.pop("model")] if "model" in settings else []
    return run_experiment(
        build_comparison(leading_models, models, vary),
        {"data": data, "preset": preset, **settings},
        output_directory=Path(out),
        repeat_count=repeats,
        snrs_db=snr,
        noise_directory=noise,
        tensorboard=tensorboard,
        dry_run=dry_run,
    )
