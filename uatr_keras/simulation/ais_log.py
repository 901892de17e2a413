"""The AIS log of a synthetic deployment."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np

from uatr_keras.simulation.deployment import POSITION, START_TIME, Vessel
from uatr_keras.storage.csv_io import write_csv
from uatr_keras.utils.units import KNOT_M_PER_S

_METERS_PER_DEGREE = 111_195
_TANKER_TYPE_CODE = 80
_BASE_STATION_MMSI = 3_160_001
_MOORED_TANKER_MMSI = 316_999_999
_AIS_HEADER = ["MMSI", "BaseDateTime", "LAT", "LON", "SOG", "VesselName", "VesselType"]
# Duration of a vessel's track before and after its closest approach.
_TRACK_MARGIN_S = 1500
_MOVING_REPORT_INTERVAL_S = 30
# Duration of the stationary transmitters' reports before and after the deployment.
_LOG_MARGIN_S = 1800
_STATIONARY_REPORT_INTERVAL_S = 180


def write_ais_log(path: Path, vessels: Sequence[Vessel], hours: float) -> None:
    """Write an AIS log in MarineCadastre's CSV format, with a base station and a moored tanker.

    Args:
        path: Output file.
        vessels: Result of `schedule_vessels`. Vessels without an MMSI are omitted.
        hours: Duration of the deployment.
    """
    end_s = round(3600 * hours) + _LOG_MARGIN_S
    times_s = range(-_LOG_MARGIN_S, end_s, _STATIONARY_REPORT_INTERVAL_S)
    rows = [
        _format_report(_BASE_STATION_MMSI, time_s, east_m=5000, north_m=-6000) for time_s in times_s
    ]
    rows += [
        _format_report(
            _MOORED_TANKER_MMSI,
            time_s,
            east_m=-900,
            north_m=-700,
            vessel_name="SIMULATED MOORED",
            type_code=_TANKER_TYPE_CODE,
        )
        for time_s in times_s
    ]
    for vessel_index, vessel in enumerate(vessels):
        rows += _iter_vessel_reports(vessel_index, vessel)
    time_column = _AIS_HEADER.index("BaseDateTime")
    write_csv(path, [_AIS_HEADER, *sorted(rows, key=lambda row: row[time_column])])


def _iter_vessel_reports(vessel_index: int, vessel: Vessel) -> Iterator[list]:
    """Yield the AIS rows of `vessel`: eastbound if `vessel_index` is even, else westbound."""
    if not vessel.mmsi:
        return
    direction = 1 if vessel_index % 2 == 0 else -1
    for offset_s in range(-_TRACK_MARGIN_S, _TRACK_MARGIN_S, _MOVING_REPORT_INTERVAL_S):
        yield _format_report(
            vessel.mmsi,
            round(vessel.peak_s) + offset_s,
            east_m=direction * offset_s * vessel.speed_knots * KNOT_M_PER_S,
            north_m=vessel.closest_m,
            speed_knots=vessel.speed_knots,
            vessel_name=f"SIMULATED {vessel_index + 1}",
            type_code=vessel.type_code,
        )


def _format_report(
    mmsi: int,
    time_s: float,
    *,
    east_m: float,
    north_m: float,
    speed_knots: float = 0,
    vessel_name: str = "",
    type_code: int | str = "",
) -> list:
    """Return the AIS row at `time_s` after `START_TIME` and the given offsets from `POSITION`."""
    latitude = POSITION[0] + north_m / _METERS_PER_DEGREE
    longitude = POSITION[1] + east_m / _METERS_PER_DEGREE / np.cos(np.radians(POSITION[0]))
    return [
        mmsi,
        f"{START_TIME + timedelta(seconds=time_s):%Y-%m-%dT%H:%M:%S}",
        round(latitude, 5),
        round(float(longitude), 5),
        round(speed_knots, 1),
        vessel_name,
        type_code,
    ]
