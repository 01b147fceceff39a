"""What can be measured, and the suites that choose from it."""
from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterable, NamedTuple

RATE_WORKLOADS = ("throughput", "mixed", "features")
LATENCY_WORKLOADS = ("back-to-back", "idle", "open-loop", "part-load")
WORKLOADS = (*RATE_WORKLOADS, *LATENCY_WORKLOADS, "memory", "scaling")
# Programs with cases of their own.
STUDIES = ("overload", "goodput", "sharing", "fork-join", "timers", "waits", "event-loop", "async", "batches",
           "service", "costs", "cpp", "gzip")

# Nanoseconds of arithmetic in a job. The other work, "crc32", takes as long as it takes.
SPIN_NS = {"empty": 0, "100ns": 100, "1us": 1000, "10us": 10000}
WORK = (*SPIN_NS, "crc32")

DEFAULT_CAPACITY = 1024
MAX_THREADS, MAX_CAPACITY = 4096, 2**24  # ringpool's own limits


class Shape(NamedTuple):
    submitters: int
    workers: int

    def __str__(self) -> str:
        return f"{self.submitters}:{self.workers}"


@dataclass(frozen=True)
class Case:
    workload: str
    work: str
    submitters: int
    workers: int
    capacity: int
    cpus: int
    load: int = 0  # open-loop: percent of what the workers can do
    size: int = 0  # scaling: how many of what `work` names
    rate: int = 0  # part-load: arrivals a second

    @property
    def shape(self) -> Shape:
        return Shape(self.submitters, self.workers)

    @property
    def setting(self) -> str:
        """Everything but the workload and the shape, in words."""
        if self.workload == "scaling":
            return f"{self.size:,} {self.work}"
        return f"{self.work} jobs, capacity {self.capacity:,}, {count_cpus(self.cpus)}{self.pace}"

    @property
    def pace(self) -> str:
        """How fast jobs arrive, as a clause to append; or nothing."""
        return f", {self.load}% load" if self.load else f", {self.rate:,} a second" if self.rate else ""

    def __str__(self) -> str:
        return f"{self.workload} {self.shape}, {self.setting}"


def count_cpus(cpus: int) -> str:
    return f"{cpus} CPU{'' if cpus == 1 else 's'}"


@dataclass(frozen=True)
class Grid:
    """Every combination of these values."""
    workload: str
    cpus: Iterable[int]
    shapes: Iterable[Shape]
    work: Iterable[str] = ("empty",)
    capacities: Iterable[int] = (DEFAULT_CAPACITY,)
    loads: Iterable[int] = (0,)
    sizes: Iterable[int] = (0,)
    rates: Iterable[int] = (0,)
    contenders: Iterable[str] = ("*",)  # patterns for those that run, unless the user names some

    def overridden(self, axes: dict[str, Any]) -> Grid:
        """Replaces those axes that mean something to this workload."""
        if self.workload == "scaling":
            usable = {"cpus", "sizes"}
        else:
            usable = {"cpus", "shapes", "work", "capacities", "contenders"}
        if self.workload == "open-loop":
            usable.add("loads")
        if self.workload == "part-load":
            usable.add("rates")
        return replace(self, **{axis: values for axis, values in axes.items() if axis in usable and values})

    def cases(self) -> Iterable[Case]:
        axes = itertools.product(self.cpus, self.capacities, self.work, self.shapes, self.loads, self.sizes,
                                 self.rates)
        for cpus, capacity, work, shape, load, size, rate in axes:
            submitters = shape.submitters if self.workload in RATE_WORKLOADS else 1
            yield Case(self.workload, work, submitters, shape.workers, capacity, cpus, load, size, rate)


def standard_shapes(n: int) -> list[Shape]:
    return [Shape(1, 1), Shape(1, n), Shape(n, 1), Shape(n, n), Shape(2 * n, 2 * n), Shape(8 * n, 8 * n)]


