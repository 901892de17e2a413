"""The stored measurements of a survey, in `data/files/`.

The audio may have been archived, so this is not a cache: all keys, file names and hash inputs in
this module are part of the stored format.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import msgspec
import numpy as np

from uatr_keras.acoustics.sound_levels import MinuteLevels
from uatr_keras.audio.fingerprints import hash_samples
from uatr_keras.audio.reader import AudioFile
from uatr_keras.audio.timestamps import FileTimestamp, format_iso_time
from uatr_keras.detection.tonal_features import TonalFeatures
from uatr_keras.errors import AudioError
from uatr_keras.inference.results import ScoredRecording, WindowPredictions
from uatr_keras.inference.serialization import (
    PredictionHeader,
    deserialize_tonal_features,
    deserialize_window_predictions,
    serialize_recording,
)
from uatr_keras.storage.hashing import get_file_signature, hash_json
from uatr_keras.storage.json_io import read_json, write_json
from uatr_keras.storage.result_store import ResultStore
from uatr_keras.surveys.measurement import FileMeasurement

# The "SS.fff" of an ISO 8601 time.
_ISO_SECONDS_SLICE = slice(17, 23)
# A conversion to a lossy format may add or remove this much audio.
_DURATION_TOLERANCE_S = 1


class MeasurementState(msgspec.Struct, frozen=True, array_like=True):
    """The inputs of a measurement. A file is measured again if they change.

    It is stored as an array, so the order of the fields is part of the format.

    Attributes:
        size_bytes: Size of the file.
        mtime_ns: Modification time of the file.
        config_hash: The `MeasurementConfig.config_hash`.
        start_second: The seconds of the start time as "SS.fff", or empty without a timestamp. It
            determines where the clock minutes begin.
    """

    size_bytes: int
    mtime_ns: int
    config_hash: str
    start_second: str

    @classmethod
    def from_file(
        cls, path: Path, timestamp: FileTimestamp, config_hash: str
    ) -> "MeasurementState":
        """Read the current state of an audio file.

        Args:
            path: The audio file.
            timestamp: The file's timestamp in the current run.
            config_hash: The current `MeasurementConfig.config_hash`.

        Returns:
            The state. A missing file has a size and a modification time of 0.
        """
        _, size_bytes, mtime_ns, _ = get_file_signature(path)
        start_second = format_iso_time(timestamp.start)[_ISO_SECONDS_SLICE]
        return cls(size_bytes, mtime_ns, config_hash, start_second)


class MeasurementEntry(msgspec.Struct, frozen=True, kw_only=True):
    """The JSON header of one stored measurement.

    Attributes:
        file_id: A hash of the file's name and first second, so it is independent of the directory.
        path: The last known location of the file.
        state: The inputs with which the file was measured.
        block_count: Number of blocks of tonal features.
        predictions: The header of the file's window predictions.
        content_hash: A hash of the audio content, equal for lossless copies with any name.
    """

    file_id: str = msgspec.field(name="id")
    path: str = msgspec.field(name="path")
    state: MeasurementState = msgspec.field(name="state")
    block_count: int = msgspec.field(name="num_blocks")
    predictions: PredictionHeader = msgspec.field(name="scores")
    content_hash: str = msgspec.field(name="sound")

    @property
    def version_hash(self) -> str:
        """A hash that changes whenever the file is measured with another state."""
        return hash_json([self.file_id, msgspec.to_builtins(self.state)])


class MeasurementStore:
    """One entry per measured file. Headers are held in memory, and arrays are read on demand.

    Args:
        directory: The survey's `data/files/`. It need not exist yet.
    """

    def __init__(self, directory: Path) -> None:
        self._store = ResultStore(directory)
        self._dropped_entries_path = directory / "dropped.json"
        self._entries_by_path: dict[Path, MeasurementEntry] = {}
        for key in self._store.list_keys():
            with self._store.open_entry(key) as stored_entry:
                entry = stored_entry.read_header(MeasurementEntry)
            self._entries_by_path[Path(entry.path)] = entry
        self._paths_by_id = {entry.file_id: path for path, entry in self._entries_by_path.items()}

    @property
    def entries(self) -> Mapping[Path, MeasurementEntry]:
        """A read-only view of the entries, by audio path."""
        return MappingProxyType(self._entries_by_path)

    def is_up_to_date(self, path: Path, state: MeasurementState) -> bool:
        """Return whether `path` was measured with `state`.

        The size and the modification time are ignored if the file no longer exists.
        """
        entry = self._entries_by_path.get(path)
        if entry is None:
            return False
        if path.exists():
            return entry.state == state
        return (
            entry.state.config_hash == state.config_hash
            and entry.state.start_second == state.start_second
        )

    def write_measurement(
        self, path: Path, state: MeasurementState, measurement: FileMeasurement
    ) -> None:
        """Create or replace the entry for `path`.

        Args:
            path: The audio file.
            state: The file's state before decoding, so that a concurrent change is detected later.
            measurement: The values to store.
        """
        # A file that has grown or was rewritten keeps its identifier, to which reviews refer.
        previous_entry = self._entries_by_path.get(path)
        file_id = previous_entry.file_id if previous_entry else self._compute_file_id(path)
        header, prediction_arrays = serialize_recording(measurement.recording)
        entry = MeasurementEntry(
            file_id=file_id,
            path=str(path),
            state=state,
            block_count=len(measurement.recording.tonal_features),
            predictions=header,
            content_hash=_compute_content_hash(measurement.recording, file_id),
        )
        arrays = {
            **prediction_arrays,
            "numbers": measurement.levels.minute_indices,
            "seconds": measurement.levels.durations_s,
            "power": measurement.levels.band_power,
            "embedding": measurement.minute_embeddings,
        }
        self._write_entry(entry, arrays)

    def read_window_predictions(self, entry: MeasurementEntry) -> WindowPredictions:
        """Load the window predictions of `entry`."""
        with self._store.open_entry(entry.file_id) as arrays:
            return deserialize_window_predictions(entry.path, entry.predictions, arrays)

    def read_tonal_features(self, entry: MeasurementEntry) -> TonalFeatures:
        """Load the tonal features of `entry`."""
        with self._store.open_entry(entry.file_id) as arrays:
            return deserialize_tonal_features(arrays)

    def read_levels(self, entry: MeasurementEntry) -> MinuteLevels:
        """Load the `FileMeasurement.levels` of `entry`."""
        with self._store.open_entry(entry.file_id) as arrays:
            return MinuteLevels(arrays["numbers"], arrays["seconds"], arrays["power"])

    def read_minute_embeddings(self, entry: MeasurementEntry) -> np.ndarray:
        """Load the `FileMeasurement.minute_embeddings` of `entry`."""
        with self._store.open_entry(entry.file_id) as arrays:
            return arrays["embedding"]

    def relink_moved_files(self, paths: Iterable[Path]) -> None:
        """Reassign each missing file's entry to a file in `paths` with equal ID and size."""
        missing_names = {path.name for path in self._entries_by_path if not path.exists()}
        for path in paths:
            if path.name not in missing_names or path in self._entries_by_path:
                continue
            previous_path = self._paths_by_id.get(self._compute_file_id(path))
            if previous_path is None:
                continue
            entry = self._entries_by_path[previous_path]
            _, size_bytes, mtime_ns, _ = get_file_signature(path)
            if entry.state.size_bytes == size_bytes:
                with self._store.open_entry(entry.file_id) as stored_entry:
                    arrays = dict(stored_entry)
                state = msgspec.structs.replace(entry.state, mtime_ns=mtime_ns)
                moved_entry = msgspec.structs.replace(entry, path=str(path), state=state)
                self._write_entry(moved_entry, arrays)

    def drop_entries(self, paths: Sequence[Path]) -> None:
        """Delete the entries of `paths`, retaining their headers for `find_replacement_ids`."""
        entries = [self._entries_by_path.pop(path) for path in paths]
        dropped_entries = [*self._read_dropped_entries(), *entries]
        write_json(self._dropped_entries_path, msgspec.to_builtins(dropped_entries))
        for entry in entries:
            self._store.remove_entry(entry.file_id)

    def find_replacement_ids(self, candidates: Sequence[MeasurementEntry]) -> dict[str, str]:
        """Map the `file_id` of each dropped entry to that of its replacement among `candidates`.

        A replacement is a lossless copy, or else a file whose path differs only in the suffix. It
        must have about the same duration.
        """
        candidates_by_hash = {entry.content_hash: entry for entry in candidates}
        candidates_by_stem = {Path(entry.path).with_suffix(""): entry for entry in candidates}
        replacement_ids = {}
        for dropped_entry in self._read_dropped_entries():
            replacement = candidates_by_hash.get(dropped_entry.content_hash)
            sibling = candidates_by_stem.get(Path(dropped_entry.path).with_suffix(""))
            if replacement is None and sibling and sibling.path != dropped_entry.path:
                replacement = sibling
            if replacement is None:
                continue
            difference_s = replacement.predictions.duration_s - dropped_entry.predictions.duration_s
            if abs(difference_s) < _DURATION_TOLERANCE_S:
                replacement_ids[dropped_entry.file_id] = replacement.file_id
        return replacement_ids

    def _read_dropped_entries(self) -> list[MeasurementEntry]:
        if not self._dropped_entries_path.exists():
            return []
        return msgspec.convert(read_json(self._dropped_entries_path), list[MeasurementEntry])

    def _write_entry(self, entry: MeasurementEntry, arrays: Mapping[str, np.ndarray]) -> None:
        self._store.write_entry(entry.file_id, arrays, entry)
        previous_path = self._paths_by_id.get(entry.file_id)
        if previous_path is not None:
            self._entries_by_path.pop(previous_path, None)
        self._entries_by_path[Path(entry.path)] = entry
        self._paths_by_id[entry.file_id] = Path(entry.path)

    def _compute_file_id(self, path: Path) -> str:
        """Hash the name and the first second of `path`.

        The path itself is hashed if decoding fails, or if an existing file has that identifier.
        """
        try:
            file_id = hash_json([path.name, hash_samples(AudioFile(path).iter_blocks(0, 1))])
        except AudioError:
            return hash_json(path)
        conflicting_path = self._paths_by_id.get(file_id)
        if conflicting_path is not None and conflicting_path.exists():
            return hash_json(path)
        return file_id


def _compute_content_hash(recording: ScoredRecording, file_id: str) -> str:
    """Hash the tonal features. Silent and very short files use `file_id`, so they never match."""
    if recording.windows.is_silent.all():
        return file_id
    features = recording.tonal_features
    feature_hash = hash_samples([features.half_spectra_db.ravel()]) if len(features) else file_id
    return hash_json([feature_hash, recording.windows.duration_s])
