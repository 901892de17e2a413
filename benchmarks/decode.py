"""Decode and resample a directory of audio on all cores, as a lower bound on `predict` time.

python -m benchmarks.decode DIRECTORY
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import soxr

_TARGET_SAMPLE_RATE = 16_000
_BLOCK_FRAMES = 2**18


def decode_file(path: Path) -> None:
    """Decode and resample the mono file `path` block by block, and discard the samples."""
    with soundfile.SoundFile(path) as file:
        resampler = soxr.ResampleStream(file.samplerate, _TARGET_SAMPLE_RATE, 1, dtype="float32")
        dtype, scale = ("int16", 2**-15) if file.subtype == "PCM_16" else ("float32", 1)
        while len(block := file.read(_BLOCK_FRAMES, dtype)):
            resampler.resample_chunk(block * np.float32(scale))


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        list(executor.map(decode_file, sorted(Path(sys.argv[1]).iterdir())))
