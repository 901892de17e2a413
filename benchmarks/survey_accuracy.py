"""The accuracy tables of `benchmarks.surveys`: AIS labels, and fine-tuning at a new site."""

import collections
import csv
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile

import uatr_keras
from benchmarks import deployments
from benchmarks.commands import Row
from benchmarks.deployments import PEAK_TOLERANCE_S, SAMPLE_RATE, SourceAudio
from uatr_keras.simulation import deployment
from uatr_keras.simulation.ais_log import write_ais_log
from uatr_keras.storage.csv_io import write_csv
from uatr_keras.surveys.transits import AIS_MATCHED, AIS_NO_VESSEL, Transit

# The waveform and the AIS ship type code of one vessel.
VesselSource = tuple[np.ndarray, int]

_TYPE_CODES_BY_CLASS = {"Cargo": 70, "Passengership": 60, "Tanker": 80, "Tug": 52}
_DEPLOYMENT_HOURS = 8
_HOURS_PER_VESSEL = 0.44
_SOURCE_DURATION_S = 120
# A label is compared with every vessel that peaks within this margin of the label's interval.
_LABEL_MARGIN_S = 300
_WRONG_UTC_OFFSET_H = 7
_LATITUDE_ERROR_DEG = 0.45  # 50 km.
# A hydrophone with a high-pass filter and a resonance: gain in dB by frequency in Hz.
_HYDROPHONE_RESPONSE_DB = {0: -40, 20: -24, 150: 0, 500: 0, 700: 9, 1000: 0, 2000: -6}
_LABEL_TABLE_COLUMNS = (
    "deployments",
    "with AIS",
    "with AIS, correct",
    "without AIS",
    "without AIS, correct",
    "false transits",
    "labels",
    "wrong labels",
    "clock error detected",
    "position error detected",
)


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    """Read the CSV file `path` as one dictionary per row."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def measure_ais_labels(
    work_directory: Path, clips_directory: Path, background_directory: Path, start_seed: int
) -> Iterator[Row]:
    """Yield one row that scores the AIS labels of one simulated deployment per weather clip.

    Args:
        work_directory: A directory for temporary files.
        clips_directory: Real vessel clips with a `manifest.csv`.
        background_directory: Real background clips in the subdirectory `weather`.
        start_seed: The seed of the first deployment.
    """
    source_audio = SourceAudio.from_directories(clips_directory, background_directory)
    type_codes = {
        row["recording"]: _TYPE_CODES_BY_CLASS[row["label"]]
        for row in read_csv_rows(clips_directory / "manifest.csv")
    }
    site_directory = work_directory / "site"
    counts = collections.Counter()
    for seed, weather_clip in enumerate(source_audio.weather_clips.values(), start_seed):
        vessels = _write_deployment(site_directory, source_audio, type_codes, weather_clip, seed)
        counts += _score_survey(site_directory, vessels)
        shutil.rmtree(site_directory)
    yield {column: counts[column] for column in _LABEL_TABLE_COLUMNS}


def _write_deployment(
    site_directory: Path,
    source_audio: SourceAudio,
    type_codes: dict[str, int],
    weather_clip: np.ndarray,
    seed: int,
) -> list[deployment.Vessel]:
    """Write a deployment of recorded vessels to `site_directory`, and return the vessels."""
    rng = np.random.default_rng(seed)
    recording_names = rng.permutation(list(type_codes))

    def generate_source(vessel_index: int) -> VesselSource:
        recording_name = recording_names[vessel_index]
        clips = source_audio.vessel_clips[recording_name]
        waveform = deployments.splice_random_excerpts(clips, _SOURCE_DURATION_S, rng)
        return waveform, type_codes[recording_name]

    vessels = deployment.schedule_vessels(_DEPLOYMENT_HOURS, seed, generate_source)
    _write_site(site_directory, vessels, _DEPLOYMENT_HOURS, weather_clip, rng)
    return vessels


def _write_site(
    site_directory: Path,
    vessels: Sequence[deployment.Vessel],
    hours: float,
    weather_clip: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Write `audio/` and `ais.csv` for `vessels`. `weather_clip` sets the ambient spectrum."""

    def generate_ambient(file_index: int) -> np.ndarray:
        return deployments.synthesize_matching_noise(weather_clip, deployment.FILE_DURATION_S, rng)

    deployment.write_audio(site_directory / "audio", vessels, hours, SAMPLE_RATE, generate_ambient)
    write_ais_log(site_directory / "ais.csv", vessels, hours)


