"""Contenders, measurements and the files that hold them."""
from __future__ import annotations

import json
import math
import statistics
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Iterable, NamedTuple

from .cases import LATENCY_WORKLOADS, RATE_WORKLOADS, WORKLOADS, Case, Shape

FORMAT = "ringpool-bench"
FORMAT_VERSION = 1
SUBJECT, UNORDERED, BASELINE = "ringpool", "ringpool-unordered", "baseline"
LOW_LATENCY, LOW_CPU = IDLE_MODES = "ringpool+low-latency", "ringpool+low-cpu"

RATE = "jobs_per_second"
STUDY_RATE, STUDY_TIME = "a study's rate", "a study's time"  # these stand for metrics that studies name
MORE_IS_BETTER = (RATE, STUDY_RATE)
PERCENTILES = ("p50_ns", "p99_ns", "p999_ns")
METRICS: dict[str, tuple[str, ...]] = {
    **{workload: (RATE,) for workload in RATE_WORKLOADS},
    **{workload: PERCENTILES for workload in LATENCY_WORKLOADS},
    "idle": (*PERCENTILES, "cpu_ns_per_job"),
    "part-load": ("p50_ns", "p99_ns", "cpu_ns_per_job"),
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
    tuned: bool = False  # a peer with changes that its documentation does not suggest first
    mixed: bool = False  # it can run the mixed workload
    skipped: str = ""  # why it was not built, or cannot run
    program: str = ""
    variant: str = ""


@dataclass(frozen=True)
class Figure:
    """The samples of one metric."""
    median: float
    low: float
    high: float
    runs: int

    @staticmethod
    def of(samples: list[float]) -> Figure:
        return Figure(statistics.median(samples), min(samples), max(samples), len(samples))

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


class Quantity(NamedTuple):
    """One line of a study's output, without its value."""
    case: str
    metric: str
    unit: str

    @property
    def heading(self) -> str:
        return f"{self.metric}, {self.unit}" if self.unit else self.metric

    @property
    def judged_as(self) -> str:
        """Only the unit of a rate or a time says which way is better. For any other this is empty."""
        if self.unit.endswith("/s"):
            return STUDY_RATE
        return STUDY_TIME if self.unit in ("ns", "µs", "ms", "s") else ""


@dataclass
class StudyMeasurement:
    samples: dict[Quantity, list[float]] = field(default_factory=dict)
    failure: str = ""


@dataclass
class Simulated:
    """One run on simulated cores."""
    contender: str
    kind: str
    submitters: int
    workers: int
    job_ns: int
    jobs_per_second: float = 0.0
    failure: str = ""

    @property
    def shape(self) -> Shape:
        return Shape(self.submitters, self.workers)

    @property
    def ideal(self) -> float:
        return ratio(self.workers * 1e9, self.job_ns)

    def __str__(self) -> str:
        return f"simulated {self.kind} {self.shape}, {self.job_ns:,} ns jobs"


@dataclass
class Results:
    machine: dict[str, Any]
    settings: dict[str, Any]
    contenders: dict[str, Contender]
    job_ns: dict[str, dict[str, float]] = field(default_factory=dict)  # by work, then contender
    cases: dict[Case, dict[str, Measurement]] = field(default_factory=dict)
    studies: dict[str, dict[str, StudyMeasurement]] = field(default_factory=dict)  # by study, then contender
    round_trips_ns: list[list[float]] = field(default_factory=list)  # of a cache line, by round
    simulated: list[Simulated] = field(default_factory=list)

    def of(self, *workloads: str) -> list[Case]:
        return [case for case in self.cases if case.workload in workloads]

    def figure(self, case: Case, name: str, metric: str) -> Figure | None:
        measurement = self.cases.get(case, {}).get(name)
        if not measurement or measurement.failure or not measurement.samples.get(metric):
            return None
        return Figure.of(measurement.samples[metric])

    def study(self, study: str) -> dict[Quantity, dict[str, Figure]]:
        """Each quantity's figures by contender, in the order in which the programs printed them."""
        figures: dict[Quantity, dict[str, Figure]] = {}
        for name, measurement in self.studies.get(study, {}).items():
            for quantity, samples in measurement.samples.items():
                if samples and not measurement.failure:
                    figures.setdefault(quantity, {})[name] = Figure.of(samples)
        return figures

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
        ends = [(name, str(case), each.failure) for case, row in self.cases.items()
                for name, each in row.items()]
        ends += [(name, study, each.failure) for study, row in self.studies.items()
                 for name, each in row.items()]
        ends += [(run.contender, f"simulated {run.kind} {run.shape}", run.failure) for run in self.simulated]
        return [f"{name} failed in {place}: {failure}" for name, place, failure in ends if failure]


def is_peer_in_study(name: str) -> bool:
    """The contender "serial" uses no threads, and is there only to give the scale."""
    return name not in ("serial", BASELINE) and not name.startswith(SUBJECT)


def baseline_of(name: str) -> str:
    """The contender that does the same on the baseline's library, whether or not it exists."""
    return BASELINE + name.removeprefix(SUBJECT) if name.startswith(SUBJECT) else ""


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf


def advantage(metric: str, ours: float, theirs: float) -> float:
    """How many times better `ours` is."""
    if ours == theirs:
        return 1
    return ratio(ours, theirs) if metric in MORE_IS_BETTER else ratio(theirs, ours)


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
    additions: dict[str, list[Any]] = {
        "round_trips_ns": results.round_trips_ns,
        "studies": [{"study": study, "contender": name, "failure": measurement.failure,
                     "figures": [{**quantity._asdict(), "samples": samples}
                                 for quantity, samples in measurement.samples.items()]}
                    for study, row in results.studies.items() for name, measurement in row.items()],
        "simulated": [asdict(run) for run in results.simulated],
    }
    members.update({key: block(items) for key, items in additions.items() if items})
    path.write_text("{\n" + ",\n".join(f' "{key}": {text}' for key, text in members.items()) + "\n}\n")


def load_additions(results: Results, data: dict[str, Any]) -> None:
    """Reads the keys that a file of version 1 need not have."""
    results.round_trips_ns = [list(map(number, trips)) for trips in data.get("round_trips_ns", [])]
    for entry in data.get("studies", []):
        samples = {Quantity(*(str(each[key]) for key in Quantity._fields)): list(map(number, each["samples"]))
                   for each in entry["figures"]}
        row = results.studies.setdefault(str(entry["study"]), {})
        row[str(entry["contender"])] = StudyMeasurement(samples, str(entry["failure"]))
    results.simulated = [record(Simulated, {**entry, "jobs_per_second": number(entry["jobs_per_second"])})
                         for entry in data.get("simulated", [])]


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
        load_additions(results, data)
    except KeyError as error:
        raise BenchError(f"{path} is damaged: {error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise BenchError(f"{path} is damaged: {error}") from error
    return results
