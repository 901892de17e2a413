import numpy as np

from uatr_keras.layers import SinusoidPositions


def test_position_table_is_initialized_with_sinusoids():
    table = np.array(SinusoidPositions()(np.zeros((1, 5, 4), "float32")))[0]
    expected = [np.sin(3), np.cos(3), np.sin(0.03), np.cos(0.03)]
    np.testing.assert_allclose(table[3], expected, rtol=1e-5)
