"""Puts tables and charts together: all the tables for a terminal, or the marked regions of documents."""
from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Callable
from urllib.parse import quote

from . import charts, ratios, summaries, tables, verdicts
from .cases import DEFAULT_CAPACITY, Case
from .results import PERCENTILES, BenchError, Results
from .text import Table, escape_markdown, printable

REGION = re.compile(r"<!-- ringpool-bench: (?P<name>\S+) -->(?P<body>.*?)"
                    r"(?P<end><!-- /ringpool-bench -->|\Z)", re.DOTALL)

TABLES: dict[str, Callable[[Results], list[Table]]] = {
    "machine": tables.machine,
    "mixed": lambda results: tables.throughput(results, "mixed", "mixed jobs"),
    "throughput": lambda results: tables.throughput(results, "throughput", "jobs"),
    "latency": lambda results: tables.per_case(results, "back-to-back", "open-loop"),
    "light-load": lambda results: tables.per_case(results, "idle"),
    "part-load": lambda results: tables.per_case(results, "part-load"),
    "memory": lambda results: tables.per_case(results, "memory"),
    "features": tables.features,
    "scaling": tables.scaling,
    "studies": tables.studies,
    "goodput": summaries.goodput,
    "simulated": tables.simulated,
    "round-trips": tables.round_trips,
    "baseline": verdicts.against_baseline,
    "both-pools": ratios.both_pools,
    "losses": verdicts.losses,
    "summary": summaries.summary,
    "clear-losses": summaries.clear_losses,
    "targets": verdicts.targets,
}
RESTATEMENTS = ("summary", "clear-losses", "goodput", "targets")  # these restate other tables
FULL = [name for name in TABLES if name not in RESTATEMENTS]

Chart = Callable[[Results, str], "str | None"]  # draws under a title, if there is anything to draw


def standard(results: Results, workload: str, work: str) -> list[Case]:
    return [case for case in results.of(workload) if case.work == work
            and case.capacity == DEFAULT_CAPACITY and case.cpus == results.machine.get("cpus")]


def rates(workload: str, work: str) -> Chart:
    """Of more shapes than fit in a row, it shows the two smallest and the largest that are balanced."""
    def chart(results: Results, title: str) -> str | None:
        cases = standard(results, workload, work)
        balanced = [case for case in cases if case.submitters == case.workers]
        return charts.rates(results, title, [*balanced[:2], balanced[-1]] if len(balanced) > 2 else cases)
    return chart


def costs(workload: str, work: str, metrics: tuple[str, ...]) -> Chart:
    return lambda results, title: charts.costs(results, title, standard(results, workload, work), metrics)


def study(name: str, subtitle: str, times_only: bool = False) -> Chart:
    return lambda results, title: charts.study(results, title, subtitle, name, times_only)


SIMULATED_KINDS = {"mixed": "Mixed jobs", "plain": "Plain jobs", "keyed": "Keyed jobs",
                   "chain": "Jobs that submit their successors"}

CHARTS: dict[str, tuple[str, Chart]] = {
    "headline": ("Throughput of empty jobs", rates("throughput", "empty")),
    "mixed": ("Throughput of mixed jobs that do no work", rates("mixed", "empty")),
    "throughput-1us": ("Throughput of 1 µs jobs", rates("throughput", "1us")),
    "back-to-back": ("From submit to start, back to back", costs("back-to-back", "empty", PERCENTILES)),
    "light-load": ("One job per millisecond", costs("idle", "empty", ("p50_ns", "p99_ns", "cpu_ns_per_job"))),
    "part-load": ("Latency against CPU at part load",
                  lambda results, title: charts.trade_offs(results, title,
                                                           standard(results, "part-load", "100ns"))),
    "event-loop": ("From an event loop to a worker and back", study("event-loop", "Longer is better.")),
    "features": ("The price of each feature", rates("features", "empty")),
    "overload": ("Threads blocked on a full pool",
                 study("overload", "Longer is better for throughput, and shorter for CPU and waits.")),
    "goodput": ("Goodput and waits under overload", charts.goodput),
    "sharing": ("Priorities", study("sharing", "Shorter is better.", times_only=True)),
    "fork-join": ("Fork-join", study("fork-join", "Shorter is better.", times_only=True)),
    "graphs": ("Graphs of empty jobs", study("async", "Longer is better.")),
    "service": ("A whole service",
                study("service", "Longer is better for throughput, and shorter for latency and CPU.")),
    "many-cores": ("Many cores, simulated",
                   lambda results, title: charts.many_cores(results, title, SIMULATED_KINDS)),
}

