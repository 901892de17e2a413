"""Every setting that affects a result, as frozen dataclasses. Presets are instances of them.

Field names are unique across the dataclasses, so one flat namespace serves for command-line flags,
keyword arguments, config keys and `run.json`. Each field's docstring is its `--help` text.

A setting that is missing from a stored run takes its default, so the default of a new setting must
preserve the previous behavior. Enable the new behavior in a preset.
"""

from uatr_keras.settings.architecture import BASELINE_MODEL, Architecture
from uatr_keras.settings.choices import Backend, ExperimentName, RawFormat
from uatr_keras.settings.front_end import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, FrontEnd
from uatr_keras.settings.run_settings import SETTING_TYPES, Settings
from uatr_keras.settings.runtime import RuntimeSettings
from uatr_keras.settings.source import LABEL_PARSING_SETTINGS, MAX_CHANNELS, Source
from uatr_keras.settings.split import Split
from uatr_keras.settings.training import TrainingSettings

__all__ = [
    "BASELINE_MODEL",
    "LABEL_PARSING_SETTINGS",
    "MAX_CHANNELS",
    "MAX_SAMPLE_RATE",
    "MIN_SAMPLE_RATE",
    "SETTING_TYPES",
    "Architecture",
    "Backend",
    "ExperimentName",
    "FrontEnd",
    "RawFormat",
    "RuntimeSettings",
    "Settings",
    "Source",
    "Split",
    "TrainingSettings",
]
