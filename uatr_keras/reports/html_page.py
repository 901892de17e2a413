"""Rendering of a self-contained HTML page from sections of text, tables and images."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from uatr_keras.reports.table_formatting import ReportTable
from uatr_keras.storage.atomic import write_text

SectionItem = str | bytes | ReportTable | dict[str, str]


@dataclass(frozen=True)
class Section:
    """A titled part of a page.

    Attributes:
        title: The heading, or empty for none.
        items: The content. A string is a paragraph, bytes are a PNG image, and a dictionary is a
            row of prominent values with their captions as keys.
        is_collapsed: Whether the content is hidden until the title is clicked.
    """

    title: str
    items: Sequence[SectionItem]
    is_collapsed: bool = False


def write_html_page(
    path: Path, title: str, warning_messages: Sequence[str], sections: Sequence[Section]
) -> None:
    """Write a page that has no scripts and no external resources. All text is HTML-escaped.

    Args:
        path: The output file.
        title: The page title and top heading.
        warning_messages: Highlighted paragraphs that precede the sections.
        sections: The content of the page.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("uatr_keras.reports", "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda png_bytes: base64.b64encode(png_bytes).decode()
    environment.tests["table"] = lambda item: isinstance(item, ReportTable)
    template = environment.get_template("page.html")
    html = template.render(title=title, warning_messages=warning_messages, sections=sections)
    write_text(path, html)
