"""Contenders, measurements and the files that hold them."""
from __future__ import annotations

import json
import math
import statistics
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Iterable

from .cases import LATENCY_WORKLOADS, WORKLOADS, Case

FORMAT = "ringpool-bench"
FORMAT_VERSION = 1
SUBJECT = "ringpool"

RATE = "jobs_per_second"  # the only metric of which more is better
PERCENTILES = ("p50_ns", "p99_ns", "p999_ns")
METRICS: dict[str, tuple[str, ...]] = {
    "throughput": (RATE,),
    "features": (RATE,),
    **{workload: PERCENTILES for workload in LATENCY_WORKLOADS},
    "idle": (*PERCENTILES, "cpu_ns_per_job"),
    "memory": ("bytes",),
    "scaling": ("cpu_ns",),
}


class BenchError(Exception):
    """A problem that the user can put right. It is shown without a traceback."""


@dataclass(frozen=True)
class Contender:
    name: str
    about: str = ""
    version: str = ""
    role: str = "peer"  # or subject, baseline, feature, scaling
    unbounded: bool = False
    one_submitter: bool = False
    skipped: str = ""  # why it was not built
    program: str = ""
    variant: str = ""


@dataclass(frozen=True)
class Figure:
    """The samples of one metric."""
    median: float
    low: float
    high: float
    runs: int

    @property
    def spread(self) -> float:
        """Half the range, as a fraction of the median."""
        return ratio(self.high - self.low, 2 * self.median) if self.median else 0

    def overlaps(self, other: Figure) -> bool:
        return self.low <= other.high and other.low <= self.high


@dataclass
class Measurement:
    samples: dict[str, list[float]] = field(default_factory=dict)
    failure: str = ""


@dataclass
class Results:
    machine: dict[str, Any]
    settings: dict[str, Any]
    contenders: dict[str, Contender]
    job_ns: dict[str, dict[str, float]] = field(default_factory=dict)  # by work, then contender
    cases: dict[Case, dict[str, Measurement]] = field(default_factory=dict)

    def of(self, *workloads: str) -> list[Case]:
        return [case for case in self.cases if case.workload in workloads]

    def figure(self, case: Case, name: str, metric: str) -> Figure | None:
        measurement = self.cases.get(case, {}).get(name)
        if not measurement or measurement.failure or not measurement.samples.get(metric):
            return None
        samples = measurement.samples[metric]
        return Figure(statistics.median(samples), min(samples), max(samples), len(samples))

    def ranked(self, case: Case, metric: str, *roles: str) -> list[tuple[str, Figure]]:
        """The contenders in these roles that have a figure, best first."""
        figures = [(name, figure) for name in self.cases[case] if self.contenders[name].role in roles
                   if (figure := self.figure(case, name, metric))]
        return sorted(figures, key=lambda item: item[1].median, reverse=metric == RATE)

    def ideal(self, case: Case) -> float | None:
        """Jobs per second if every worker that has a CPU did nothing but run jobs."""
        times = self.job_ns.get(case.work)
        if case.work == "empty" or not times:
            return None
        return ratio(min(case.workers, case.cpus) * 1e9, statistics.median(times.values()))

    def label(self, name: str) -> str:
        return name + ("†" if self.contenders[name].unbounded else "")

    def failures(self) -> list[str]:
        return [f"{name} failed in {case}: {measurement.failure}" for case, row in self.cases.items()
                for name, measurement in row.items() if measurement.failure]


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf


def advantage(metric: str, ours: float, theirs: float) -> float:
    """How many times better `ours` is."""
    if ours == theirs:
        return 1
    return ratio(ours, theirs) if metric == RATE else ratio(theirs, ours)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise BenchError(f"{path} is not JSON: {error}") from error


def record(kind: Any, values: dict[str, Any]) -> Any:
    """Makes a dataclass of plain fields, checking their types. Keys that it does not know are ignored."""
    known = {each.name: each.type for each in fields(kind) if each.name in values}
    for name, expected in known.items():
        if type(values[name]).__name__ != str(expected):
            raise TypeError(f"{name} is not of type {expected}")
    return kind(**{name: values[name] for name in known})


def number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise TypeError(f"{value!r} is not a number")
    return float(value)


def by_name(entries: Iterable[dict[str, Any]]) -> dict[str, Contender]:
    return {entry["name"]: record(Contender, entry) for entry in entries}


def save(results: Results, path: Path) -> None:
    """Writes one measurement to a line, so that files stay readable and compare well."""
    def block(items: Iterable[Any]) -> str:
        return "[\n" + ",\n".join("  " + json.dumps(item) for item in items) + "\n ]"

    head = {"format": FORMAT, "version": FORMAT_VERSION, "machine": results.machine,
            "settings": results.settings, "job_ns": results.job_ns}
    members = {key: json.dumps(value) for key, value in head.items()}
    members["contenders"] = block({key: value for key, value in asdict(each).items() if key != "program"}
                                  for each in results.contenders.values())
    members["measurements"] = block({"case": asdict(case), "contender": name, **asdict(measurement)}
                                    for case, row in results.cases.items()
                                    for name, measurement in row.items())
    path.write_text("{\n" + ",\n".join(f' "{key}": {text}' for key, text in members.items()) + "\n}\n")


def load(path: Path) -> Results:
    data = read_json(path)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise BenchError(f"{path} is not a ringpool-bench result file")
    if data.get("version") != FORMAT_VERSION:
        raise BenchError(f"{path} has format version {data.get('version')}; this tool reads {FORMAT_VERSION}")
    try:
        results = Results(dict(data["machine"]), dict(data["settings"]), by_name(data["contenders"]))
        for work, times in data["job_ns"].items():
            results.job_ns[work] = {name: number(time) for name, time in times.items()}
        for entry in data["measurements"]:
            case, name = record(Case, entry["case"]), results.contenders[entry["contender"]].name
            samples = {metric: list(map(number, values)) for metric, values in entry["samples"].items()}
            if case.workload in WORKLOADS:
                results.cases.setdefault(case, {})[name] = Measurement(samples, str(entry["failure"]))
    except KeyError as error:
        raise BenchError(f"{path} is damaged: {error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise BenchError(f"{path} is damaged: {error}") from error
    return results