def quick_suite(n: int) -> list[Grid]:
    """The main grid of each workload on a machine with `n` CPUs."""
    every, single, default_pool = [n], [Shape(1, 1)], [Shape(1, n)]
    return [
        Grid("throughput", every, standard_shapes(n), ["empty", "1us"]),
        Grid("mixed", every, [Shape(1, 1), Shape(n, n), Shape(8 * n, 8 * n)], ["empty", "100ns"]),
        Grid("features", every, [Shape(1, 1), Shape(2, 2)]),
        Grid("back-to-back", every, single + default_pool),
        Grid("idle", every, default_pool),
        # The submitter spins to keep time, so it needs a CPU of its own.
        Grid("open-loop", every, [Shape(1, max(1, n - 1))], ["10us"], loads=[10, 50, 90]),
        Grid("part-load", every, [Shape(1, max(1, n - 1))], ["100ns"],
             rates=[1000, 10_000, 50_000, 200_000, 1_000_000]),
        Grid("memory", every, default_pool),
        Grid("scaling", every, single, ["delayed-jobs", "child-tokens"], sizes=[100_000, 300_000, 1_000_000]),
        Grid("scaling", every, single, ["names"], sizes=[10_000, 30_000, 100_000]),
    ]


def full_suite(n: int) -> list[Grid]:
    crowd = min(32 * n, MAX_THREADS)
    few = [Shape(1, 1), Shape(n, n), Shape(8 * n, 8 * n)]
    return [
        Grid("throughput", [n], [*standard_shapes(n), Shape(crowd, n), Shape(crowd, crowd)]),
        Grid("throughput", [n], standard_shapes(n), ["1us"]),
        Grid("throughput", [n], [Shape(n, n)], ["100ns", "10us"]),
        Grid("throughput", [n], few, capacities=[65536, 16]),
        Grid("throughput", [n], [Shape(n, n)], capacities=[1]),
        Grid("throughput", [1], [Shape(4, 4)], capacities=[DEFAULT_CAPACITY, 16]),
        *quick_suite(n),
    ]


def short_jobs_suite(n: int) -> list[Grid]:
    """What a change to a job's path can gain or lose, in both kinds of pool. Only the closest peers run."""
    pools, shapes = ["ringpool", "ringpool-unordered", "baseline"], [Shape(2, 2)]
    features = "arg expires done group token named 4096-keys 16-keys children batch".split()
    return [
        Grid("mixed", [n], shapes, ["empty", "100ns"]),
        Grid("features", [n], shapes, contenders=[f"*+{feature}" for feature in features]),
        Grid("throughput", [n], shapes, contenders=pools),
        Grid("throughput", [n], [Shape(submitters, 2) for submitters in (1, 2, 16, 64)], ["100ns"],
             contenders=[*pools, "moodycamel-bulk"]),
        Grid("throughput", [n], shapes, ["1us"]),
    ]


def smoke_suite(n: int) -> list[Grid]:
    """A little of everything, of the same size on any machine."""
    small = {"shapes": [Shape(2, 2)], "loads": [50], "sizes": [1000], "rates": [50_000]}
    return [
        Grid("throughput", [n], [Shape(1, 1), Shape(4, 4)], capacities=[1, DEFAULT_CAPACITY]),
        Grid("throughput", [1], [Shape(1, 2)], ["crc32"], [16]),
        *(grid.overridden(small) for grid in quick_suite(n)),
    ]


@dataclass(frozen=True)
class Suite:
    grids: Callable[[int], list[Grid]]
    workloads: tuple[str, ...]  # unless the user names others
    repeats: int = 5


SUITES = {
    "quick": Suite(quick_suite, ("throughput",)),
    "full": Suite(full_suite, (*WORKLOADS, *STUDIES)),
    "baseline": Suite(full_suite, (*RATE_WORKLOADS, *LATENCY_WORKLOADS), repeats=11),
    "short-jobs": Suite(short_jobs_suite, RATE_WORKLOADS),
    "smoke": Suite(smoke_suite, WORKLOADS),
}


def select(suite: str, cpus: int, workloads: Iterable[str], axes: dict[str, Any]) -> dict[Case, list[str]]:
    """The cases, each with the patterns for its contenders."""
    chosen: dict[Case, list[str]] = {}
    for grid in (each.overridden(axes) for each in SUITES[suite].grids(cpus) if each.workload in workloads):
        for case in grid.cases():
            chosen.setdefault(case, []).extend(grid.contenders)
    return chosen
