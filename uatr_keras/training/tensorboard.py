"""Writing the training curves as TensorBoard event files, without TensorFlow."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from uatr_keras.training.history import History

_EVENT_FILE_SUFFIX = ".uatr"


@contextlib.contextmanager
def open_history_writer(log_directory: Path) -> Iterator[Callable[[History], None]]:
    """Open a new event file in `log_directory`, and delete those of previous attempts.

    A previous file may contain epochs after the checkpoint, so a resumed training writes its
    complete history again.

    Yields:
        A function that takes the history and writes the epochs that it has not yet written.
    """
    from tensorboardX import SummaryWriter

    for stale_path in log_directory.glob(f"events.out.tfevents.*{_EVENT_FILE_SUFFIX}"):
        stale_path.unlink()
    written_epoch_count = 0

    def write_new_epochs(history: History) -> None:
        nonlocal written_epoch_count
        for epoch_metrics in history[written_epoch_count:]:
            epoch = int(epoch_metrics["epoch"])
            for key in epoch_metrics.keys() - {"epoch"}:
                writer.add_scalar(_format_tag(key), epoch_metrics[key], epoch)
        written_epoch_count = len(history)
        writer.flush()

    with SummaryWriter(str(log_directory), filename_suffix=_EVENT_FILE_SUFFIX) as writer:
        yield write_new_epochs


def _format_tag(history_key: str) -> str:
    """Convert a `history_key` such as `validation_loss` to the tag `loss/validation`."""
    split_name, _, metric_name = history_key.partition("_")
    if split_name in ("validation", "test"):
        return f"{metric_name}/{split_name}"
    return f"{history_key}/train"
