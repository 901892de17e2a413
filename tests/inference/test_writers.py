import crowsetta
import numpy as np
import pytest
import soundfile

import uatr_keras
from tests.support import (
    REAL_DATA_DIRECTORY,
    make_waveform,
    read_csv_rows,
    requires_real_data,
    write_audio_file,
    write_recording,
)

EXPECTED_TRANSITS = [(0, 40, "cargo"), (70, 105, "tug"), (135, 173.5, "ferry")]


@pytest.fixture
def audio_path(tmp_path):
    """A recording that contains `EXPECTED_TRANSITS`, separated by noise and by silence."""
    cargo_samples = make_waveform(0, 40, "cargo")
    # A single window of another class must not produce a transit.
    cargo_samples[16_000:20_000] = make_waveform(3, 1, "ferry")
    chunks = [
        cargo_samples,
        make_waveform(3, 30) / 5,
        make_waveform(1, 35, "tug"),
        np.zeros(120_000),
        make_waveform(2, 38.5, "ferry"),
    ]
    return write_audio_file(tmp_path / "sea.wav", np.concatenate(chunks))


@pytest.fixture
def label_path(tmp_path):
    return tmp_path / "transits.txt"


def test_raven_table_is_readable_by_crowsetta(model, audio_path, label_path):
    uatr_keras.predict(model, audio_path, out=label_path, format="raven")
    boxes = crowsetta.formats.bbox.Raven.from_file(label_path).to_bbox()
    assert [(box.onset, box.offset, box.label) for box in boxes] == EXPECTED_TRANSITS


def test_audacity_labels_are_readable_by_crowsetta(model, audio_path, label_path):
    uatr_keras.predict(model, audio_path, out=label_path, format="audacity")
    segments = crowsetta.formats.seq.AudSeq.from_file(label_path).to_seq().segments
    actual = [(segment.onset_s, segment.offset_s, segment.label.split()[0]) for segment in segments]
    assert actual == EXPECTED_TRANSITS


def test_raven_writer_writes_exact_offsets_and_band_below_nyquist(model, tmp_path, label_path):
    paths = [
        write_recording(tmp_path, "a.wav", 10.6, "cargo", 3000),
        write_recording(tmp_path, "b.wav", 10.6, "tug"),
    ]
    uatr_keras.predict(model, paths, out=label_path, format="raven", unknown=False)
    columns = ("Begin Time (s)", "End Time (s)", "File Offset (s)", "High Freq (Hz)")
    rows = read_csv_rows(label_path, delimiter="\t")
    actual = [[float(row[column]) for column in columns] for row in rows]
    assert actual == [[0, 10.6, 0, 1500], [10.6, 21.2, 0, 1750]]


def test_transit_spans_consecutive_files_of_one_recorder(model, tmp_path, label_path):
    for clock_time in ("000010", "000000", "010000"):
        write_recording(tmp_path, f"r_20200101T{clock_time}Z.wav", 10, "tug")
    uatr_keras.predict(model, tmp_path, out=label_path, format="raven", unknown=False)
    rows = read_csv_rows(label_path, delimiter="\t")
    assert [(float(row["End Time (s)"]), row["Clock Time"]) for row in rows] == [
        (20, "2020-01-01T00:00:00.000Z"),
        (30, "2020-01-01T01:00:00.000Z"),
    ]


@requires_real_data
@pytest.mark.slow
def test_concatenated_real_clips_produce_one_transit_per_vessel(tmp_path, label_path):
    clip_directory = REAL_DATA_DIRECTORY / "deepship_clips"
    run = uatr_keras.train(
        clip_directory, out=tmp_path / "run", split="none", model="linear", calibrate=False
    )
    patterns_by_label = {"Cargo": "cargo15_*", "Tug": "tug9_*", "Passengership": "passengership4_*"}
    quiet_noise = 1e-4 * np.random.default_rng(0).standard_normal(40 * 16_000)
    chunks = []
    for label, pattern in patterns_by_label.items():
        clip_paths = sorted((clip_directory / label).glob(pattern))[:6]
        chunks += [soundfile.read(clip_path)[0] for clip_path in clip_paths]
        chunks.append(quiet_noise)
    path = write_audio_file(tmp_path / "a.wav", np.concatenate(chunks), 16_000)

    uatr_keras.predict(run.folder, path, out=label_path, format="raven", hop_s=2)
    boxes = crowsetta.formats.bbox.Raven.from_file(label_path).to_bbox()
    assert [box.label for box in boxes] == list(patterns_by_label)
    np.testing.assert_allclose([box.offset for box in boxes], [30, 100, 170], atol=5)
