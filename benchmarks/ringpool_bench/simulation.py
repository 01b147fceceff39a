"""Runs pools on simulated cores, with the program that benchmarks/coresim builds."""
from __future__ import annotations

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterable

from .cases import Shape
from .machine import usable_cpus
from .process import RunFailed, execute
from .results import SUBJECT, UNORDERED, Results, Simulated, number

SHAPES = [Shape(1, 2), Shape(2, 6), Shape(4, 12), Shape(8, 24), Shape(16, 48), Shape(16, 96)]
OUR_KINDS = ("plain", "batch", "done", "group", "token", "named", "arg", "keyed", "16-keys", "mixed", "chain")
PEER_KINDS = ("plain", "chain")
SPLIT_KINDS = ("fib", "loop", "long-loop", "uneven-loop", "grain-loop")  # given as a share of the ideal
KINDS = {SUBJECT: OUR_KINDS + SPLIT_KINDS, UNORDERED: OUR_KINDS, "mutex": PEER_KINDS, "ck_ring": PEER_KINDS}


def plan(contenders: Iterable[str], kinds: list[str] | None, shapes: Iterable[Shape],
         job_ns: int) -> list[Simulated]:
    """The peers have no options, so they run only the kinds that they have, whatever `kinds` says."""
    return [Simulated(name, kind, shape.submitters, shape.workers, job_ns)
            for name in contenders
            for kind, shape in itertools.product(kinds or KINDS[name], shapes)
            if name in (SUBJECT, UNORDERED) or kind in KINDS[name]]


def simulate(results: Results, simulator: Path, runs: list[Simulated], limit_s: int, verbose: bool) -> None:
    """A run's result does not depend on the machine's load, so each is made once, and several at a time."""
    def complete(run: Simulated) -> Simulated:
        arguments = (simulator.resolve(), run.contender, run.kind, run.submitters, run.workers, run.job_ns)
        try:
            output = execute(list(map(str, arguments)), limit_s, verbose)
            unit = run.ideal if run.kind in SPLIT_KINDS else 1e6
            run.jobs_per_second = number(float(output.split()[0])) * unit
        except RunFailed as error:
            run.failure = str(error)
        except (ValueError, TypeError, IndexError):
            run.failure = f"unreadable output: {output[:80]!r}"
        return run

    with ThreadPoolExecutor(len(usable_cpus())) as executor:
        for run in executor.map(complete, runs):
            results.simulated.append(run)
