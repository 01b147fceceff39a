"""Runs contenders, one process for each run, in interleaved order."""
from __future__ import annotations

import json
import shutil
import statistics
import sys
import time
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Iterable, TypeVar

from . import studies
from .cases import DEFAULT_CAPACITY, RATE_WORKLOADS, SPIN_NS, Case
from .machine import usable_cpus
from .process import RunFailed, RunSkipped, execute
from .results import (IDLE_MODES, METRICS, BenchError, Contender, Measurement, Results, StudyMeasurement,
                      by_name, number, read_json)
from .text import printable

CALIBRATION_STEPS = 1000    # about 2 µs, so that the rest of the job is lost in it
CALIBRATION_NS = 200_000_000  # long enough to meet a quiet moment
JOB_TIMING_NS = 20_000_000
FIRST_START_S = 30          # added to the timeout, since a program may first have to come off the disk
NO_QUOTA = 10**12           # more empty jobs than any run reaches
LATENCY_SAMPLES = 250_000   # at most; the harness prepares 16 bytes for each
IDLE_INTERVAL_NS = 1_000_000
# Paced runs last this many durations, so that a default run has a thousand samples for its p99.9.
IDLE_DURATIONS = 10
OPEN_LOOP_DURATIONS = 2
MEMORY_LAPS = 8             # times the capacity, so that every slot of a larger ring has been touched
ROUND_TRIP_PATIENCE_NS = 50_000_000  # several time slices, in which its two threads may come to run at once

Flags = dict[str, object]
T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    repeats: int
    duration_ms: int
    timeout_s: int


def read_manifests(paths: Iterable[Path]) -> tuple[str, dict[str, Contender]]:
    """Returns the first manifest's compiler and everyone's contenders, with their programs' full paths."""
    compilers, contenders = [], {}
    for path in paths:
        try:
            manifest = read_json(path)
            compilers.append(str(manifest.get("compiler", "")))
            entries = by_name(manifest["contenders"])
        except (KeyError, TypeError, AttributeError) as error:
            raise BenchError(f"{path} is not a list of contenders: {error!r}") from error
        for name, entry in entries.items():
            if name in contenders:
                raise BenchError(f"{path}: there is already a contender named {name}")
            program = path.resolve().parent / entry.program
            missing = "" if program.is_file() else "not built"
            contenders[name] = replace(entry, program=str(program), skipped=entry.skipped or missing)
    return compilers[0], contenders


def takes_part(contender: Contender, case: Case) -> bool:
    if contender.skipped or (contender.one_submitter and case.submitters > 1):
        return False
    if contender.unbounded and case.capacity < DEFAULT_CAPACITY:
        return False  # it would not be doing the task, which is to hold the submitter back
    if case.workload == "scaling":
        return contender.role == "scaling"
    if case.workload == "mixed":
        return contender.mixed
    if case.workload == "features":
        return contender.role in ("subject", "baseline", "feature") or contender.name == "go"
    if case.workload == "part-load" and contender.name in IDLE_MODES:
        return True
    return contender.role not in ("feature", "scaling")


def in_turn(items: list[T], repeat: int) -> list[T]:
    """The items, with a new leader each round."""
    return [items[(repeat + turn) % len(items)] for turn in range(len(items))]


