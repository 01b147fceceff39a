"""Puts tables and charts together: all the tables for a terminal, or the marked regions of a document."""
from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Callable
from urllib.parse import quote

from . import charts, tables, verdicts
from .cases import DEFAULT_CAPACITY, Case
from .results import PERCENTILES, BenchError, Results
from .text import Table, printable

REGION = re.compile(r"<!-- ringpool-bench: (?P<name>\S+) -->(?P<body>.*?)"
                    r"(?P<end><!-- /ringpool-bench -->|\Z)", re.DOTALL)

TABLES: dict[str, Callable[[Results], list[Table]]] = {
    "headline": lambda results: [],
    "machine": tables.machine,
    "throughput": tables.throughput,
    "latency": lambda results: tables.per_case(results, "back-to-back", "open-loop"),
    "light-load": lambda results: tables.per_case(results, "idle"),
    "memory": lambda results: tables.per_case(results, "memory"),
    "features": tables.features,
    "scaling": tables.scaling,
    "targets": verdicts.targets,
    "losses": verdicts.losses,
}


def draw(results: Results, region: str) -> dict[str, tuple[str, str]]:
    """A region's charts, as file name: (title, SVG)."""
    def standard(workload: str, work: str) -> list[Case]:
        return [case for case in results.of(workload) if case.work == work
                and case.capacity == DEFAULT_CAPACITY and case.cpus == results.machine.get("cpus")]

    def rates(workload: str, work: str) -> Callable[[str], str | None]:
        return lambda title: charts.rates(results, title, standard(workload, work))

    def costs(workload: str, work: str, metrics: tuple[str, ...]) -> Callable[[str], str | None]:
        return lambda title: charts.costs(results, title, standard(workload, work), metrics)

    catalogue: list[tuple[str, str, str, Callable[[str], str | None]]] = [
        ("headline", "headline", "Throughput of empty jobs", rates("throughput", "empty")),
        ("throughput", "throughput-1us", "Throughput of 1 µs jobs", rates("throughput", "1us")),
        ("latency", "back-to-back", "From submit to start, back to back",
         costs("back-to-back", "empty", PERCENTILES)),
        ("latency", "open-loop", "From intended submit to start, 10 µs jobs arriving at random",
         costs("open-loop", "10us", PERCENTILES)),
        ("light-load", "light-load", "One job per millisecond",
         costs("idle", "empty", ("p50_ns", "p99_ns", "cpu_ns_per_job"))),
        ("features", "features", "The price of each feature", rates("features", "empty")),
        ("scaling", "scaling", "Growth of cost with size", lambda title: charts.scaling(results, title)),
    ]
    return {f"{name}.svg": (title, svg) for place, name, title, chart in catalogue
            if place == region and (svg := chart(title))}


def terminal(results: Results, regions: list[str]) -> str:
    blocks = [table.plain() for region in regions for table in TABLES[region](results) if table.rows]
    blocks.append("Medians, ± half the range of the runs.")
    reasons: dict[str, list[str]] = {}
    for contender in results.contenders.values():
        if contender.skipped:
            reasons.setdefault(contender.skipped, []).append(contender.name)
    blocks += [printable(f"Skipped ({reason}): {', '.join(names)}") for reason, names in reasons.items()]
    return "\n\n".join(blocks)


def rewrite(results: Results, document: Path, chart_folder: Path) -> list[Path]:
    """Fills the document's regions and leaves the rest as it is. Writes nothing unless all are sound."""
    files: dict[Path, str] = {}
    original = document.read_bytes().decode(errors="surrogateescape")
    newline = "\r\n" if "\r\n" in original else "\n"

    def fill(region: re.Match[str]) -> str:
        name = region["name"]
        if name not in TABLES:
            raise BenchError(f"{document}: unknown region {name}; the regions are {', '.join(TABLES)}")
        if not region["end"] or "<!-- ringpool-bench:" in region["body"]:
            raise BenchError(f"{document}: the region {name} has no <!-- /ringpool-bench --> to end it")
        blocks = []
        for file, (title, svg) in draw(results, name).items():
            files[chart_folder / file] = svg
            blocks.append(f"![{title}]({quote(os.path.relpath(chart_folder / file, document.parent))})")
        blocks += [table.markdown() for table in TABLES[name](results) if table.rows]
        nothing = "No peer is ahead in any case that was measured." if name == "losses" else "Not measured."
        parts = [f"<!-- ringpool-bench: {name} -->", *(blocks or [nothing]), region["end"]]
        return "\n\n".join(parts).replace("\n", newline)

    files[document], count = REGION.subn(fill, original)
    if not count:
        raise BenchError(f"{document} has no region such as <!-- ringpool-bench: throughput -->")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="surrogateescape"))
    return list(files)
