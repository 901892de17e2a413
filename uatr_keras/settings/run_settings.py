"""The complete settings of a run, and their flat representation by name."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uatr_keras.settings.architecture import Architecture
from uatr_keras.settings.front_end import FrontEnd
from uatr_keras.settings.source import Source
from uatr_keras.settings.split import Split
from uatr_keras.settings.training import TrainingSettings
from uatr_keras.utils.validation import require_known_setting


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All settings that define a run, in groups.

    Attributes:
        source: The input recordings and their labels.
        front_end: The conversion of waveforms to spectrograms.
        architecture: The network.
        recipe: Optimization, augmentation, calibration and fine-tuning.
        splitting: The selection of the test split.
    """

    source: Source = field(default_factory=Source)
    front_end: FrontEnd = field(default_factory=FrontEnd)
    architecture: Architecture = field(default_factory=Architecture)
    recipe: TrainingSettings = field(default_factory=TrainingSettings)
    splitting: Split = field(default_factory=Split)

    def to_flat_dict(self) -> dict[str, Any]:
        """Return the settings of all groups by name, as the JSON values that `run.json` stores."""
        values_by_name = {
            name: str(value) if isinstance(value, Path) else value
            for group in dataclasses.asdict(self).values()
            for name, value in group.items()
        }
        return values_by_name | {"data": self.source.serialized_data}

    def replace_fields(self, **overrides: Any) -> "Settings":
        """Return a copy with `overrides` applied, each to the group that has a field of its name.

        Raises:
            UatrError: A name is unknown, or a value is invalid.
        """
        for name in overrides:
            require_known_setting(name, SETTING_TYPES)
        groups = {}
        for group_name, group in vars(self).items():
            group_overrides = {name: overrides[name] for name in overrides if name in vars(group)}
            groups[group_name] = dataclasses.replace(group, **group_overrides)
        return Settings(**groups)


SETTING_TYPES = {
    setting.name: setting.type
    for group in vars(Settings()).values()
    for setting in dataclasses.fields(group)
}
"""The type annotation of each setting in `Settings`, by name."""