def _score_survey(
    site_directory: Path, vessels: Sequence[deployment.Vessel]
) -> collections.Counter:
    """Survey `site_directory` with correct settings, a wrong UTC offset and a wrong position."""
    run_survey = partial(uatr_keras.survey, out=site_directory / "out")
    survey = run_survey(
        site_directory / "audio", ais=site_directory / "ais.csv", position=deployment.POSITION
    )
    manifest_path = survey.folder / "manifest.csv"
    counts = _score_transits(survey.transits, vessels) + _score_labels(manifest_path, vessels)
    counts["deployments"] += 1
    try:
        run_survey(utc_offset=_WRONG_UTC_OFFSET_H)
    except uatr_keras.UatrError as error:
        counts["clock error detected"] += "--utc-offset 0:" in str(error)
    latitude, longitude = deployment.POSITION
    run_survey(utc_offset=0, position=(latitude + _LATITUDE_ERROR_DEG, longitude))
    counts["position error detected"] += not manifest_path.exists()
    return counts


def _contains_peak(transit: Transit, vessel: deployment.Vessel) -> bool:
    peak_time = deployment.START_TIME.timestamp() + vessel.peak_s
    return transit.start - PEAK_TOLERANCE_S <= peak_time <= transit.end + PEAK_TOLERANCE_S


def _score_transits(
    transits: Sequence[Transit], vessels: Sequence[deployment.Vessel]
) -> collections.Counter:
    """Count the `vessels` whose transit has the correct AIS match, and the false `transits`."""
    counts = collections.Counter()
    for vessel in vessels:
        category = "with AIS" if vessel.mmsi else "without AIS"
        expected_status = AIS_MATCHED if vessel.mmsi else AIS_NO_VESSEL
        counts[category] += 1
        counts[f"{category}, correct"] += any(
            transit.mmsi == vessel.mmsi and transit.ais == expected_status
            for transit in transits
            if _contains_peak(transit, vessel)
        )
    counts["false transits"] = sum(
        not any(_contains_peak(transit, vessel) for vessel in vessels) for transit in transits
    )
    return counts


def _score_labels(manifest_path: Path, vessels: Sequence[deployment.Vessel]) -> collections.Counter:
    """Count all rows of `manifest_path`, and the rows that disagree with `vessels`."""
    counts = collections.Counter()
    for row in read_csv_rows(manifest_path):
        timestamp_text = Path(row["path"]).stem[-len("YYYYmmdd_HHMMSS") :]
        file_time = time.strptime(timestamp_text, "%Y%m%d_%H%M%S")
        file_start_s = (
            3600 * (file_time.tm_hour - deployment.START_TIME.hour) + 60 * file_time.tm_min
        )
        start_s = file_start_s + float(row["start_s"]) - _LABEL_MARGIN_S
        end_s = file_start_s + float(row["end_s"]) + _LABEL_MARGIN_S
        expected = [
            (str(vessel.mmsi), vessel.type_code)
            for vessel in vessels
            if start_s < vessel.peak_s < end_s
        ]
        actual = [(row["mmsi"], _TYPE_CODES_BY_CLASS[row["label"]])] if row["mmsi"] else []
        counts["labels"] += 1
        counts["wrong labels"] += actual != expected
    return counts


def measure_fine_tuning(
    work_directory: Path,
    clips_directory: Path,
    background_directory: Path,
    seeds: range,
    *,
    use_real_vessels: bool,
) -> Iterator[Row]:
    """Yield, per seed, the accuracy at a new site before and after fine-tuning on its AIS labels.

    The parent training, fine-tuning and test sets contain disjoint vessels.

    Args:
        work_directory: A directory for temporary files.
        clips_directory: Real vessel clips with a `manifest.csv`.
        background_directory: Real background clips in the subdirectory `weather`.
        seeds: The seed of each repetition.
        use_real_vessels: Whether the vessels are from `clips_directory` or simulated.
    """
    source_audio = SourceAudio.from_directories(clips_directory, background_directory)
    survey_options = {} if use_real_vessels else {"ship_types": ("cargo=70", "ferry=60", "tug=52")}
    for seed in seeds:
        directory = Path(tempfile.mkdtemp(dir=work_directory))
        if use_real_vessels:
            parent_dataset = directory / "parent.csv"
            sources_by_site = _split_real_vessels(
                parent_dataset, clips_directory, source_audio, seed
            )
        else:
            parent_dataset = None  # `train` defaults to the simulated dataset.
            sources_by_site = _simulate_site_sources(seed)
        train_model = partial(uatr_keras.train, split="none", calibrate=False, seed=seed)
        parent_run = train_model(parent_dataset, out=directory / "parent", sample_rate=SAMPLE_RATE)
        training_survey, test_survey = (
            _survey_new_site(
                directory / f"site{site_id}",
                sources,
                source_audio,
                2 * seed + site_id,
                **survey_options,
            )
            for site_id, sources in enumerate(sources_by_site, start=1)
        )
        tuned_run = train_model(training_survey, out=directory / "tuned", init=parent_run.folder)

        row: Row = {"Ships": "real" if use_real_vessels else "simulated", "Seed": seed}
        for column, run in (("Parent", parent_run), ("Fine-tuned", tuned_run)):
            transits = uatr_keras.survey(out=test_survey, model=run.folder).transits
            is_correct = [
                transit.model_class == transit.ais_class
                for transit in transits
                if transit.ais_class
            ]
            row[column] = f"{sum(is_correct)} of {len(is_correct)}"
        yield row


