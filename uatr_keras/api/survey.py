"""`survey`: detect transits, measure sound levels and generate AIS labels for a deployment."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uatr_keras.api.arguments import public_api
from uatr_keras.reports.survey_outputs import write_survey_outputs
from uatr_keras.surveys.pipeline import run_survey
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.surveys.transits import Transit
from uatr_keras.utils.diagnostics import format_diagnostics
from uatr_keras.utils.validation import require


@dataclass(frozen=True)
class Survey:
    """The result of `survey`.

    Attributes:
        folder: The survey directory.
        recorders: The surveyed recorders.
        transits: The vessel transits, with any reviews applied. A transit's `recorder` is an index
            into `recorders`.
        notes: The text of each warning.
        bad_files: The error message of each file that could not be decoded completely.
    """

    folder: Path
    recorders: list[Recorder]
    transits: list[Transit]
    notes: list[str]
    bad_files: list[str]


@public_api(vars(SurveySettings()))
def survey(
    audio: Sequence[Path] = (),
    *,
    out: str | Path,
    follow: bool = False,
    prune: bool = False,
    **settings: Any,
) -> Survey:
    """Detect vessel transits and measure sound levels, and with AIS generate training labels.

    Args:
        audio: Files or directories. They are added to those of an existing survey in `out`.
        out: A new or empty directory, or an existing survey to update.
        follow: Poll for new files until interrupted, and log each transit once it has ended.
        prune: Drop the stored data of audio files and AIS logs that no longer exist.
        **settings: Any field of `SurveySettings`, such as `sensitivity=-176`. The values are
            stored, and apply to later runs with the same `out`.

    Returns:
        The recorders, transits and warnings. The tables and the report are written to `out`.

    Raises:
        UatrError: An argument is invalid, no audio file can be decoded, or a recorder's transit
            times match AIS only with a different `utc_offset`.

    Example:
        result = uatr_keras.survey("recordings", out="site", ais="ais", position=(48.5, -123.2))
        print(len(result.transits), "transits")
    """
    directory = SurveyDirectory(Path(out))
    stored_config = directory.load_config()
    for path in audio:
        require(path.exists(), f"The audio path {path} does not exist.")
    sources = [*map(Path, stored_config.audio_paths), *(path.resolve() for path in audio)]
    require(bool(sources), f"A new survey in {out} requires at least one audio file or directory.")
    merged_settings = _merge_settings(stored_config.settings, settings)
    require(
        not merged_settings.ais or merged_settings.position is not None,
        "--ais requires --position LAT,LON.",
    )
    outcome = run_survey(
        directory,
        list(dict.fromkeys(sources)),
        merged_settings,
        is_new=not stored_config.audio_paths,
        follow=follow,
        prune=prune,
        write_outputs=functools.partial(write_survey_outputs, include_levels=True),
    )
    return Survey(
        folder=directory.path,
        recorders=list(outcome.analysis.results.recorders),
        transits=list(outcome.transits),
        notes=format_diagnostics(outcome.diagnostics),
        bad_files=list(outcome.error_messages),
    )


def _merge_settings(
    stored_settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> SurveySettings:
    """Apply `overrides` to `stored_settings`. AIS logs are appended instead of replaced."""
    merged_settings = {**stored_settings, **overrides}
    position = overrides.get("position")
    if isinstance(position, tuple | list):
        merged_settings["position"] = ",".join(map(str, position))
    if overrides.get("sensitivity") is not None:
        sensitivity = str(overrides["sensitivity"])
        if Path(sensitivity).is_file():
            sensitivity = str(Path(sensitivity).resolve())
        merged_settings["sensitivity"] = sensitivity
    ais_argument = overrides.get("ais") or ()
    new_logs = [ais_argument] if isinstance(ais_argument, str | Path) else list(ais_argument)
    for path in new_logs:
        require(Path(path).exists(), f"The AIS log {path} does not exist.")
    merged_settings["ais"] = [*stored_settings.get("ais", ()), *new_logs]
    return SurveySettings(**merged_settings)
