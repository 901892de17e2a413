"""A progress bar that counts hours of audio."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from uatr_keras.audio.reader import AudioFile
from uatr_keras.errors import AudioError
from uatr_keras.utils.units import SECONDS_PER_HOUR

_BAR_FORMAT = "{l_bar}{bar}| {n:.2f} of {total:.2f} h of audio, {remaining} left"
# tqdm cannot apply `_BAR_FORMAT` to a total of 0.
_MIN_TOTAL_HOURS = 1e-6


@contextlib.contextmanager
def create_progress_bar(
    paths: Iterable[Path], extra_duration_s: float = 0
) -> Iterator[Callable[[float], None]]:
    """Show a progress bar while the context is active, if standard error is a terminal.

    Args:
        paths: Audio files whose estimated durations form the total. Unreadable files are ignored.
        extra_duration_s: Duration of audio that is not in `paths`.

    Yields:
        A thread-safe function that advances the bar by a duration in seconds.
    """
    with tqdm(
        total=1, bar_format=_BAR_FORMAT, disable=None, leave=False, delay=0.5
    ) as progress_bar:
        total_s = extra_duration_s
        if not progress_bar.disable:
            for path in paths:
                with contextlib.suppress(AudioError):
                    total_s += AudioFile(path).estimate_duration_s()
        progress_bar.total = max(total_s / SECONDS_PER_HOUR, _MIN_TOTAL_HOURS)

        def advance_bar(duration_s: float) -> None:
            duration_hours = duration_s / SECONDS_PER_HOUR
            with progress_bar.get_lock():
                progress_bar.total = max(progress_bar.total, progress_bar.n + duration_hours)
                progress_bar.update(duration_hours)

        yield advance_bar
