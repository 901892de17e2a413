"""Selection of the reader for one `--data` path: a table, a survey or a directory."""

from dataclasses import replace
from pathlib import Path

from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.sources import deepship_public, directory_reader, manifest
from uatr_keras.datasets.sources.audio_index import AudioIndex
from uatr_keras.settings import Source
from uatr_keras.simulation.vessel_noise import get_simulated_dataset
from uatr_keras.storage.json_io import read_json
from uatr_keras.utils.validation import require


def read_data_path(data_path: Path | None, source: Source, segment_s: float) -> ClipTable:
    """Read the labels at `data_path` with the reader that matches it.

    Args:
        data_path: A label table, a survey directory or another directory. None selects the
            simulated dataset, or downloads the public DeepShip files if `source` selects DeepShip.
        source: The data settings.
        segment_s: Segment duration.

    Returns:
        The clips, without audio metadata or leakage links.

    Raises:
        UatrError: If `data_path` conflicts with `source.dataset`, does not exist, or has no valid
            labels.
    """
    if source.dataset == "simulated" or (source.dataset == "auto" and data_path is None):
        require(data_path is None, f"--dataset simulated does not accept --data, got {data_path}.")
        data_path = get_simulated_dataset() / "manifest.csv"
        source = replace(source, dataset="simulated")
    elif data_path is None:
        require(
            source.dataset == "deepship",
            f"--dataset {source.dataset} requires --data with the dataset's directory.",
        )
        data_path = deepship_public.download_audio()
    require(
        data_path.exists(),
        f"The data path {data_path} does not exist. Pass its current location as --data.",
    )
    if data_path.is_file():
        return manifest.list_clips(data_path, AudioIndex(data_path.parent), source, segment_s)
    if (data_path / "survey.json").is_file():
        return _read_survey(data_path, source, segment_s)
    return directory_reader.list_clips(data_path, source, segment_s)


def _read_survey(survey_directory: Path, source: Source, segment_s: float) -> ClipTable:
    """Read the manifest of `survey_directory` and the hash of its hydrophone response."""
    manifest_path = survey_directory / "manifest.csv"
    require(
        manifest_path.is_file(),
        f"The survey {survey_directory} has no labels yet. Run it again with --ais, or run: "
        f"uatr review {survey_directory}",
    )
    clip_table = manifest.list_clips(manifest_path, AudioIndex(survey_directory), source, segment_s)
    response_hash = read_json(survey_directory / "survey.json").get("response") or ""
    return replace(clip_table, survey_response_hashes=(response_hash,))
