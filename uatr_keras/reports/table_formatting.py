"""Formatting of tables as plain text, Markdown and LaTeX, and of the metric values in them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tabulate import DataRow, Line, TableFormat, tabulate

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "kappa": "Kappa",
}

_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"([\\|<>&*_`\[\]])")
_MINUS_SIGN = re.compile(r"(?<![^ (])-(?=\d)")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"${character}$" for character in "<>|"},
        # At the start of a row, these would be parsed as options of the preceding line break.
        **{character: f"{{{character}}}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
    }
)
# Booktabs rules around cells that are already escaped. tabulate's "latex_booktabs" format would
# escape them again, and its own escaping omits "[", "*" and "|".
_LATEX_ROW_FORMAT = DataRow("", " & ", r" \\")
_LATEX_TABLE_FORMAT = TableFormat(
    lineabove=Line(r"\toprule", "", "", ""),
    linebelowheader=Line(r"\midrule", "", "", ""),
    linebetweenrows=None,
    linebelow=Line(r"\bottomrule", "", "", ""),
    headerrow=_LATEX_ROW_FORMAT,
    datarow=_LATEX_ROW_FORMAT,
    padding=0,
    with_header_hide=None,
)


@dataclass(frozen=True)
class ReportTable:
    """A table whose cells are displayed as `str(cell)`, without number parsing.

    Attributes:
        header: The column headings.
        rows: The cells of each row.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, object]]) -> "ReportTable":
        """Build a table with a column for each key in `rows`. Missing cells are empty."""
        header = list(dict.fromkeys(heading for row in rows for heading in row))
        return cls(header, [[row.get(heading, "") for heading in header] for row in rows])

    def to_text(self) -> str:
        """Format the table with left-aligned columns, for a terminal."""
        # The header is passed as an ordinary row, because tabulate widens columns with headers.
        return tabulate(self._format_cells(str), tablefmt="plain", disable_numparse=True)

    def to_markdown(self) -> str:
        """Format the table as GitHub-flavored Markdown, escaping any markup in the cells."""
        return self._render_unaligned("github", _escape_markdown) + "\n"

    def to_latex(self, caption: str) -> str:
        """Format the table as a LaTeX float with `caption`. It requires booktabs and adjustbox."""
        column_specification = "l" * len(self.header)
        lines = [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{_escape_latex(caption)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{column_specification}}}",
            self._render_unaligned(_LATEX_TABLE_FORMAT, _escape_latex),
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _format_cells(self, format_cell: Callable[[object], str]) -> list[list[str]]:
        """Apply `format_cell` to every cell, and return the header followed by the rows."""
        return [[format_cell(cell) for cell in row] for row in (self.header, *self.rows)]

    def _render_unaligned(
        self, table_format: str | TableFormat, escape_cell: Callable[[object], str]
    ) -> str:
        header, *rows = self._format_cells(escape_cell)
        return tabulate(rows, header, table_format, stralign=None, disable_numparse=True)


def format_percent(
    fraction: float | None, interval: Sequence[float] = (), *, is_difference: bool = False
) -> str:
    """Format a fraction as a percentage, such as "60.7 % (46.3 to 69.1)".

    Args:
        fraction: The value, or None for "not tested".
        interval: The bounds of its confidence interval as fractions, or empty.
        is_difference: Whether to format signed percentage points, without a percent sign.

    Returns:
        The percentage with one decimal, followed by any interval in parentheses.
    """
    if fraction is None:
        return "not tested"
    number_format = "+.1f" if is_difference else ".1f"
    unit = "" if is_difference else " %"
    interval_text = _format_interval([100 * bound for bound in interval], number_format)
    return f"{100 * fraction:{number_format}}{unit}{interval_text}"


def format_score(
    metric_name: str, value: float, interval: Sequence[float] = (), *, is_difference: bool = False
) -> str:
    """Format a summary metric: kappa as a decimal number, and the others as percentages.

    Args:
        metric_name: A key of `METRIC_TITLES`.
        value: The value of the metric.
        interval: The bounds of its confidence interval, or empty.
        is_difference: Whether `value` is a difference, which is always shown with its sign.

    Returns:
        The formatted value, followed by any interval in parentheses.
    """
    if metric_name != "kappa":
        return format_percent(value, interval, is_difference=is_difference)
    sign = "+" if is_difference else ""
    return f"{value:{sign}.3f}{_format_interval(interval, f'{sign}.2f')}"


def _format_interval(interval: Sequence[float], number_format: str) -> str:
    if not interval:
        return ""
    lower_bound, upper_bound = interval
    return f" ({lower_bound:{number_format}} to {upper_bound:{number_format}})"


def _escape_markdown(cell: object) -> str:
    return _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\1", str(cell))


def _escape_latex(cell: object) -> str:
    """Collapse whitespace, escape special characters, and typeset minus signs in math mode."""
    escaped_text = " ".join(str(cell).split()).translate(_LATEX_ESCAPES)
    return _MINUS_SIGN.sub("$-$", escaped_text)
