"""Presets: named instances of `Settings`. docs/results.md reports their metrics."""

from typing import Literal

from uatr_keras.settings import Architecture, FrontEnd, Settings, TrainingSettings
from uatr_keras.utils.validation import require

PresetName = Literal["fast", "paper"]

PRESETS: dict[str, Settings] = {
    # uatr compare --data deepship_clips --folds 3 --repeats 10 --seed 4000 --no-calibrate
    # A run takes under a minute on two CPU cores. Balanced accuracy on unseen vessels: 60.7 %.
    # All other settings have their defaults, which docs/model.md justifies.
    "fast": Settings(
        front_end=FrontEnd(roll_off=0.125),
        architecture=Architecture(missing_bands=True),
        recipe=TrainingSettings(with_linear=True),
    ),
    # uatr train --data deepship_clips --preset paper --split segment --epochs 20
    # A step takes 2.7 s on two CPU cores. Accuracy on the paper's leaking split: 87.4 %.
    "paper": Settings(
        front_end=FrontEnd(frame_ms=25, frame_hop_ms=10, num_bands=128, min_hz=20),
        architecture=Architecture(
            hidden_dim=192,
            num_layers=9,
            token_dim=64,
            scaling="global",
            patch_norm=True,
            prototypes=1,
        ),
        recipe=TrainingSettings(
            epochs=80,
            learning_rate=1e-4,
            schedule="step",
            weight_decay=0,
            band_mask=48,
            frame_mask=192,
            shuffle_frames=False,
            balance=False,
            keep="last",
            calibrate=False,
            plot_test=True,
        ),
    ),
}
_PAPER_DEEPSHIP_OVERRIDES = {"batch_size": 32, "learning_rate": 2.5e-4, "decay_factor": 0.6}


def get_preset_settings(preset: str, dataset: str = "own") -> Settings:
    """Return the settings of a preset.

    Args:
        preset: A key of `PRESETS`.
        dataset: The name of the dataset. The paper uses different hyperparameters for "deepship".

    Returns:
        The preset, with any overrides for `dataset` applied.

    Raises:
        UatrError: `preset` is unknown.
    """
    require(preset in PRESETS, f"--preset must be one of {', '.join(PRESETS)}, got {preset!r}.")
    if preset == "paper" and dataset == "deepship":
        return PRESETS[preset].replace_fields(**_PAPER_DEEPSHIP_OVERRIDES)
    return PRESETS[preset]
