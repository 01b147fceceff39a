"""Numbers and tables as text, for a terminal or for Markdown."""
from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Callable

from .results import RATE, Figure

METRIC_NAMES = {RATE: "M jobs/s", "p50_ns": "p50, µs", "p99_ns": "p99, µs", "p999_ns": "p99.9, µs",
                "cpu_ns_per_job": "CPU per job, µs", "bytes": "KiB", "cpu_ns": "CPU, ms"}
METRIC_DIVISORS = {RATE: 1e6, "p50_ns": 1e3, "p99_ns": 1e3, "p999_ns": 1e3, "cpu_ns_per_job": 1e3,
                   "bytes": 1024, "cpu_ns": 1e6}


def printable(text: str) -> str:
    """Names and messages come from files and programs; this keeps them from steering a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def three_digits(value: float) -> str:
    if not value or not math.isfinite(value):
        return f"{value:.0f}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:,.{max(0, 2 - magnitude)}f}"


def times(value: float) -> str:
    return f"{value:.2f}×" if value < 1 else f"{three_digits(value)}×"


def amount(metric: str, value: float) -> str:
    """A study's metrics are not in the tables above: their values come in the unit to be shown."""
    return three_digits(value / METRIC_DIVISORS.get(metric, 1))


def span(values: list[float], show: Callable[[float], str]) -> str:
    """The range of the values, as in "2.10× to 3.40×"."""
    return " to ".join(dict.fromkeys(show(pick(values)) for pick in (min, max))) if values else "-"


def with_spread(metric: str, figure: Figure) -> str:
    return amount(metric, figure.median) + (f" ±{figure.spread:.0%}" if figure.runs > 1 else "")


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    labels: int = 1  # leading columns that hold words, and so align left
    bold: set[tuple[int, int]] = field(default_factory=set)  # row and column
    note: str = ""

    def plain(self) -> str:
        lines = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines)]
        body = ["  ".join(cell.ljust(width) if column < self.labels else cell.rjust(width)
                          for column, (cell, width) in enumerate(zip(line, widths))).rstrip()
                for line in lines]
        return "\n".join(filter(None, [printable(self.title), *body, printable(self.note)]))

    def markdown(self) -> str:
        rule = [":--" if column < self.labels else "--:" for column in range(len(self.header))]
        rows = [[f"**{escape_markdown(cell)}**" if (r, c) in self.bold else escape_markdown(cell)
                 for c, cell in enumerate(row)] for r, row in enumerate(self.rows)]
        header = [escape_markdown(cell) for cell in self.header]
        body = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))
        return "\n\n".join(filter(None, [f"**{escape_markdown(self.title)}**", body,
                                         escape_markdown(self.note)]))
