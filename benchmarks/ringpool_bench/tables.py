"""The tables of figures."""
from __future__ import annotations

import math
import statistics
from dataclasses import replace
from typing import Callable, Hashable, Iterable, TypeVar

from .cases import Case
from .results import BASELINE, METRICS, RATE, SUBJECT, Results, ratio
from .text import METRIC_NAMES, Table, amount, span, three_digits, times, with_spread

POOL_ROLES = ("subject", "baseline", "peer")
UNBOUNDED_NOTE = "† unbounded: it never holds a submitter back."
SIMULATED_NOTE = "Simulated, with a core for each thread. Trust shapes and ratios, not absolute figures."
TITLES = {"back-to-back": "Latency, back to back", "idle": "One job per millisecond",
          "open-loop": "Latency, open loop", "part-load": "Part load", "memory": "Memory of an idle pool"}

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def comparison(results: Results, title: str, columns: list[tuple[str, Case, str]]) -> Table:
    """A row for each contender and a column for each (heading, case, metric), with the best in bold."""
    table = Table(title, ["", *(heading for heading, _, _ in columns)])
    names = [name for name in results.contenders
             if any(name in results.cases[case] for _, case, _ in columns)]
    for name in names:
        row = [results.label(name)]
        for _, case, metric in columns:
            figure = results.figure(case, name, metric)
            failed = name in results.cases[case] and results.cases[case][name].failure
            if figure and figure.median == results.ranked(case, metric, *POOL_ROLES, "feature")[0][1].median:
                table.bold.add((len(table.rows), len(row)))
            row.append(with_spread(metric, figure) if figure else "FAILED" if failed else "-")
        table.rows.append(row)
    if any(results.contenders[name].unbounded for name in names):
        table.note = UNBOUNDED_NOTE
    return table


def relative(results: Results, case: Case, name: str, other: str) -> str:
    ours, theirs = results.figure(case, name, RATE), results.figure(case, other, RATE)
    return times(ratio(ours.median, theirs.median)) if ours and theirs else "-"


def throughput(results: Results, workload: str, jobs: str) -> list[Table]:
    tables = []
    for setting, cases in grouped(results.of(workload), lambda case: case.setting).items():
        table = comparison(results, f"Million {jobs} per second by submitters:workers ({setting})",
                           [(str(case.shape), case, RATE) for case in cases])
        if results.ideal(cases[0]):
            table.rows.append(["ideal", *(amount(RATE, results.ideal(case) or 0) for case in cases)])
        best = [results.ranked(case, RATE, "peer") for case in cases]
        for label, others in (("best peer", [peers[0][0] if peers else "" for peers in best]),
                              (BASELINE, [BASELINE] * len(cases))):
            cells = [relative(results, case, SUBJECT, other) for case, other in zip(cases, others)]
            if set(cells) != {"-"}:
                table.rows.append([f"{SUBJECT} / {label}", *cells])
        tables.append(table)
    return tables


def per_case(results: Results, *workloads: str) -> list[Table]:
    return [comparison(results, f"{TITLES[case.workload]} ({case.shape}, {case.setting})",
                       [(METRIC_NAMES[metric], case, metric) for metric in METRICS[case.workload]])
            for case in results.of(*workloads)]


def features(results: Results) -> list[Table]:
    tables = []
    for case in results.of("features"):
        table = Table(f"Features ({case.shape}, {case.setting})",
                      ["", "What", METRIC_NAMES[RATE], "ns per job", "/ plain", "/ go"], labels=2)
        for name, figure in results.ranked(case, RATE, *POOL_ROLES, "feature"):
            table.rows.append([name, results.contenders[name].about, with_spread(RATE, figure),
                               three_digits(ratio(1e9, figure.median)),
                               relative(results, case, name, SUBJECT), relative(results, case, name, "go")])
        tables.append(table)
    return tables


