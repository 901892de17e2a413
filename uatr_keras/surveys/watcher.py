"""`survey --follow`: polls the inputs, and logs each transit once it has ended."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from uatr_keras.storage.hashing import get_file_signature
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.surveyor import Surveyor, SurveyOutcome, scan_audio_sources
from uatr_keras.surveys.transits import AIS_NO_VESSEL, Transit
from uatr_keras.utils.diagnostics import Diagnostic, log_diagnostics

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 2.0
# A file is measured once it has not changed for this long.
DEBOUNCE_S = 5.0
# A file whose ctime is this many debounce periods in the past is measured without waiting.
_OLD_FILE_DEBOUNCE_PERIODS = 10
# A transit has ended once this much audio has been recorded after it.
_TRANSIT_END_MARGIN_S = 120
_ISO_LENGTH_WITHOUT_FRACTION = 19


class _FileDebouncer:
    """Tracks when each file last changed, so that a file is not measured while it is written."""

    def __init__(self) -> None:
        self._signatures: dict[Path, object] = {}
        self._change_times: dict[Path, float] = {}

    def is_stable(self, path: Path) -> bool:
        """Record the signature of `path`, and return whether it is unchanged for `DEBOUNCE_S`."""
        signature = get_file_signature(path)
        now = time.monotonic()
        if self._signatures.get(path) != signature:
            self._signatures[path] = signature
            self._change_times[path] = now
        if now - self._change_times[path] >= DEBOUNCE_S:
            return True
        _, _, _, ctime_ns = signature
        return time.time() - ctime_ns / 1e9 > _OLD_FILE_DEBOUNCE_PERIODS * DEBOUNCE_S


class _UpdateLogger:
    """Logs each warning and each ended transit once, over any number of updates."""

    def __init__(self) -> None:
        self._logged_diagnostics: set[Diagnostic] = set()
        # Keyed by the first file of a recorder, whose index and name may change between updates.
        self._logged_end_times: dict[str, float] = {}

    def log_outcome(self, outcome: SurveyOutcome) -> None:
        new_diagnostics = [
            diagnostic
            for diagnostic in outcome.diagnostics
            if diagnostic not in self._logged_diagnostics
        ]
        log_diagnostics(logger, new_diagnostics)
        self._logged_diagnostics.update(new_diagnostics)
        for transit in outcome.transits:
            recorder = outcome.analysis.results.recorders[transit.recorder]
            recorder_id = recorder.files[0].file_id
            is_new = transit.peak > self._logged_end_times.get(recorder_id, -math.inf)
            if is_new and _has_ended(recorder, transit):
                self._logged_end_times[recorder_id] = transit.end
                logger.info("%s", _format_transit(recorder, transit))


def watch_sources(surveyor: Surveyor, sources: Sequence[Path]) -> NoReturn:
    """Update the survey whenever its audio or its AIS logs change, until interrupted.

    Args:
        surveyor: The survey to update. A file that grows after its measurement is measured again.
        sources: The audio files and directories to poll.

    Raises:
        UatrError: An update fails, or a recorder's transit times match AIS only with another
            `--utc-offset`.
    """
    debouncer = _FileDebouncer()
    update_logger = _UpdateLogger()
    previous_ais_signatures = None
    has_published = False
    logger.info("Watching for new files. Press Ctrl-C to stop.")
    while True:
        audio_paths, scan_diagnostics = scan_audio_sources(sources)
        measured_count = surveyor.measure_changed_files(audio_paths, debouncer.is_stable)
        ais_signatures = [get_file_signature(path) for path in surveyor.ais_cache.list_log_paths()]
        has_changes = measured_count > 0 or ais_signatures != previous_ais_signatures
        previous_ais_signatures = ais_signatures
        if surveyor.has_measurements and (has_changes or not has_published):
            outcome = surveyor.publish_results(scan_diagnostics)
            has_published = True
            outcome.require_correct_utc_offset()
            update_logger.log_outcome(outcome)
        time.sleep(POLL_INTERVAL_S)


def _has_ended(recorder: Recorder, transit: Transit) -> bool:
    # A file without a timestamp is its own recorder, so no audio can follow it.
    return not recorder.has_clock or recorder.bursts[-1].end - transit.end >= _TRANSIT_END_MARGIN_S


def _format_transit(recorder: Recorder, transit: Transit) -> str:
    start_text, peak_text, end_text = (
        recorder.iso(time_s)[:_ISO_LENGTH_WITHOUT_FRACTION] or f"{time_s:.0f} s"
        for time_s in (transit.start, transit.peak, transit.end)
    )
    details = [transit.label]
    if transit.ais_name:
        details.append(transit.ais_name)
    elif transit.mmsi:
        details.append(f"MMSI {transit.mmsi}")
    if transit.ais == AIS_NO_VESSEL:
        details.append("no AIS")
    if transit.level_db is not None:
        details.append(f"{transit.level_db:.0f} dB over background")
    return (
        f"{recorder.name}: transit from {start_text} to {end_text}, peak {peak_text}: "
        f"{', '.join(details)}"
    )
