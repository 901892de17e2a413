"""Typed warnings. Workflows pass them as values; logs, reports and results convert them to text."""

import enum
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from uatr_keras.utils.formatting import format_truncated_list


class Category(enum.Enum):
    """The subject of a diagnostic. Code selects diagnostics by category, never by their text."""

    EXCLUDED_INPUT = enum.auto()
    """Readable input was not used."""
    UNREADABLE_INPUT = enum.auto()
    """Input could not be read."""
    DAMAGED_INPUT = enum.auto()
    """Input is damaged, and its intact part was used."""
    ASSUMPTION = enum.auto()
    """Incomplete or ambiguous input was interpreted in the stated way."""
    LEAKAGE = enum.auto()
    """Test data overlaps training data, may overlap it, or was constrained to prevent that."""
    DATASET_BIAS = enum.auto()
    """A property of the dataset limits the validity of the metrics."""
    MODEL_LIMITATION = enum.auto()
    """The model or the vessel detector may be invalid for the input audio."""
    CLOCK = enum.auto()
    """Timestamps are missing, or are offset from the AIS times."""
    INFORMATION = enum.auto()
    """Information about the run that requires no action."""


@dataclass(frozen=True)
class Diagnostic:
    """One warning. `str()` gives "summary: item, item and 3 more. remedy".

    Attributes:
        category: The subject of the warning.
        summary: Description of the condition, without the final period.
        items: Every affected file, row or class.
        remedy: Complete sentences that describe the corrective action, or empty.
        max_listed: Maximum number of `items` in the text. The remainder is given as a count.
    """

    category: Category
    summary: str
    items: tuple[str, ...] = ()
    remedy: str = ""
    max_listed: int = 5

    def __str__(self) -> str:
        text = self.summary
        if self.items:
            text += f": {format_truncated_list(self.items, self.max_listed)}"
        return f"{text.removesuffix('.')}. {self.remedy}".rstrip()


Diagnostics = tuple[Diagnostic, ...]


def diagnose_items(
    category: Category,
    summary: str,
    items: Iterable[object],
    *,
    remedy: str = "",
    max_listed: int = 5,
) -> Diagnostics:
    """Return one `Diagnostic` that lists `items`, or an empty tuple if there are no items.

    Args:
        category: The subject of the diagnostic.
        summary: Description of the condition, without the final period.
        items: The affected files, rows or classes. Each is converted with `str`.
        remedy: Complete sentences that describe the corrective action, or empty.
        max_listed: Maximum number of `items` in the text. The remainder is given as a count.
    """
    item_texts = tuple(map(str, items))
    return (Diagnostic(category, summary, item_texts, remedy, max_listed),) if item_texts else ()


def format_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return the distinct texts of `diagnostics`, in order, for a public result or a file."""
    return list(dict.fromkeys(map(str, diagnostics)))


def log_diagnostics(logger: logging.Logger, diagnostics: Iterable[Diagnostic]) -> None:
    """Log each distinct text of `diagnostics` as a warning on `logger`."""
    for text in format_diagnostics(diagnostics):
        logger.warning("%s", text)


def join_sentences(sentences: Iterable[str | Diagnostic]) -> str:
    """Join sentences and diagnostics into one error message."""
    return " ".join(map(str, sentences))
