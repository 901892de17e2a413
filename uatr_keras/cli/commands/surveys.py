"""The commands that process a deployment: survey, review and simulate."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

import uatr_keras
from uatr_keras.cli.commands.base import AudioArgument, Command, CustomLayersFlag
from uatr_keras.cli.console import report_bad_files
from uatr_keras.surveys.settings import SurveySettings

DirectoryArgument = Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DIR")]


@dataclass(frozen=True, kw_only=True)
class Survey(Command):
    """Detect vessels and measure sound levels in a deployment, and label it with AIS."""

    audio: AudioArgument = ()
    """Audio files or directories. They are added to those of an existing survey in --out."""
    out: Path
    """New directory, or the directory of an existing survey to update."""
    follow: bool = False
    """Watch for new files until Ctrl-C, and print each transit after it ends."""
    prune: bool = False
    """Delete the stored measurements of audio files and AIS logs that no longer exist."""
    custom_layers: CustomLayersFlag = ()
    settings: SurveySettings = field(default_factory=SurveySettings)

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        return report_bad_files(uatr_keras.survey(self.audio, **explicit_arguments).bad_files)


@dataclass(frozen=True)
class Review(Command):
    """Play back and correct the transits of a survey in a web browser."""

    survey: DirectoryArgument
    """Survey directory."""
    port: int = 0
    """TCP port on localhost. 0 selects a free port."""
    browser: bool = True
    """Open the review page in the default browser."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        uatr_keras.review(self.survey, **explicit_arguments)
        return 0


@dataclass(frozen=True)
class Simulate(Command):
    """Generate a synthetic deployment with an AIS log, as input for survey and review."""

    out: DirectoryArgument
    """Output directory. It must be new, or contain only hidden files."""
    hours: float = 8.0
    """Duration of the deployment, in hours."""
    sample_rate: int = 8000
    """Sample rate of the audio, in Hz."""
    seed: int = 0
    """Random seed for the vessels and the ambient noise."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        uatr_keras.simulate(self.out, **explicit_arguments)
        return 0
