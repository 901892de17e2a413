"""Writers of `transits.csv`, `presence.csv` and `levels.csv`, as defined in docs/survey.md."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from uatr_keras.storage.csv_io import format_class_columns, write_csv
from uatr_keras.storage.overwrite_guard import back_up_if_modified
from uatr_keras.surveys.presence import compute_hourly_presence, group_transits_by_recorder
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.results import SurveyResults
from uatr_keras.surveys.transits import Transit

_RowIterator = Iterator[Sequence[object]]

_TRANSIT_COLUMNS = (
    *("recorder", "start", "peak", "end", "file", "offset_s", "peak_offset_s", "duration_s"),
    *("over_background_db", "vessel_score", "class", "class_from", "model_class", "model_score"),
    *("ais", "mmsi", "name", "type", "type_code", "closest_m", "speed_knots", "vessel"),
)
_PRESENCE_COLUMNS = ("recorder", "hour", "offset_s", "minutes_recorded", "minutes_with_vessel")
_LEVEL_COLUMNS = ("recorder", "time", "offset_s", "seconds", "unit", "broadband")


def write_transit_table(
    path: Path, recorders: Sequence[Recorder], transits: Sequence[Transit]
) -> None:
    """Write one row to `path` for each of `transits`, whose `recorder` indexes `recorders`."""
    _write_table(path, _iter_transit_rows(recorders, transits))


def write_presence_table(
    path: Path, recorders: Sequence[Recorder], transits: Sequence[Transit]
) -> None:
    """Write the minutes with `transits` to `path`, in one row for each hour of `recorders`."""
    _write_table(path, _iter_presence_rows(recorders, transits))


def write_level_table(path: Path, results: SurveyResults) -> None:
    """Write the sound levels in `results` to `path`, in one row for each recorder and minute."""
    _write_table(path, _iter_level_rows(results))


def _write_table(path: Path, rows: _RowIterator) -> None:
    with back_up_if_modified(path):
        write_csv(path, rows)


def _format_time_cells(recorder: Recorder, time: float) -> tuple[str, str]:
    """Return `time` as a timestamp cell and an offset cell, of which one is empty."""
    if recorder.has_clock:
        return recorder.iso(time).replace(".000", ""), ""
    return "", f"{time:.0f}"


def _iter_transit_rows(recorders: Sequence[Recorder], transits: Sequence[Transit]) -> _RowIterator:
    yield _TRANSIT_COLUMNS
    for transit in transits:
        recorder = recorders[transit.recorder]
        file_index, offset_s = recorder.locate_time(transit.start)
        peak_offset_s = offset_s + transit.peak - transit.start
        yield [
            recorder.name,
            *map(recorder.iso, (transit.start, transit.peak, transit.end)),
            recorder.files[file_index].path,
            *np.round([offset_s, peak_offset_s, transit.end - transit.start], 3).tolist(),
            transit.level_db,
            transit.vessel_score,
            transit.label,
            transit.label_source,
            transit.model_class,
            transit.score,
            transit.ais,
            transit.mmsi,
            transit.ais_name,
            transit.ais_class,
            transit.ais_type_code,
            transit.closest_m,
            transit.speed_knots,
            transit.reviewed_name,
        ]


def _iter_presence_rows(recorders: Sequence[Recorder], transits: Sequence[Transit]) -> _RowIterator:
    class_names = sorted({transit.label for transit in transits})
    class_columns = [f"minutes_{class_name}" for class_name in class_names]
    yield [*_PRESENCE_COLUMNS, *format_class_columns(class_columns, list(_PRESENCE_COLUMNS))]
    for recorder, recorder_transits in group_transits_by_recorder(recorders, transits):
        presence = compute_hourly_presence(recorder, recorder_transits, class_names)
        durations_s = np.column_stack(
            [presence.recorded_s, presence.vessel_s, *presence.vessel_s_by_class.values()]
        )
        hourly_minutes = np.round(durations_s / 60, 2).tolist()
        for hour_start, minutes in zip(presence.hour_starts, hourly_minutes, strict=True):
            recorded_minutes, *vessel_minutes = minutes
            # In an hour without audio, presence is unknown rather than zero.
            vessel_cells = vessel_minutes if recorded_minutes else [""] * len(vessel_minutes)
            time_cells = _format_time_cells(recorder, hour_start)
            yield [recorder.name, *time_cells, recorded_minutes, *vessel_cells]


def _iter_level_rows(results: SurveyResults) -> _RowIterator:
    from uatr_keras.acoustics.sound_levels import format_nominal_frequency

    arrays = results.arrays
    levels_db = arrays.levels_db
    # Bands above every recorder's Nyquist frequency get no column.
    column_count = int(np.isfinite(levels_db).any(axis=0).sum())
    band_columns = [
        f"{format_nominal_frequency(band_index)}_hz" for band_index in range(column_count - 1)
    ]
    yield [*_LEVEL_COLUMNS, *band_columns]
    for recorder_index, time, duration_s, minute_levels_db in zip(
        arrays.recorder_indices, arrays.times, arrays.durations_s, levels_db, strict=True
    ):
        recorder = results.recorders[recorder_index]
        rounded_levels_db = minute_levels_db[:column_count].astype(float).round(2).tolist()
        yield [
            recorder.name,
            *_format_time_cells(recorder, time),
            round(duration_s),
            results.metadata.level_unit,
            *["" if math.isnan(level_db) else level_db for level_db in rounded_levels_db],
        ]
