"""The per-recorder input of the plots and level tables in a survey's report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from uatr_keras.surveys.presence import compute_minute_vessel_mask, group_transits_by_recorder
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.results import SurveyResults
from uatr_keras.surveys.transits import Transit


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Per-minute levels and transits on one time axis.

    Attributes:
        name: The name in section titles.
        recorder: The recorder, or None for the concatenation of all files without timestamps.
        times: Start of each minute, shape `(minutes,)`.
        levels_db: Broadband and decidecade levels, shape `(minutes, 1 + decidecades)`.
        spectrogram_db: Level per Hz in each spectrogram band, shape `(minutes, bands)`.
        has_vessel: Whether a transit overlaps each minute, shape `(minutes,)`.
        transits: The transits on this time axis.
    """

    name: str
    recorder: Recorder | None
    times: np.ndarray
    levels_db: np.ndarray
    spectrogram_db: np.ndarray
    has_vessel: np.ndarray
    transits: tuple[Transit, ...]


def build_timelines(results: SurveyResults, transits: Sequence[Transit]) -> list[Timeline]:
    """Split the levels in `results` and the reviewed `transits` by recorder.

    Returns:
        A timeline for each recorder with a clock, longest first, then one for all other files.
    """
    times = results.arrays.times
    levels_db = results.arrays.levels_db
    spectrogram_db = results.arrays.spectrogram_db
    row_boundaries = np.searchsorted(
        results.arrays.recorder_indices, np.arange(len(results.recorders) + 1)
    )
    timelines: list[Timeline] = []
    untimed_timelines: list[Timeline] = []
    recorder_groups = group_transits_by_recorder(results.recorders, transits)
    for index, (recorder, recorder_transits) in enumerate(recorder_groups):
        rows = slice(row_boundaries[index], row_boundaries[index + 1])
        timeline = Timeline(
            name=recorder.name,
            recorder=recorder,
            times=times[rows],
            levels_db=levels_db[rows],
            spectrogram_db=spectrogram_db[rows],
            has_vessel=compute_minute_vessel_mask(recorder, recorder_transits, times[rows]),
            transits=tuple(recorder_transits),
        )
        if recorder.has_clock:
            timelines.append(timeline)
        else:
            untimed_timelines.append(timeline)
    timelines.sort(key=lambda timeline: -len(timeline.times))
    if untimed_timelines:
        timelines.append(_concatenate_timelines("files without timestamps", untimed_timelines))
    return timelines


def _concatenate_timelines(name: str, timelines: Sequence[Timeline]) -> Timeline:
    """Concatenate `timelines` so that each starts one minute after the previous one."""
    shifted_times = []
    shifted_transits = []
    shift_s = 0.0
    for timeline in timelines:
        shifted_times.append(timeline.times + shift_s)
        shifted_transits += [
            replace(
                transit,
                start=transit.start + shift_s,
                peak=transit.peak + shift_s,
                end=transit.end + shift_s,
            )
            for transit in timeline.transits
        ]
        shift_s += timeline.times.max(initial=0) + 60
    return Timeline(
        name=name,
        recorder=None,
        times=np.concatenate(shifted_times),
        levels_db=np.concatenate([timeline.levels_db for timeline in timelines]),
        spectrogram_db=np.concatenate([timeline.spectrogram_db for timeline in timelines]),
        has_vessel=np.concatenate([timeline.has_vessel for timeline in timelines]),
        transits=tuple(shifted_transits),
    )
