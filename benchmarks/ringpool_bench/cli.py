"""The command line."""
from __future__ import annotations

import argparse
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Callable, Iterable, TypeVar

from . import cases, machine, report, tables, verdicts
from .measure import Session, Settings, read_manifests
from .results import SUBJECT, BenchError, Contender, Results, load, save
from .text import printable

AXES = ("shapes", "work", "capacities", "cpus", "loads", "sizes")
MAX_THREADS, MAX_CAPACITY = 4096, 2**24  # ringpool's own limits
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
        ("workloads", one_of(cases.WORKLOADS),
         f"of {', '.join(cases.WORKLOADS)} (default: throughput in the quick suite, else all)"),
        ("contenders", str, "names from the list command (default: all)"),
        ("shapes", shape, "submitters:workers; N is the number of CPUs"),
        ("work", one_of(cases.WORK), f"of {', '.join(cases.WORK)}"),
        ("capacities", whole(1, MAX_CAPACITY), "bounds on waiting jobs"),
        ("cpus", whole(1, len(machine.usable_cpus())), "how many CPUs a run may use"),
        ("loads", whole(1, 100), "percentages, for open-loop"),
        ("sizes", whole(2, MAX_CAPACITY), "counts, for scaling"),
    )
    for flag, parse, about in lists:
        run.add_argument(f"--{flag}", type=several(parse), metavar="LIST", help=about)
    for flag, most, default, about in (
        ("repeats", 1000, 5, "runs of each contender in each case"),
        ("duration-ms", 60_000, 100, "how long a run submits for"),
        ("timeout-s", 3000, 30, "how long a run may overrun before it counts as failed"),
    ):
        run.add_argument(f"--{flag}", type=whole(1, most), default=default, metavar="N",
                         help=f"{about} (default: {default})")
    run.add_argument("--json", type=Path, metavar="FILE", help="also write the results to this file")
    run.add_argument("--verbose", action="store_true", help="print the command of each run")

    for command in (run, commands.add_parser("list", help="show the contenders")):
        command.add_argument("--manifest", type=Path, action="append", default=[], metavar="FILE",
                             help="add the contenders that this file lists")

    write = commands.add_parser("report", help="turn a result file into tables and charts")
    write.add_argument("results", type=Path)
    write.add_argument("--document", type=Path, metavar="FILE",
                       help="rewrite the marked regions of this Markdown file, instead of printing")
    write.add_argument("--charts", type=Path, metavar="FOLDER",
                       help="where its charts go (default: docs/charts beside it)")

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
    for name in names:
        if name not in known:
            raise BenchError(f"unknown contender {name!r}; there are {', '.join(known)}")
    implied = {"feature", "scaling"} - {known[name].role for name in names}
    return {name: each for name, each in known.items() if name in names or each.role in implied}


def run(options: argparse.Namespace, manifest: Path) -> int:
    compiler, known = read_manifests([manifest, *options.manifest])
    if known[SUBJECT].skipped:
        raise BenchError("the contenders are not built; build the target ringpool-bench")
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        raise BenchError(f"cannot write {options.json}")
    settings = Settings(options.repeats, options.duration_ms, options.timeout_s)
    results = Results(machine.describe(compiler), asdict(settings), choose(known, options.contenders))
    workloads = options.workloads or (["throughput"] if options.suite == "quick" else cases.WORKLOADS)
    for axis, workload in (("loads", "open-loop"), ("sizes", "scaling")):
        if getattr(options, axis) and workload not in workloads:
            raise BenchError(f"--{axis} needs --workloads {workload}")
    chosen = cases.select(options.suite, results.machine["cpus"], workloads,
                          {axis: getattr(options, axis) for axis in AXES})
    status = 0
    try:
        Session(results, settings, known[SUBJECT], options.verbose).run(chosen)
    except KeyboardInterrupt:
        complain("interrupted; these results are partial")
        results.settings["interrupted"] = True
        status = INTERRUPTED
    if options.json and results.cases:
        save(results, options.json)
    regions = [region for region in report.TABLES if region not in ("machine", "losses")]
    print(report.terminal(results, regions))
    for failure in results.failures():
        complain(failure)
    return status or (FAILED if results.failures() else 0)


def write_report(options: argparse.Namespace) -> int:
    if options.charts and not options.document:
        raise BenchError("--charts needs --document")
    results = load(options.results)
    if options.document:
        folder = options.charts or options.document.parent / "docs" / "charts"
        for path in report.rewrite(results, options.document, folder):
            print(printable(f"wrote {path}"))
    else:
        print(report.terminal(results, list(report.TABLES)))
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
