import pytest

from uatr_keras.settings.presets import PRESETS, get_preset_settings


def test_every_preset_splits_by_vessel():
    assert {settings.splitting.split for settings in PRESETS.values()} == {"vessel"}


@pytest.mark.parametrize(
    ("dataset", "expected"), [("shipsear", (16, 1e-4, 0.5)), ("deepship", (32, 2.5e-4, 0.6))]
)
def test_paper_preset_has_published_hyperparameters(dataset, expected):
    settings = get_preset_settings("paper", dataset).recipe
    assert (settings.batch_size, settings.learning_rate, settings.decay_factor) == expected
    assert (settings.epochs, settings.decay_epoch, settings.keep) == (80, 50, "last")