class Session:
    def __init__(self, results: Results, settings: Settings, reference: Contender, probe: Contender,
                 verbose: bool) -> None:
        """The others' job must equal that of `reference`. `probe` times a cache line's round trip."""
        self.results, self.settings, self.reference, self.verbose = results, settings, reference, verbose
        self.probe = probe
        self.work_flags: dict[str, Flags] = {}
        self.job_ns: dict[str, float] = {}

    def launch(self, contender: Contender, flags: Flags, metrics: Iterable[str], cpus: int,
               planned_s: float = 0) -> dict[str, float]:
        if contender.variant:
            flags = {**flags, "variant": contender.variant}
        command = [contender.program, *(f"--{flag}={value}" for flag, value in flags.items())]
        output = execute(command, self.settings.timeout_s + planned_s, self.verbose, cpus)
        try:
            figures = json.loads(output)
            return {metric: number(figures[metric]) for metric in metrics}
        except (ValueError, KeyError, TypeError):
            raise RunFailed(f"unreadable output: {output[:80]!r}") from None

    def time_job(self, contender: Contender, work: Flags, duration_ns: int) -> dict[str, float]:
        flags = {"workload": "job", "duration-ns": min(duration_ns, self.settings.duration_ms * 2 * 10**6)}
        try:
            return self.launch(contender, {**flags, **work}, ("job_ns", "digest"), len(usable_cpus()),
                               FIRST_START_S)
        except RunFailed as error:
            raise BenchError(f"{contender.name} cannot time the job: {error}") from None

    def calibrate(self, cases: Iterable[Case], pools: list[Contender]) -> None:
        """Sizes each kind of work once, and checks that every contender computes the same thing."""
        step_ns = self.time_job(self.reference, {"steps": CALIBRATION_STEPS},
                                CALIBRATION_NS)["job_ns"] / CALIBRATION_STEPS
        for work in dict.fromkeys(case.work for case in cases if case.workload != "scaling"):
            flags: Flags = {"steps": round(SPIN_NS[work] / step_ns)} if work in SPIN_NS else {"blocks": 1}
            timings = {pool.name: self.time_job(pool, flags, JOB_TIMING_NS)
                       for pool in dict.fromkeys([self.reference, *pools])}
            for name, timing in timings.items():
                if timing["digest"] != timings[self.reference.name]["digest"]:
                    raise BenchError(f"{name} does not compute the same {work} job as {self.reference.name}")
            self.work_flags[work] = flags
            self.results.job_ns[work] = {name: timing["job_ns"] for name, timing in timings.items()}
            self.job_ns[work] = statistics.median(self.results.job_ns[work].values())

    def flags(self, case: Case) -> tuple[Flags, float]:
        """The flags of a case's runs, and the seconds that each is meant to take."""
        if case.workload == "scaling":
            return {"variant": case.work, "jobs": case.size, "workers": case.workers}, 0
        duration = self.settings.duration_ms * 10**6
        ideal_interval = self.job_ns[case.work] / min(case.workers, case.cpus)
        flags: Flags = {"workload": case.workload, "submitters": case.submitters, "workers": case.workers,
                        "capacity": case.capacity, **self.work_flags[case.work], "jobs": LATENCY_SAMPLES}
        if case.workload in RATE_WORKLOADS:
            # Without a quota, a roomy pool would accept far more slow jobs than it can run in the time.
            quota = NO_QUOTA if case.work == "empty" else max(1, round(duration / ideal_interval))
            flags.update(workload="mixed" if case.workload == "mixed" else "throughput", jobs=quota)
        elif case.workload == "idle":
            duration *= IDLE_DURATIONS
            flags.update({"jobs": duration // IDLE_INTERVAL_NS, "interval-ns": IDLE_INTERVAL_NS})
        elif case.workload == "open-loop":
            duration *= OPEN_LOOP_DURATIONS
            flags["interval-ns"] = max(1, round(ideal_interval * 100 / case.load))
        elif case.workload == "part-load":
            duration *= OPEN_LOOP_DURATIONS
            flags.update({"workload": "open-loop", "interval-ns": 10**9 // case.rate})
        elif case.workload == "memory":
            flags["jobs"] = MEMORY_LAPS * max(case.capacity, DEFAULT_CAPACITY)
        # The harness gives up on a missing job before the watchdog does, and so can say what went wrong.
        flags.update({"duration-ns": duration, "patience-ns": self.settings.timeout_s * 10**9 // 3})
        return flags, duration / 1e9

    def sample(self, case: Case, contender: Contender) -> None:
        measurement = self.results.cases.get(case, {}).get(contender.name, Measurement())
        if measurement.failure or self.results.contenders[contender.name].skipped:
            return
        flags, planned_s = self.flags(case)
        try:
            figures = self.launch(contender, flags, ("jobs", *METRICS[case.workload]), case.cpus, planned_s)
            for metric, value in figures.items():
                measurement.samples.setdefault(metric, []).append(value)
        except RunSkipped as reason:
            self.results.contenders[contender.name] = replace(contender, skipped=str(reason))
            return
        except RunFailed as error:
            measurement.failure = str(error)
        self.results.cases.setdefault(case, {})[contender.name] = measurement

    def sample_program(self, program: studies.Program, *arguments: str) -> list[float]:
        """Returns the values that it printed, or none if it has failed."""
        measurement = self.results.studies.get(program.study, {}).get(program.contender, StudyMeasurement())
        if measurement.failure:
            return []
        figures = {}
        try:
            output = execute([*program.command, *arguments], self.settings.timeout_s + studies.PLANNED_S,
                             self.verbose, folder=program.folder)
            figures = studies.parse_output(output)
        except RunFailed as error:
            measurement.failure = str(error)
        for quantity, value in figures.items():
            measurement.samples.setdefault(quantity, []).append(value)
        self.results.studies.setdefault(program.study, {})[program.contender] = measurement
        return list(figures.values())

    def sample_study(self, study: str, programs: list[studies.Program], progress: Progress) -> None:
        rates = []
        for program in programs:
            progress.step(f"{program.contender}: {study}")
            rates += self.sample_program(program)[:1]
        if study in studies.PACED and rates:
            for program in programs:
                self.sample_program(program, f"{min(rates) / 2:g}")

    def time_round_trip(self) -> None:
        """Adds to the present round's. There is none to add on one CPU, or while the CPUs are busy."""
        try:
            figures = self.launch(self.probe, {"patience-ns": ROUND_TRIP_PATIENCE_NS}, ["round_trip_ns"], 0,
                                  FIRST_START_S)
            self.results.round_trips_ns[-1].append(figures["round_trip_ns"])
        except RunSkipped:
            pass
        except RunFailed as error:
            raise BenchError(f"cannot time a cache line's round trip: {error}") from None

    def run(self, cases: dict[Case, list[str]], programs: list[studies.Program]) -> None:
        """Each round runs every case and study once, so a slow spell costs none more than one sample."""
        everyone = list(self.results.contenders.values())
        entrants = {case: contenders for case, patterns in cases.items()
                    if (contenders := [each for each in everyone if takes_part(each, case)
                                       and any(fnmatchcase(each.name, pattern) for pattern in patterns)])}
        if not entrants and not programs:
            raise BenchError("none of these contenders can run any of these cases")
        self.calibrate(cases, [each for each in everyone
                               if not each.skipped and each.role not in ("feature", "scaling")])
        runs = sum(map(len, entrants.values())) + len(programs)
        progress = Progress(self.settings.repeats, runs, self.verbose)
        try:
            for repeat in range(self.settings.repeats):
                self.results.round_trips_ns.append([])
                for case, contenders in entrants.items():
                    self.time_round_trip()
                    for contender in in_turn(contenders, repeat):
                        progress.step(f"{contender.name}: {case}")
                        self.sample(case, contender)
                for study in dict.fromkeys(program.study for program in programs):
                    self.time_round_trip()
                    its_own = [each for each in programs if each.study == study]
                    self.sample_study(study, in_turn(its_own, repeat), progress)
        finally:
            progress.clear()


class Progress:
    """One changing line on a terminal; elsewhere, a line for each round."""

    def __init__(self, rounds: int, runs_per_round: int, verbose: bool) -> None:
        self.rounds, self.runs_per_round = rounds, runs_per_round
        self.done, self.start = 0, time.monotonic()
        self.live = sys.stderr.isatty() and not verbose

    def step(self, doing: str) -> None:
        total = self.rounds * self.runs_per_round
        line = f"round {self.done // self.runs_per_round + 1}/{self.rounds}, run {self.done + 1}/{total}"
        if self.done:
            line += f", about {(time.monotonic() - self.start) * (total / self.done - 1):.0f} s left"
        if self.live:
            line = printable(f"{line}  {doing}")[:shutil.get_terminal_size().columns - 1]
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        elif self.done % self.runs_per_round == 0:
            print(line, file=sys.stderr)
        self.done += 1

    def clear(self) -> None:
        if self.live:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
