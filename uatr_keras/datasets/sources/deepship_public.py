"""The vessel, duration and checksum of DeepShip's 63 public files, and their download.

The public paths contain no date, so the metafiles alone cannot identify their vessels. The vessel
names are the dataset authors' (Irfan et al. 2021). The mapping from file to vessel is
model-labelled, from the date and duration of the same file in the full dataset.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import filelock

from uatr_keras.audio.reader import AudioFile
from uatr_keras.errors import AudioError, UatrError
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.storage.download import download_files
from uatr_keras.storage.hashing import hash_file

# Published durations are integer seconds.
DURATION_TOLERANCE_S = 1.0

_COMMIT_HASH = "77725726a33d6aef4ce1d0fe70f67c0bbee4b5b6"
_DEFAULT_BASE_URL = f"https://raw.githubusercontent.com/irfankamboh/DeepShip/{_COMMIT_HASH}"

# The duration of each file by class, vessel and recording number.
_DURATIONS_S = {
    "Cargo": {
        "AFRICAN KITE": {103: 199},
        "GALLEON": {78: 194},
        "GLOVIS CENTURY": {44: 200},
        "GLOVIS CHORUS": {69: 184},
        "MARGUERITE ACE": {99: 186},
        "MERLIN ARROW": {38: 196},
        "NEW NADA": {15: 187},
        "ORIENT TRADER": {96: 199},
        "SEASPAN RELIANT": {27: 196, 41: 183},
        "ULTRA EXCELLENCE": {62: 198},
        "VIKING ADVENTURE": {110: 202},
    },
    "Passengership": {
        "BOWEN QUEEN": {23: 130},
        "CARNIVAL LEGEND": {9: 11},
        "CELEBRITY SOLSTICE": {41: 23},
        "COASTAL INSPIRATION": {6: 30, 33: 112, 50: 163},
        "COASTAL RENAISSANCE": {17: 26},
        "COLUMBIA": {30: 6, 32: 54, 37: 162},
        "CRYSTAL SERENITY": {29: 36},
        "KENNICOTT": {8: 12, 27: 33, 31: 16},
        "MALASPINA": {4: 204, 12: 18, 16: 11},
        "QUEEN OF": {1: 37, 14: 48},
        "RUBY PRINCESS": {5: 14},
    },
    "Tanker": {
        "AMAGI GALAXY": {42: 70},
        "ARDMORE CHEYENNE": {39: 129},
        "ARGENT DAISY": {21: 16, 38: 174},
        "ARGENT SUNRISE": {14: 25, 29: 109},
        "CARIBBEAN SPIRIT": {19: 14},
        "CHAMPION CORNELIA": {32: 38},
        "CHAMPION EBONY": {6: 172},
        "CHEMBULK MINNEAPOLIS": {43: 28},
        "CHEMICAL AQUARIUS": {20: 104},
        "CHERRY GALAXY": {2: 150, 50: 10},
        "HIGH ENDURANCE": {13: 157},
        "KIRKEHOLMEN": {8: 44, 12: 33, 30: 33, 33: 16, 35: 16, 41: 44, 47: 21},
        "LYNDA VICTORY": {5: 47},
        "NAVE ORBIT": {10: 30},
        "NINA VICTORY": {24: 21},
        "OCEAN RELIANCE": {48: 37},
        "OVERSEAS ATHENS": {18: 66},
        "SONGA RUBY": {9: 18},
        "WORLD HARMONY": {49: 38},
    },
    "Tug": {
        "MILLENNIUMSTAR": {9: 203},
        "SEASPAN COMMANDER": {40: 200},
        "SEASPAN EAGLE": {49: 190},
    },
}
# `(vessel, duration_s)` by `(label, recording_number)`.
PUBLIC_FILES = {
    (label, recording_number): (vessel, duration_s)
    for label, durations_by_vessel in _DURATIONS_S.items()
    for vessel, duration_by_number in durations_by_vessel.items()
    for recording_number, duration_s in duration_by_number.items()
}
# SHA-256 prefixes by relative path. An audio file without a prefix is verified by its duration.
CHECKSUMS = {
    "Cargo/cargo-metafile": "4672bd758f20a107998a463c86616f34",
    "Passengership/12.wav": "35c8db4538403ce7e5f38a97158a2717",
    "Passengership/16.wav": "3cde3e0e17e8d3430c34b0d859c227e6",
    "Passengership/17.wav": "3867d70258a88bd007a693e2e31f8ce3",
    "Passengership/5.wav": "7ad43fcca47b120b6c04c7e21fee7aa9",
    "Passengership/6.wav": "0e04500e6b3ffebbe381a99cc8d7acdc",
    "Passengership/9.wav": "270807aec2ae1a7098e600173c459d10",
    "Passengership/passengership-metafile": "7179712b925f35183b13bcc677ac7e70",
    "Tanker/14.wav": "91110de1e3f6ad8f7d7fcf0f7c3ec882",
    "Tanker/19.wav": "5755457b243e9f4e85fac1baf6cc95a3",
    "Tanker/24.wav": "4fae6331f4e19f9c917cd07c9db53152",
    "Tanker/33.wav": "1f8a66a3e9dc2b7e87c740f7d3277094",
    "Tanker/35.wav": "a7f161d245a5aa4214144c828ea7cea4",
    "Tanker/47.wav": "98c9c9884cf004f5bb52edb25bbeb5ba",
    "Tanker/50.wav": "24e00e1e46c690e9db6270015bad5040",
    "Tanker/9.wav": "2c8dbd4df26a502fdf002808837dfa10",
    "Tanker/tanker-metafile": "e45867fa1340809d8cdf5b7a0978a5a7",
    "Tug/tug-metafile": "1942aed9594a8eaeae797eba1d6ea140",
}


def download_audio() -> Path:
    """Download the public audio files that are not cached yet.

    Returns:
        The cache directory that contains the class directories.

    Raises:
        UatrError: If a download fails or differs from the published file.
    """
    return _download_missing_files(
        [f"{label}/{recording_number}.wav" for label, recording_number in PUBLIC_FILES]
    )


def download_metafiles(labels: Sequence[str]) -> dict[str, Path]:
    """Download the metafiles of the classes `labels` that are not cached yet.

    Returns:
        The cached metafile of each class.

    Raises:
        UatrError: If a download fails or differs from the published file.
    """
    path_by_label = {label: f"{label}/{label.lower()}-metafile" for label in labels}
    # Metafiles are optional for training, so a failed request is retried only once.
    root = _download_missing_files(list(path_by_label.values()), retries=1)
    return {label: root / relative_path for label, relative_path in path_by_label.items()}


def _download_missing_files(relative_paths: Sequence[str], **download_options: int) -> Path:
    """Download those of `relative_paths` that are not cached, and return their root directory."""
    download_directory = get_cache_directory() / "downloads"
    root = download_directory / f"deepship-{_COMMIT_HASH[:8]}"
    root.mkdir(parents=True, exist_ok=True)
    base_url = os.environ.get("UATR_DEEPSHIP_URL", _DEFAULT_BASE_URL).rstrip("/")
    with filelock.FileLock(download_directory / "lock"):
        url_by_path = {
            root / relative_path: f"{base_url}/{relative_path}"
            for relative_path in relative_paths
            if not (root / relative_path).exists()
        }
        if url_by_path:
            try:
                download_files(url_by_path, _is_published_file, **download_options)
            except UatrError as error:
                raise UatrError(
                    f"DeepShip could not be downloaded. {error} "
                    "Try again, or set --data to a local copy."
                ) from error
    return root


def _is_published_file(temporary_path: Path, destination: Path) -> bool:
    """Return whether `temporary_path` has the checksum or duration expected of `destination`."""
    label = destination.parent.name
    if checksum := CHECKSUMS.get(f"{label}/{destination.name}"):
        return hash_file(temporary_path).startswith(checksum)
    if destination.suffix != ".wav":
        return True
    _, expected_s = PUBLIC_FILES[label, int(destination.stem)]
    try:
        return abs(AudioFile(temporary_path).get_duration_s() - expected_s) <= DURATION_TOLERANCE_S
    except AudioError:
        return False
