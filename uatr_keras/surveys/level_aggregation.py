"""Aggregation of the band powers of one recorder's files into calibrated levels per minute."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uatr_keras.acoustics import sound_levels
from uatr_keras.acoustics.sensitivity import Sensitivity
from uatr_keras.acoustics.sound_levels import BAND_CENTERS_HZ, BANDS_PER_DECIDECADE
from uatr_keras.surveys.results import LevelSeries
from uatr_keras.surveys.spectrogram_bands import BANDS_PER_SPECTROGRAM_BAND, SPECTROGRAM_EDGES_HZ

_BAND_COUNT = len(BAND_CENTERS_HZ)
_VESSEL_BAND_MASK = (BAND_CENTERS_HZ > 20) & (BAND_CENTERS_HZ < 1500)
# Completed minutes are reduced in chunks of at least this many rows, which bounds memory use.
_MIN_CHUNK_ROWS = 500
_MIN_POWER = 1e-30

# A transit's background level is a percentile of the minutes within this time of its peak.
_BACKGROUND_RADIUS_S = 5400
_BACKGROUND_PERCENTILE = 20
_MIN_BACKGROUND_MINUTES = 20
_PEAK_RADIUS_S = 60
# A minute overlaps an interval if it starts less than 60 s before it.
_MINUTE_OVERLAP_S = 59.9


@dataclass(frozen=True, eq=False)
class RecorderLevels:
    """The sound levels of one recorder.

    Attributes:
        level_series: The levels that the survey stores.
        vessel_band_db: `(minutes,)`, the level from 20 to 1,500 Hz.
    """

    level_series: LevelSeries
    vessel_band_db: np.ndarray

    def compute_excess_level_db(self, start: float, peak: float, end: float) -> float | None:
        """Return the highest one-minute level near `peak`, minus the background level.

        Args:
            start: The transit's start, on the recorder's time axis.
            peak: The transit's peak, on the recorder's time axis.
            end: The transit's end, on the recorder's time axis.

        Returns:
            The difference in dB, or None if too few minutes were recorded around `peak`.
        """
        background_db = self._select_vessel_band_db(
            peak - _BACKGROUND_RADIUS_S, peak + _BACKGROUND_RADIUS_S
        )
        transit_db = self._select_vessel_band_db(
            max(start, peak - _PEAK_RADIUS_S) - _MINUTE_OVERLAP_S, min(end, peak + _PEAK_RADIUS_S)
        )
        if len(background_db) < _MIN_BACKGROUND_MINUTES or not len(transit_db):
            return None
        excess_db = transit_db.max() - np.percentile(background_db, _BACKGROUND_PERCENTILE)
        return round(float(excess_db), 1)

    def compute_spectral_shape(self, time: float) -> np.ndarray:
        """Return the zero-mean spectrum in dB of the minute that contains `time`, as float16."""
        if not len(self.level_series.times):
            return np.zeros(len(SPECTROGRAM_EDGES_HZ) - 1, np.float16)
        minute_index = max(int(np.searchsorted(self.level_series.times, time, "right")) - 1, 0)
        spectrum_db = self.level_series.spectrogram_db[minute_index].astype(np.float32)
        return np.nan_to_num(spectrum_db - np.nanmean(spectrum_db)).astype(np.float16)

    def _select_vessel_band_db(self, start: float, end: float) -> np.ndarray:
        """Return `vessel_band_db` for the minutes that begin between `start` and `end`."""
        start_index, end_index = np.searchsorted(self.level_series.times, [start, end])
        return self.vessel_band_db[start_index:end_index]


def aggregate_levels(
    levels_by_file: Iterable[sound_levels.MinuteLevels],
    start_times: Sequence[float],
    sensitivity: Sensitivity | None,
) -> RecorderLevels:
    """Combine the levels of one recorder's files. A minute in two files gets their mean power.

    Args:
        levels_by_file: The uncalibrated band powers of each file, in chronological order.
        start_times: The start of each file on the recorder's time axis.
        sensitivity: The calibration, or None for levels relative to full scale.

    Returns:
        The levels of each recorded minute, sorted by time.
    """
    if sensitivity:
        gains = 10 ** (sensitivity.interpolate_db(BAND_CENTERS_HZ) / 10)
    else:
        gains = np.ones(_BAND_COUNT)
    chunks = []
    # One row per minute and file, for the minutes that have not been reduced yet.
    times = np.empty(0)
    durations_s = np.empty(0)
    energy = np.empty((0, _BAND_COUNT))
    for levels, start_time in zip(levels_by_file, start_times, strict=True):
        file_times = 60 * (start_time // 60 + levels.minute_indices)
        band_count = levels.band_power.shape[1]
        file_energy = np.full((len(file_times), _BAND_COUNT), np.nan)
        file_energy[:, :band_count] = (
            levels.band_power * gains[:band_count] * levels.durations_s[:, None]
        )

        is_complete = times < file_times.min(initial=np.inf)
        if is_complete.sum() > _MIN_CHUNK_ROWS:
            chunks.append(
                _reduce_minutes(times[is_complete], durations_s[is_complete], energy[is_complete])
            )
            times = times[~is_complete]
            durations_s = durations_s[~is_complete]
            energy = energy[~is_complete]
        times = np.concatenate([times, file_times])
        durations_s = np.concatenate([durations_s, levels.durations_s])
        energy = np.concatenate([energy, file_energy])
    chunks.append(_reduce_minutes(times, durations_s, energy))
    return RecorderLevels(
        level_series=LevelSeries.from_chunks([chunk.level_series for chunk in chunks]),
        vessel_band_db=np.concatenate([chunk.vessel_band_db for chunk in chunks]),
    )


def _reduce_minutes(
    times: np.ndarray, durations_s: np.ndarray, energy: np.ndarray
) -> RecorderLevels:
    """Sum the rows of `energy`, `(rows, bands)`, that have equal `times`, and convert to dB."""
    minute_times, minute_indices = np.unique(times, return_inverse=True)
    minute_durations_s = np.bincount(minute_indices, durations_s, len(minute_times))
    power = np.zeros((len(minute_times), _BAND_COUNT))
    np.add.at(power, minute_indices, energy)
    power /= minute_durations_s[:, None]

    # The last measured band extends above the Nyquist frequency, so it becomes NaN too.
    is_complete_band = np.isfinite(np.roll(power, -1, axis=1))
    complete_power = np.where(is_complete_band, power, np.nan)
    decidecade_power = _sum_adjacent_bands(complete_power, BANDS_PER_DECIDECADE)
    spectrogram_power = _sum_adjacent_bands(complete_power, BANDS_PER_SPECTROGRAM_BAND)
    spectral_density = spectrogram_power / np.diff(SPECTROGRAM_EDGES_HZ)
    level_series = LevelSeries(
        times=minute_times,
        durations_s=minute_durations_s,
        levels_db=_convert_to_db(np.column_stack([np.nansum(power, axis=1), decidecade_power])),
        spectrogram_db=_convert_to_db(spectral_density).astype(np.float16),
    )
    return RecorderLevels(
        level_series, _convert_to_db(np.nansum(power[:, _VESSEL_BAND_MASK], axis=1))
    )


def _sum_adjacent_bands(power: np.ndarray, bands_per_group: int) -> np.ndarray:
    return power.reshape(len(power), _BAND_COUNT // bands_per_group, bands_per_group).sum(axis=2)


def _convert_to_db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, _MIN_POWER), dtype=np.float32)
