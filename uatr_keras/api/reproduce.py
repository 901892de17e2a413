"""`reproduce`: run the experiments of the UATR-Transformer paper, and report their results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uatr_keras.api.arguments import TRAINING_SETTING_NAMES, public_api
from uatr_keras.experiments.paper_experiments import build_paper_experiment
from uatr_keras.experiments.sweep import run_experiment
from uatr_keras.settings import ExperimentName
from uatr_keras.settings.presets import PresetName
from uatr_keras.utils.validation import require


@public_api(TRAINING_SETTING_NAMES)
def reproduce(
    data: Sequence[Path] | str | Path | None = None,
    *,
    experiments: Sequence[ExperimentName] = (),
    out: str | Path = "runs/reproduce",
    preset: PresetName = "paper",
    config: str | Path | None = None,
    repeats: int = 5,
    snr: Sequence[float] = (),
    noise: str | Path | None = None,
    tensorboard: bool = False,
    dry_run: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Run the paper's experiments on its segment split, which leaks, and on unseen vessels.

    Args:
        data: ShipsEar, DeepShip or any other labeled audio. Defaults to simulated vessels.
        experiments: Any of `ablation`, `cnns`, `width`, `heads` and `depth`. Defaults to all.
        out: A new or empty directory, or that of a previous reproduction to continue.
        preset: The settings to start from.
        config: A TOML file or the `run.json` of a previous run. Other arguments override it.
        repeats: The number of random splits, with consecutive seeds from `seed`.
        snr: Signal-to-noise ratios in dB at which each run is also scored with added noise.
        noise: A directory of ambient recordings to add instead of white noise.
        tensorboard: Write TensorBoard event files for each run.
        dry_run: Only log the estimated duration.
        **settings: Any flag of `uatr train` except `model`, applied to every variant. With
            `split`, only that split method is run.

    Returns:
        The metrics by split method and then by variant, as from `compare`.

    Raises:
        UatrError: An argument or the data is invalid, or `out` contains unrelated files.
        KeyboardInterrupt: Ctrl-C was pressed. The same call continues the experiments.

    Example:
        uatr_keras.reproduce("ShipsEar", experiments=["ablation"], epochs=10, repeats=1)
    """
    require(
        "model" not in settings,
        f"reproduce does not accept --model, got {settings.get('model')!r}. "
        "Select the models with --experiments.",
    )
    settings["data"] = data
    return run_experiment(
        build_paper_experiment(experiments, preset, settings),
        {"preset": preset, **settings},
        output_directory=Path(out),
        repeat_count=repeats,
        snrs_db=snr,
        noise_directory=noise,
        tensorboard=tensorboard,
        dry_run=dry_run,
    )
