import numpy as np
import pytest
import soundfile
import soxr

from tests.support import (
    REAL_DATA_DIRECTORY,
    SAMPLE_RATE,
    make_waveform,
    requires_real_data,
    write_audio_file,
)
from uatr_keras.audio.fingerprints import (
    LandmarkHasher,
    compute_perceptual_hash,
    find_similar_hash_pairs,
)
from uatr_keras.audio.reader import AudioFile


def compute_landmark_hashes(samples, block_length=2**18):
    hasher = LandmarkHasher()
    for offset in range(0, len(samples), block_length):
        hasher.add_samples(samples[offset : offset + block_length], SAMPLE_RATE)
    return set(hasher.hashes)


def are_hashes_similar(left_hash, right_hash):
    return left_hash == right_hash or any(find_similar_hash_pairs([left_hash, right_hash]))


def test_landmark_hashes_match_excerpts_but_not_unrelated_audio():
    samples = make_waveform(0, 300, "tug")
    recording_hashes = compute_landmark_hashes(samples)
    offsets = np.random.default_rng(0).integers(0, 290 * SAMPLE_RATE, 100)
    excerpts = [samples[offset : offset + 5 * SAMPLE_RATE] for offset in offsets]
    is_matched = [
        bool(recording_hashes & compute_landmark_hashes(excerpt, 7777)) for excerpt in excerpts
    ]
    assert np.mean(is_matched) >= 0.99
    quantized_excerpt = np.rint(samples[999:99_999] * 2**15) / 2**15
    assert recording_hashes & compute_landmark_hashes(quantized_excerpt)
    assert not recording_hashes & compute_landmark_hashes(make_waveform(1, 300, "tug"))
    assert not compute_landmark_hashes(np.zeros(40_000, np.float32))


@pytest.mark.parametrize(
    ("copy_name", "copy_rate"), [("b.flac", 48_000), ("b.mp3", 44_100), ("b.wav", 2000)]
)
def test_perceptual_hash_matches_transcoded_copy_but_not_shared_tone(
    tmp_path, copy_name, copy_rate
):
    tone = 0.3 * np.sin(np.arange(320_000) / 5)
    original_samples = tone + make_waveform(0, 20, None, 16_000)
    unrelated_samples = tone + make_waveform(1, 20, None, 16_000)
    copy_samples = soxr.resample(original_samples[1000:], 16_000, copy_rate) / 2
    paths = [
        write_audio_file(tmp_path / "a.wav", original_samples, 16_000),
        write_audio_file(tmp_path / copy_name, copy_samples, copy_rate),
        write_audio_file(tmp_path / "c.wav", unrelated_samples, 16_000),
    ]
    hashes = [compute_perceptual_hash(AudioFile(path)) for path in paths]
    original_hash, copy_hash, unrelated_hash = hashes
    paired_hashes = {key for pair in find_similar_hash_pairs(hashes) for key in pair}
    assert original_hash == copy_hash or paired_hashes == {original_hash, copy_hash}
    assert not are_hashes_similar(original_hash, unrelated_hash)


@requires_real_data
def test_perceptual_hashes_of_real_clips_are_distinct_and_invariant_to_resampling(tmp_path):
    paths = sorted((REAL_DATA_DIRECTORY / "deepship_clips").glob("*/*"))
    hashes = [compute_perceptual_hash(AudioFile(path)) for path in paths]
    assert len(set(hashes)) == len(paths)
    assert not list(find_similar_hash_pairs(hashes))
    for path, expected in zip(paths[::20], hashes[::20], strict=True):
        resampled_waveform = soxr.resample(soundfile.read(path)[0], 16_000, 48_000)
        copy_path = write_audio_file(tmp_path / "a.wav", resampled_waveform, 48_000)
        assert are_hashes_similar(compute_perceptual_hash(AudioFile(copy_path)), expected)
