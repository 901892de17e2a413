"""A conventional librosa feature pipeline, which `uatr prepare` is timed against.

python -m benchmarks.reference_pipelines PRESET DATASET_DIRECTORY OUTPUT_DIRECTORY
"""

import sys
import time
import warnings
from pathlib import Path

import librosa
import numpy as np

from uatr_keras.settings import FrontEnd
from uatr_keras.settings.presets import PRESETS


def compute_log_mels(path: Path, front_end: FrontEnd) -> np.ndarray:
    """Return the log-Mel spectrograms `(segments, frames, bands)` of the audio file `path`."""
    samples, _ = librosa.load(path, sr=front_end.sample_rate)
    segment_count = len(samples) // front_end.segment_samples
    samples = samples[: segment_count * front_end.segment_samples]
    segments = samples.reshape(-1, front_end.segment_samples)
    mel_power = librosa.feature.melspectrogram(
        y=segments - segments.mean(axis=1, keepdims=True),
        sr=front_end.sample_rate,
        n_fft=front_end.fft_samples,
        win_length=front_end.frame_samples,
        hop_length=front_end.hop_samples,
        window="hamming",
        center=False,
        n_mels=front_end.num_bands,
        fmin=front_end.min_hz,
        htk=True,
        norm=None,
    )
    return np.log(mel_power + 1e-10).swapaxes(1, 2)


def extract_features(preset: str, dataset_directory: str, output_directory: str) -> None:
    """Save the spectrograms of each file in `dataset_directory`, and print the elapsed seconds."""
    paths = sorted(Path(dataset_directory).glob("*/*.wav"))
    front_end = PRESETS[preset].front_end
    compute_log_mels(paths[0], front_end)  # Warm-up, which is not timed.
    start_time = time.perf_counter()
    for index, path in enumerate(paths):
        np.save(Path(output_directory, f"{index}.npy"), compute_log_mels(path, front_end))
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Empty filters")
    extract_features(*sys.argv[1:])
