"""The parsed AIS logs of a survey, in `data/ais/`. A log may be archived once it has been parsed.

An entry is `<hash of position and radius>/<hash of log path>-<hash of size and mtime>.npz`.
"""

import collections
import logging
from dataclasses import dataclass
from pathlib import Path

from uatr_keras.ais.position_reports import AisLog
from uatr_keras.ais.reader import read_ais_log
from uatr_keras.audio.discovery import scan_directory
from uatr_keras.errors import UatrError
from uatr_keras.storage.hashing import get_file_signature, hash_json
from uatr_keras.storage.result_store import ResultStore
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics

logger = logging.getLogger(__name__)

# Reports are retained this far beyond `empty_km`, so that the tracks of arriving vessels exist.
_RADIUS_MARGIN_M = 12_000


@dataclass(frozen=True)
class AisCache:
    """Parses each AIS log once.

    Attributes:
        directory: The survey's `data/ais/`.
        settings: Provides `ais`, `position` and `empty_km`.
    """

    directory: Path
    settings: SurveySettings

    def list_log_paths(self) -> list[Path]:
        """Return the files in `settings.ais`, with each directory expanded recursively."""
        return [
            path
            for source in self.settings.ais
            for path in (scan_directory(source).files if source.is_dir() else [source])
        ]

    def update_entries(self) -> Diagnostics:
        """Parse the logs that are new or have changed. The entry of a deleted log is retained.

        Returns:
            A warning for each invalid file inside a log directory.

        Raises:
            UatrError: An existing file that `settings.ais` names directly is invalid.
        """
        if not self.settings.ais:
            return ()
        diagnostics = []
        store = self._site_store
        keys_by_path_hash = collections.defaultdict(list)
        for key in store.list_keys():
            keys_by_path_hash[_get_path_hash(key)].append(key)
        for path in dict.fromkeys(self.list_log_paths()):
            _, size_bytes, mtime_ns, _ = get_file_signature(path)
            key = f"{hash_json(path)}-{hash_json([size_bytes, mtime_ns])}"
            existing_keys = keys_by_path_hash[hash_json(path)]
            if key in existing_keys or (existing_keys and not path.exists()):
                continue
            logger.info("Reading %s", path)
            try:
                read_ais_log(path, self.settings.parse_position(), self._radius_m).save(store, key)
            except UatrError as error:
                if path in self.settings.ais and path.exists():
                    raise
                diagnostics.append(Diagnostic(Category.UNREADABLE_INPUT, f"Skipped: {error}"))
            for outdated_key in existing_keys:
                store.remove_entry(outdated_key)
        return tuple(diagnostics)

    def load_merged_log(self) -> tuple[AisLog | None, Diagnostics]:
        """Call `update_entries`, then merge all entries.

        Returns:
            The merged log, or None if `settings.ais` is empty, and warnings about invalid input.
        """
        if not self.settings.ais:
            return None, ()
        diagnostics = self.update_entries()
        store = self._site_store
        merged_log = AisLog.from_logs([AisLog.load(store, key) for key in store.list_keys()])
        if merged_log.invalid_line_count:
            summary = (
                f"{merged_log.invalid_line_count:,} of {merged_log.line_count:,} AIS lines could "
                "not be parsed"
            )
            diagnostics += (Diagnostic(Category.DAMAGED_INPUT, summary),)
        return merged_log, diagnostics

    def remove_unlisted_entries(self) -> None:
        """Delete the entries of the logs that `list_log_paths` no longer returns."""
        path_hashes = {hash_json(path) for path in self.list_log_paths()}
        for store in map(ResultStore, self.directory.glob("*/")):
            for key in store.list_keys():
                if _get_path_hash(key) not in path_hashes:
                    store.remove_entry(key)

    @property
    def _radius_m(self) -> float:
        return 1000 * self.settings.empty_km + _RADIUS_MARGIN_M

    @property
    def _site_store(self) -> ResultStore:
        site_hash = hash_json([self.settings.parse_position(), self._radius_m])
        return ResultStore(self.directory / site_hash)


def _get_path_hash(key: str) -> str:
    """Return the part of an entry's `key` that identifies the path of its log."""
    return key.partition("-")[0]
