import numpy as np

from uatr_keras.layers import SpectrogramMasks


def test_shuffling_permutes_frames_and_preserves_padding():
    image = np.tile(np.arange(8.0)[:, None, None], (2, 1, 3, 1))
    actual = np.array(SpectrogramMasks(0, 0, shuffled_frames=6, seed=0)(image, training=True))
    np.testing.assert_array_equal(np.sort(actual, axis=1), image)
    np.testing.assert_array_equal(actual[:, 6:], image[:, 6:])
    assert (actual == actual[:, :, :1]).all()
    assert (actual[0] != actual[1]).any()


def test_masking_zeroes_one_interval_per_axis_only_in_training():
    image = np.ones((2000, 40, 30, 1), "float32")
    layer = SpectrogramMasks(frame_mask=10, band_mask=6, seed=0)
    assert np.all(layer(image))
    masked_image = np.array(layer(image, training=True))[..., 0]
    for reduced_axis, width_limit in ((2, 10), (1, 6)):
        is_masked = ~masked_image.any(axis=reduced_axis)
        width_fractions = np.bincount(is_masked.sum(axis=1)) / len(is_masked)
        expected = np.full(width_limit, 1 / width_limit)
        np.testing.assert_allclose(width_fractions, expected, atol=0.03)
        edge_counts = np.abs(np.diff(is_masked.astype(int))).sum(axis=1)
        assert edge_counts.max() == 2