def _split_real_vessels(
    parent_manifest_path: Path, clips_directory: Path, source_audio: SourceAudio, seed: int
) -> list[list[VesselSource]]:
    """Split the vessels of `clips_directory` into three equal subsets, stratified by class.

    Write the first subset to `parent_manifest_path`. Return the sources of the other two subsets.
    """
    rows = read_csv_rows(clips_directory / "manifest.csv")
    rng = np.random.default_rng(seed)
    row_by_vessel = {row["vessel"] or row["recording"]: row for row in rows}
    vessels = sorted(
        rng.permutation(list(row_by_vessel)), key=lambda vessel: row_by_vessel[vessel]["label"]
    )
    parent_rows = [
        {**row, "path": clips_directory.resolve() / row["path"]}.values()
        for row in rows
        if (row["vessel"] or row["recording"]) in vessels[::3]
    ]
    write_csv(parent_manifest_path, [list(rows[0]), *parent_rows])

    def make_source(row: dict[str, str]) -> VesselSource:
        clips = source_audio.vessel_clips[row["recording"]]
        waveform = deployments.splice_random_excerpts(clips, _SOURCE_DURATION_S, rng)
        return waveform, _TYPE_CODES_BY_CLASS[row["label"]]

    return [
        [make_source(row_by_vessel[vessel]) for vessel in rng.permutation(vessels[site_id::3])]
        for site_id in (1, 2)
    ]


def _simulate_site_sources(seed: int) -> list[list[VesselSource]]:
    """Return twelve simulated vessels for each of two sites."""
    generators = [
        deployment.make_source_generator(SAMPLE_RATE, 2 * seed + site_id) for site_id in (1, 2)
    ]
    # Vessel 4 is a motorboat, which has no AIS and is not a class of the parent model.
    vessel_indices = [vessel_index for vessel_index in range(13) if vessel_index != 4]
    return [list(map(generate_source, vessel_indices)) for generate_source in generators]


def _survey_new_site(
    site_directory: Path,
    sources: list[VesselSource],
    source_audio: SourceAudio,
    seed: int,
    **options: object,
) -> Path:
    """Simulate a deployment of `sources`, apply `_HYDROPHONE_RESPONSE_DB`, and survey the audio.

    Returns:
        The survey directory.
    """
    hours = len(sources) * _HOURS_PER_VESSEL
    vessels = deployment.schedule_vessels(hours, seed, lambda index: sources[index % len(sources)])
    weather_clips = list(source_audio.weather_clips.values())
    weather_clip = weather_clips[seed % len(weather_clips)]
    _write_site(site_directory, vessels, hours, weather_clip, np.random.default_rng(seed))

    gains = 10 ** (np.array(list(_HYDROPHONE_RESPONSE_DB.values())) / 20)
    taps = scipy.signal.firwin2(1025, list(_HYDROPHONE_RESPONSE_DB), gains, fs=SAMPLE_RATE)
    for path in (site_directory / "audio").iterdir():
        samples = scipy.signal.oaconvolve(soundfile.read(path)[0], taps, "same")
        soundfile.write(path, samples, SAMPLE_RATE, "PCM_24")
    survey = uatr_keras.survey(
        site_directory / "audio",
        out=site_directory / "survey",
        ais=site_directory / "ais.csv",
        position=deployment.POSITION,
        **options,
    )
    return survey.folder
