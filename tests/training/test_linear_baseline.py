import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import TINY_FRONT_END
from uatr_keras.settings import Settings
from uatr_keras.training.linear_baseline import compute_linear_logits, fit_linear_model


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_linear_model_without_missing_bands_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 90, p=[0.6, 0.3, 0.1])
    class_slopes = labels[:, None] * np.linspace(0, 1, 32)
    spectra = (rng.standard_normal((90, 32)) + class_slopes).astype("float32")
    normalized_spectra = spectra - spectra.mean(axis=1, keepdims=True)
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced"))
    expected = reference.fit(normalized_spectra, labels).predict_proba(normalized_spectra)

    settings = Settings().replace_fields(**TINY_FRONT_END)
    linear_model = fit_linear_model(settings, spectra, labels, usable_band_mask=None)
    actual = softmax(compute_linear_logits(linear_model, spectra), axis=1)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    spectrograms = np.repeat(spectra[:, None], 32, axis=1)
    np.testing.assert_allclose(softmax(linear_model(spectrograms), axis=1), expected, atol=1e-3)
