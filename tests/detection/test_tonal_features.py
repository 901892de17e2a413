import numpy as np

from tests.support import SAMPLE_RATE, make_tonal_waveform
from uatr_keras.detection.tonal_features import TonalFeatureExtractor


def extract_features(*chunks):
    extractor = TonalFeatureExtractor(SAMPLE_RATE)
    for chunk in chunks:
        extractor.add_samples(chunk.astype("float32"))
    return extractor.flush_features()


def test_tonal_features_are_independent_of_chunk_boundaries():
    samples = make_tonal_waveform(0, 13.3)
    expected = extract_features(samples)
    actual = extract_features(*np.array_split(samples, 37))
    assert len(expected) == 3
    np.testing.assert_array_equal(actual.half_spectra_db, expected.half_spectra_db)
