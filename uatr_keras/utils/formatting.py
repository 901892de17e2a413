"""Formatting of lists, flags and file names for log and error messages."""

from collections.abc import Sequence

MAX_LISTED_CLASSES = 20
"""Maximum number of class names in a message. The remainder is given as a count."""

# Python decodes each non-UTF-8 byte of a file name to the surrogate code point U+DC00 + byte.
_SURROGATE_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


def format_truncated_list(names: Sequence[str], limit: int = 5) -> str:
    """Join the first `limit` of `names` with commas, as in "a, b and 3 more"."""
    text = ", ".join(names[:limit])
    omitted_count = len(names) - limit
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def get_last_line(text: str) -> str:
    """Return the last non-blank line of `text` with its whitespace collapsed, or ""."""
    return " ".join(text.strip().rpartition("\n")[2].split())


def format_flag(name: str) -> str:
    """Return the command-line flag of the setting `name`: "hop_s" gives "--hop-s"."""
    return "--" + name.replace("_", "-")


def replace_surrogates(text: str) -> str:
    """Decode the surrogate escapes in `text` as Latin-1, so that it can be encoded as UTF-8.

    Surrogate escapes come from file names in a legacy encoding.
    """
    return text if text.isascii() else text.translate(_SURROGATE_TO_LATIN_1)
