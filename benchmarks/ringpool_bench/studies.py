"""Studies: workloads that are programs of their own, and name their own cases and metrics."""
from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from .cases import STUDIES
from .process import RunFailed
from .results import BenchError, Quantity, number

PLANNED_S = 3  # what a study's program is meant to take at most
# These studies' programs run twice a round. The first run prints a rate. The second gets half of the lowest
# as its argument, so that all the contenders are measured under one load that each can bear.
PACED = ("service",)


@dataclass(frozen=True)
class Program:
    study: str
    contender: str
    command: tuple[str, ...]
    folder: Path


def read_programs(path: Path) -> list[Program]:
    """Reads lines of a study, a contender and a command, with tabs between them."""
    programs: dict[tuple[str, str], Program] = {}
    for index, line in enumerate(path.read_bytes().decode("utf-8-sig", "surrogateescape").splitlines(), 1):
        if not line.strip():
            continue
        try:
            study, contender, command = line.split("\t")
            words = tuple(shlex.split(command))
        except ValueError:
            words = ()
        if not words:
            raise BenchError(f"{path}:{index}: expected a study, a contender and a command, between tabs")
        if study not in STUDIES:
            raise BenchError(f"{path}:{index}: unknown study {study!r}; there are {', '.join(STUDIES)}")
        if (study, contender) in programs:
            raise BenchError(f"{path}:{index}: {study} already has a contender named {contender}")
        programs[study, contender] = Program(study, contender, words, path.resolve().parent)
    return list(programs.values())


def parse_output(output: str) -> dict[Quantity, float]:
    """Reads lines of a case, a metric, a value and a unit, with tabs between them."""
    figures = {}
    for line in filter(None, output.splitlines()):
        try:
            case, metric, value, unit = line.split("\t")
            figures[Quantity(case, metric, unit)] = number(float(value))
        except (ValueError, TypeError):
            raise RunFailed(f"unreadable output: {line[:80]!r}") from None
    if not figures:
        raise RunFailed("no output")
    return figures
