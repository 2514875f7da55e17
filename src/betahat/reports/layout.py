"""Lay a report out as plain text or as HTML."""

from __future__ import annotations

import math
import textwrap
from html import escape

from betahat.core.records import Report

#: A note may name a path, which could not be copied if it were broken.
_WRAPPER = textwrap.TextWrapper(
    100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
)


def rounded(value: float, error: float) -> str:
    """Write a value to the third digit of its error, and with at least four digits of its own."""
    if not (math.isfinite(value) and value and 0 < error < math.inf):
        return f"{value:.10g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 3
    return f"{value:#.{min(max(digits, 4), 15)}g}".rstrip(".").replace(".e", "e")


def as_text(report: Report) -> str:
    """Return the report with its columns aligned. Serious notes come first."""
    width = max(len(label) for label, _ in report.head + report.foot) + 2
    first, *widths = (max(map(len, column)) for column in zip(*report.table, strict=True))

    def labelled(lines: list[tuple[str, str]]) -> list[str]:
        return [f"{label:{width}}{text}" for label, text in lines]

    def notes(word: str, *, serious: bool) -> list[str]:
        chosen = (note for note in report.notes if note.serious == serious)
        return [_WRAPPER.fill(f"{word}: {note}") for note in chosen]

    table = [
        "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in report.table
    ]
    blocks = (
        [report.title, *labelled(report.head)],
        notes("Warning", serious=True),
        table,
        labelled(report.foot),
        notes("Note", serious=False),
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_html(report: Report) -> str:
    """Return the report for a notebook. Names come from the user's data, so all text is escaped."""

    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    def labelled(lines: list[tuple[str, str]]) -> str:
        items = (f"<b>{escape(label)}</b> {escape(text)}" for label, text in lines)
        return f"<p>{'<br>'.join(items)}</p>"

    headings, *rows = report.table
    table = row(headings, "th") + "".join(row(cells, "td") for cells in rows)
    warnings = [("Warning:", note.message) for note in report.notes if note.serious]
    notes = [("Note:", note.message) for note in report.notes if not note.serious]
    return (
        f"<div><h4>{escape(report.title)}</h4>{labelled(report.head + warnings)}"
        f"<table>{table}</table>{labelled(report.foot + notes)}</div>"
    )
