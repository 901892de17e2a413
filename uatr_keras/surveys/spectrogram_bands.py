"""The frequency bands of a survey's stored long-term spectrogram."""

from uatr_keras.acoustics.sound_levels import BAND_EDGES_HZ

# Number of adjacent sound-level bands that are summed into one spectrogram band.
BANDS_PER_SPECTROGRAM_BAND = 3
SPECTROGRAM_EDGES_HZ = BAND_EDGES_HZ[::BANDS_PER_SPECTROGRAM_BAND]
