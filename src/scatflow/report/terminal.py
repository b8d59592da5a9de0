"""The short tables that end a command."""

import textwrap
from typing import Any

from scatflow.report.layout import Section, Table, printable
from scatflow.report.sections.order import sections

WIDTH = 100


def terminal_text(report: dict[str, Any]) -> str:
    """The text is the same for a fresh report and for one read back from `report.json`."""
    blocks = [_section(section) for section in sections(report)]
    blocks.append([line for note in report.get("notes", []) for line in _wrap(f"Note: {note}")])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _section(section: Section) -> list[str]:
    lines = [section.title]
    for index, table in enumerate(section.tables):
        lines += [""] * (index > 0) + _table(table)
    for sentence in [*section.findings, *(f"WARNING: {text}" for text in section.warnings)]:
        lines += _wrap(sentence, indent="  ")
    return lines


def _table(table: Table) -> list[str]:
    shown = [table.header, *table.rows[: table.terminal_rows]]
    cells = [[printable(cell) for cell in row] for row in shown]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return lines + ["  ... the rest is in report.json"] * (len(table.rows) > table.terminal_rows)


def _wrap(sentence: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(sentence),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
