"""The command line."""
from __future__ import annotations

import argparse
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Callable, Iterable, TypeVar

from . import cases, machine, report, simulation, studies, tables, verdicts
from .cases import MAX_CAPACITY, MAX_THREADS
from .measure import Session, Settings, read_manifests
from .results import BASELINE, SUBJECT, BenchError, Contender, Results, baseline_of, load, save
from .text import printable

AXES = ("shapes", "work", "capacities", "cpus", "loads", "sizes", "rates")
FAILED, MISUSED, INTERRUPTED = 1, 2, 130  # exit statuses

T = TypeVar("T")


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)
    return parse


def one_of(choices: Iterable[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text
    return parse


def shape(text: str) -> cases.Shape:
    sides = [str(len(machine.usable_cpus())) if side == "N" else side
             for side in text.split(":")]
    if len(sides) != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not submitters:workers, such as 2:2 or 1:N")
    return cases.Shape(*map(whole(1, MAX_THREADS), sides))


def several(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    return lambda text: [parse(item.strip()) for item in text.split(",")]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ringpool-bench", description="Compares worker pools. See docs/benchmarking.md.",
        epilog="With no command it runs. Each command has its own --help.")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="measure, and print tables",
                              description="Measures contenders in interleaved runs. Lists take commas.")
    run.add_argument("--suite", choices=cases.SUITES, default="quick",
                     help="the cases to start from (default: quick)")
    lists: tuple[tuple[str, Callable[[str], object], str], ...] = (
        ("workloads", one_of(cases.WORKLOADS + cases.STUDIES),
         f"of {', '.join(cases.WORKLOADS + cases.STUDIES)} (default: the suite's)"),
        ("contenders", str, "names from the list command (default: all)"),
        ("shapes", shape, "submitters:workers; N is the number of CPUs"),
        ("work", one_of(cases.WORK), f"of {', '.join(cases.WORK)}"),
        ("capacities", whole(1, MAX_CAPACITY), "bounds on waiting jobs"),
        ("cpus", whole(1, len(machine.usable_cpus())), "how many CPUs a run may use"),
        ("loads", whole(1, 100), "percentages, for open-loop"),
        ("sizes", whole(2, MAX_CAPACITY), "counts, for scaling"),
        ("rates", whole(1, 10**8), "arrivals a second, for part-load"),
    )
    for flag, parse, about in lists:
        run.add_argument(f"--{flag}", type=several(parse), metavar="LIST", help=about)
    run.add_argument("--repeats", type=whole(1, 1000), metavar="N",
                     help="runs of each contender in each case (default: 5, or 11 in the baseline suite)")
    for flag, most, default, about in (
        ("duration-ms", 60_000, 100, "how long a run submits for"),
        ("timeout-s", 3000, 30, "how long a run may overrun before it counts as failed"),
    ):
        run.add_argument(f"--{flag}", type=whole(1, most), default=default, metavar="N",
                         help=f"{about} (default: {default})")
    run.add_argument("--studies", type=Path, metavar="FILE",
                     help="take the studies' programs from this list, and not from the build's")

    simulate = commands.add_parser("simulate", help="run on simulated cores, and print a table",
                                   description="Runs each case once on simulated cores. Lists take commas.")
    simulate.add_argument("--simulator", type=Path, required=True, metavar="FILE",
                          help="the program load from benchmarks/coresim; scripts/bench --simulate gives it")
    simulate.add_argument("--contenders", type=several(one_of(simulation.KINDS)), metavar="LIST",
                          default=list(simulation.KINDS), help=f"default: {','.join(simulation.KINDS)}")
    simulate.add_argument("--kinds", type=several(str), metavar="LIST",
                          help=f"of job (default: {','.join(simulation.KINDS[SUBJECT])})")
    simulate.add_argument("--shapes", type=several(shape), default=simulation.SHAPES, metavar="LIST",
                          help=f"submitters:workers (default: {','.join(map(str, simulation.SHAPES))})")
    simulate.add_argument("--job-ns", type=whole(1, 10**6), default=1000, metavar="N",
                          help="the length of a job (default: 1000)")
    simulate.add_argument("--timeout-s", type=whole(1, 3000), default=300, metavar="N",
                          help="how long a run may take before it counts as failed (default: 300)")

    for command in (run, simulate):
        command.add_argument("--json", type=Path, metavar="FILE", help="also write the results to this file")
        command.add_argument("--verbose", action="store_true", help="print the command of each run")
    for command in (run, commands.add_parser("list", help="show the contenders")):
        command.add_argument("--manifest", type=Path, action="append", default=[], metavar="FILE",
                             help="add the contenders that this file lists")

    write = commands.add_parser("report", help="turn a result file into tables and charts")
    write.add_argument("results", type=Path)
    output = write.add_mutually_exclusive_group()
    output.add_argument("--regions", type=several(one_of(report.TABLES)), metavar="LIST",
                        help=f"print only these, of {', '.join(report.TABLES)}")
    output.add_argument("--document", type=Path, action="append", metavar="FILE",
                        help="rewrite the marked regions of this Markdown file instead; may be repeated")
    write.add_argument("--charts", type=Path, metavar="FOLDER",
                       help="where its charts go (default: docs/charts beside the first)")

    compare = commands.add_parser("compare", help="show what changed between two result files")
    compare.add_argument("old", type=Path)
    compare.add_argument("new", type=Path)
    compare.add_argument("--contenders", type=several(str), metavar="LIST", help="only these")
    compare.add_argument("--threshold", type=whole(0, 100), default=5, metavar="PERCENT",
                         help="smaller changes count as the same (default: 5)")
    return parser


def complain(message: str) -> None:
    print(f"ringpool-bench: {printable(message)}", file=sys.stderr)


def choose(known: dict[str, Contender], names: list[str] | None) -> dict[str, Contender]:
    """Naming only pools leaves the features and the scaling program in: they have workloads of their own."""
    if names is None:
        return known
    implied = {"feature", "scaling"} - {known[name].role for name in names if name in known}
    return {name: each for name, each in known.items() if name in names or each.role in implied}


def contender_names(options: argparse.Namespace, known: dict[str, Contender],
                    programs: list[studies.Program]) -> list[str] | None:
    """The contenders to run, or None for all."""
    names: list[str] | None = options.contenders
    everyone = dict.fromkeys([*known, *(program.contender for program in programs)])
    for name in names or []:
        if name not in everyone:
            raise BenchError(f"unknown contender {name!r}; there are {', '.join(everyone)}")
    if options.suite != "baseline":
        return names
    if BASELINE not in known:
        raise BenchError("the baseline suite needs a baseline, as in scripts/bench --baseline HEAD~1")
    return names or [each for name in known if baseline_of(name) in known
                     for each in (name, baseline_of(name))]


def check_writable(path: Path | None) -> None:
    if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
        raise BenchError(f"cannot write {path}")


def collect(results: Results, measure: Callable[[], None], path: Path | None) -> int:
    """Calls `measure` to fill the results, then saves and prints them. Returns the exit status."""
    status = 0
    try:
        measure()
    except KeyboardInterrupt:
        complain("interrupted; these results are partial")
        results.settings["interrupted"] = True
        status = INTERRUPTED
    if path and (results.cases or results.studies or results.simulated):
        save(results, path)
    print(report.terminal(results, [region for region in report.FULL if region not in ("machine", "losses")]))
    for failure in results.failures():
        complain(failure)
    return status or (FAILED if results.failures() else 0)


def run(options: argparse.Namespace, manifest: Path) -> int:
    compiler, known = read_manifests([manifest, *options.manifest])
    if known[SUBJECT].skipped:
        raise BenchError("the contenders are not built; build the target ringpool-bench")
    check_writable(options.json)
    suite = cases.SUITES[options.suite]
    workloads = options.workloads or suite.workloads
    for axis, workload in (("loads", "open-loop"), ("sizes", "scaling"), ("rates", "part-load")):
        if getattr(options, axis) and workload not in workloads:
            raise BenchError(f"--{axis} needs --workloads {workload}")
    listing = options.studies or manifest.parent / "studies" / "studies.tsv"
    programs = studies.read_programs(listing) if set(workloads) & set(cases.STUDIES) else []
    names = contender_names(options, known, programs)
    programs = [each for each in programs
                if each.study in workloads and (names is None or each.contender in names)]

    settings = Settings(options.repeats or suite.repeats, options.duration_ms, options.timeout_s)
    results = Results(machine.describe(compiler), asdict(settings), choose(known, names))
    axes = {axis: getattr(options, axis) for axis in AXES}
    if options.contenders:
        axes["contenders"] = ["*"]  # the user's choice, made above, replaces the suite's
    chosen = cases.select(options.suite, results.machine["cpus"], workloads, axes)
    probe = Contender("round-trip", program=str(manifest.with_name("bench-round-trip")))
    session = Session(results, settings, known[SUBJECT], probe, options.verbose)
    return collect(results, lambda: session.run(chosen, programs), options.json)


def simulate(options: argparse.Namespace, manifest: Path) -> int:
    check_writable(options.json)
    if not options.simulator.is_file():
        raise BenchError(f"there is no simulator at {options.simulator}")
    runs = simulation.plan(options.contenders, options.kinds, options.shapes, options.job_ns)
    if not runs:
        raise BenchError("none of these contenders can run any of these kinds")
    settings = {name: value for name, value in sorted(os.environ.items()) if name.startswith("SIM_")}
    results = Results(machine.describe(read_manifests([manifest])[0]), settings, {})
    return collect(results, lambda: simulation.simulate(results, options.simulator, runs, options.timeout_s,
                                                        options.verbose), options.json)


def write_report(options: argparse.Namespace) -> int:
    if options.charts and not options.document:
        raise BenchError("--charts needs --document")
    results = load(options.results)
    if options.document:
        folder = options.charts or options.document[0].parent / "docs" / "charts"
        for path in report.rewrite(results, options.document, folder):
            print(printable(f"wrote {path}"))
    else:
        print(report.terminal(results, options.regions or report.FULL))
    for failure in results.failures():
        complain(failure)
    return 0


def compare(options: argparse.Namespace) -> int:
    old, new = load(options.old), load(options.new)
    table = verdicts.changes(old, new, options.threshold / 100, options.contenders)
    if not table.rows:
        raise BenchError("the two files have no such measurement in common")
    before, after = {**old.machine, **old.settings}, {**new.machine, **new.settings}
    for key in ("processor", "cpus", "kernel", "compiler", "duration_ms"):
        if before.get(key) != after.get(key):
            complain(f"note: the {key} differs: {before.get(key)}, then {after.get(key)}")
    print(table.plain())
    return FAILED if any(row[-1] == "worse" for row in table.rows) else 0


def main(arguments: list[str], manifest: Path) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["run", *arguments]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly in a pipeline, as other tools do
    options = make_parser().parse_args(arguments)
    try:
        if options.command == "run":
            return run(options, manifest)
        if options.command == "simulate":
            return simulate(options, manifest)
        if options.command == "list":
            _, known = read_manifests([manifest, *options.manifest])
            print(tables.contenders(Results({}, {}, known)).plain())
            return 0
        return write_report(options) if options.command == "report" else compare(options)
    except BenchError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return MISUSED
