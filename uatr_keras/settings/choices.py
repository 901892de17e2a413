"""The allowed values of options that both the CLI and the public functions declare."""

from typing import Literal

Backend = Literal["jax", "torch", "tensorflow"]
ExperimentName = Literal["ablation", "cnns", "width", "heads", "depth"]
# FFmpeg's names for PCM sample formats.
RawFormat = Literal["s16le", "s24le", "s32le", "f32le", "s16be"]
