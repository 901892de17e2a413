import numpy as np

import uatr_keras
from tests.support import make_waveform, write_audio_file


def test_embed_writes_embedding_layer_output_per_window(run, model, tmp_path):
    samples = make_waveform(0, 3, "tug")
    audio_path = write_audio_file(tmp_path / "a.wav", samples, subtype="FLOAT")
    output_path = tmp_path / "embeddings.npz"
    assert uatr_keras.embed(run.folder, audio_path, out=output_path) == []
    expected = model.get_layer("embedding").predict_on_batch(samples.reshape(3, -1))
    with np.load(output_path) as actual:
        np.testing.assert_allclose(actual["embedding"], expected, atol=1e-5)
        assert actual["end_s"].tolist() == [1, 2, 3]
        assert actual["path"].tolist() == [str(audio_path)] * 3