# Each region's charts and tables. The region "conditions" is a paragraph.
REGIONS: dict[str, tuple[list[str], list[str]]] = {
    **{name: ([], [name]) for name in ("summary", "clear-losses", "goodput", "simulated")},
    **{f"chart:{name}": ([name], []) for name in CHARTS},
    "tables": ([], FULL),
    "conditions": ([], []),
}
# A simulation is saved apart from a measurement, so each kind of file leaves the other's regions alone.
SIMULATED_REGIONS = ("simulated", "chart:many-cores")


def filled_tables(results: Results, names: list[str]) -> list[Table]:
    return [table for name in names for table in TABLES[name](results) if table.rows]


def terminal(results: Results, names: list[str]) -> str:
    blocks = [table.plain() for table in filled_tables(results, names)]
    if not results.simulated:
        blocks.append("Medians, ± half the range of the runs.")
    reasons: dict[str, list[str]] = {}
    for contender in results.contenders.values():
        if contender.skipped:
            reasons.setdefault(contender.skipped, []).append(contender.name)
    blocks += [printable(f"Skipped ({reason}): {', '.join(names)}") for reason, names in reasons.items()]
    return "\n\n".join(blocks)


def filled_document(results: Results, document: Path, chart_folder: Path) -> dict[Path, str]:
    """The content of the document and of its charts, with the regions filled and the rest as it is."""
    files: dict[Path, str] = {}
    original = document.read_bytes().decode(errors="surrogateescape")
    newline = "\r\n" if "\r\n" in original else "\n"

    def fill(region: re.Match[str]) -> str:
        name = region["name"]
        if name not in REGIONS:
            raise BenchError(f"{document}: unknown region {name}; the regions are {', '.join(REGIONS)}")
        if not region["end"] or "<!-- ringpool-bench:" in region["body"]:
            raise BenchError(f"{document}: the region {name} has no <!-- /ringpool-bench --> to end it")
        if (name in SIMULATED_REGIONS) != bool(results.simulated):
            return region[0]
        blocks = [escape_markdown(summaries.conditions(results))] if name == "conditions" else []
        chart_names, table_names = REGIONS[name]
        for chart in chart_names:
            (title, draw), path = CHARTS[chart], chart_folder / f"{chart}.svg"
            if svg := draw(results, title):
                files[path] = svg
                blocks.append(f"![{title}]({quote(os.path.relpath(path, document.parent))})")
        blocks += [table.markdown() for table in filled_tables(results, table_names)]
        nothing = "No peer is ahead in any case that was measured." if "losses" in name else "Not measured."
        parts = [f"<!-- ringpool-bench: {name} -->", *(blocks or [nothing]), region["end"]]
        return "\n\n".join(parts).replace("\n", newline)

    files[document], count = REGION.subn(fill, original)
    if not count:
        raise BenchError(f"{document} has no region such as <!-- ringpool-bench: tables -->")
    return files


def rewrite(results: Results, documents: list[Path], chart_folder: Path) -> list[Path]:
    """Writes nothing unless every document is sound."""
    files = {path: content for document in documents
             for path, content in filled_document(results, document, chart_folder).items()}
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="surrogateescape"))
    return list(files)