def growth(results: Results) -> dict[Case, list[tuple[Case, float, float]]]:
    """For each kind: (case, cost, what n log n predicts), both as multiples of the smallest case's cost."""
    series = {}
    for kind, cases in grouped(results.of("scaling"), lambda case: replace(case, size=0)).items():
        costs = sorted((case.size, figure.median) for case in cases
                       for _, figure in results.ranked(case, "cpu_ns", "scaling")[:1] if case.size > 1)
        if costs:
            n0, cost0 = costs[0]
            series[kind] = [(replace(kind, size=n), ratio(cost, cost0), n * math.log(n) / (n0 * math.log(n0)))
                            for n, cost in costs]
    return series


def scaling(results: Results) -> list[Table]:
    table = Table("Growth of cost with size",
                  ["", "n", METRIC_NAMES["cpu_ns"], "ns each", "Growth", "n log n", "Growth / n log n"])
    for points in growth(results).values():
        for case, measured, predicted in points:
            figure = results.ranked(case, "cpu_ns", "scaling")[0][1]
            table.rows.append([case.work, f"{case.size:,}", with_spread("cpu_ns", figure),
                               three_digits(figure.median / case.size), times(measured), times(predicted),
                               times(measured / predicted)])
    return [table]


def studies(results: Results) -> list[Table]:
    """A table for each study, with a row for each quantity and a column for each contender."""
    tables = []
    for study, row in results.studies.items():
        table = Table(f"Study: {study}", ["Case", "Figure", *row], labels=2)
        for quantity, figures in results.study(study).items():
            cells = [with_spread("", figures[name]) if name in figures else "FAILED" if each.failure else "-"
                     for name, each in row.items()]
            table.rows.append([quantity.case, quantity.heading, *cells])
        tables.append(table)
    return tables


def simulated(results: Results) -> list[Table]:
    tables, settings = [], [f"{key}={value}" for key, value in results.settings.items()]
    for job_ns, runs in grouped(results.simulated, lambda run: run.job_ns).items():
        ideals = {run.shape: run.ideal for run in runs}
        table = Table(f"Simulated: million jobs per second by submitters:workers ({job_ns:,} ns jobs)",
                      ["", "Jobs", *map(str, ideals)], labels=2,
                      note=" ".join([SIMULATED_NOTE, *settings]))
        table.rows.append(["ideal", "", *(amount(RATE, ideal) for ideal in ideals.values())])
        for labels, series in grouped(runs, lambda run: (run.contender, run.kind)).items():
            cells = {run.shape: "FAILED" if run.failure else amount(RATE, run.jobs_per_second)
                     for run in series}
            table.rows.append([*labels, *(cells.get(shape, "-") for shape in ideals)])
        tables.append(table)
    return tables


def round_trips(results: Results) -> list[Table]:
    table = Table("A cache line's round trip between two CPUs, timed before each case",
                  ["Round", "Median, ns", "Range, ns"])
    table.rows = [[str(index), three_digits(statistics.median(trips)), span(trips, three_digits)]
                  for index, trips in enumerate(results.round_trips_ns, 1) if trips]
    return [table]


def machine(results: Results) -> list[Table]:
    facts = Table("Machine and settings", ["", "Value"], labels=2)
    for key, value in {**results.machine, **results.settings}.items():
        facts.rows.append([key, ("yes" if value else "no") if isinstance(value, bool) else str(value)])
    for work, job_ns in results.job_ns.items():
        if job_ns:
            facts.rows.append([f"{work} job with no pool", f"{three_digits(min(job_ns.values()))} to "
                               f"{three_digits(max(job_ns.values()))} ns across the contenders"])
    return [facts, contenders(results, *POOL_ROLES)]


def contenders(results: Results, *roles: str) -> Table:
    table = Table("Contenders", ["", "What", "Version", "Notes"], labels=4)
    for each in results.contenders.values():
        notes = ["unbounded" if each.unbounded else "", "one submitter" if each.one_submitter else "",
                 "tuned" if each.tuned else "", f"skipped: {each.skipped}" if each.skipped else ""]
        if not roles or each.role in roles:
            table.rows.append([each.name, each.about, each.version, "; ".join(filter(None, notes))])
    return table
