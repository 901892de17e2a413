"""The `embed` workflow: score audio, and write the embedding of each window."""

import dataclasses
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uatr_keras.inference.audio_input import AudioInput
from uatr_keras.inference.pipeline import diagnose_audio, load_inference_model, score_audio
from uatr_keras.inference.result_cache import open_resume_cache
from uatr_keras.inference.results import WindowPredictions
from uatr_keras.settings import Backend
from uatr_keras.storage.atomic import write_atomically
from uatr_keras.storage.overwrite_guard import guard_output
from uatr_keras.utils.diagnostics import log_diagnostics

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier

logger = logging.getLogger(__name__)

_STAGES = ("probabilities", "embedding")


def run_embedding(
    model: "str | Path | ShipClassifier",
    audio: AudioInput,
    *,
    output_path: Path,
    channel: int,
    hop_s: float | None,
    overwrite: bool,
    backend: Backend | None,
) -> list[str]:
    """Write the embeddings of `audio` to an `.npz` file, if any window was scored.

    Args:
        model: A run directory, a `.keras` file or a loaded model.
        audio: Files or a waveform.
        output_path: The file to write.
        channel: The 1-based channel to read.
        hop_s: Time between the starts of consecutive windows. None means no overlap.
        overwrite: Replace a file that is not an unmodified output of `embed`.
        backend: The Keras backend, or None for the default.

    Returns:
        The error message of each file that could not be decoded.

    Raises:
        UatrError: The model cannot be loaded, or `output_path` cannot be written.
    """
    inference_model = load_inference_model(model, _STAGES, backend)
    scorer = inference_model.create_scorer(
        channel=channel, hop_s=hop_s, extract_tonal_features=False
    )
    with (
        open_resume_cache(output_path, inference_model.path, [channel, hop_s, _STAGES]) as cache,
        # The embeddings of weeks of audio exceed memory, so they are spooled to disk.
        tempfile.TemporaryFile(dir=cache.directory if cache else None) as spool_file,
    ):
        predictions = []
        for recording, _ in score_audio(scorer, audio, cache):
            if recording.windows.embeddings is not None:
                spool_file.write(recording.windows.embeddings.tobytes())
            predictions.append(dataclasses.replace(recording.windows, embeddings=None))
        log_diagnostics(logger, diagnose_audio(audio, predictions, inference_model.metadata))
        window_count = sum(windows.window_count for windows in predictions)
        if window_count:
            spool_file.flush()
            embeddings = np.memmap(spool_file, np.float32, "r").reshape(window_count, -1)
            with guard_output(output_path, overwrite):
                _write_embeddings(output_path, embeddings, predictions)
            logger.info("Wrote %d embeddings of %d values to %s", *embeddings.shape, output_path)
    return [windows.error for windows in predictions if windows.error]


def _write_embeddings(
    path: Path, embeddings: np.ndarray, predictions: Sequence[WindowPredictions]
) -> None:
    audio_paths = [windows.path for windows in predictions]
    window_counts = [windows.window_count for windows in predictions]
    # Given a path, `np.savez` would append ".npz" to the temporary name of a pipe's content.
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(
            file,
            embedding=embeddings,
            path=np.repeat(audio_paths, window_counts),
            start_s=np.concatenate([windows.start_s for windows in predictions]),
            end_s=np.concatenate([windows.end_s for windows in predictions]),
        )
