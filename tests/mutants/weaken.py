#!/usr/bin/env python3
"""Makes each acquire and release of the library relaxed, and shows whether the schedule explorer notices.

One that it does not notice must be in uncaught.py, with a reason. To save time, many are weakened at once:
what passes then would pass with fewer. An ordering counts as caught only by a failure with no other weakened.
"""
import argparse
import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from typing import NamedTuple, Optional

from run import Error, call
from uncaught import UNCAUGHT

FOLDERS = ["src/ring/", "src/sync/", "src/sched/"]
# These scenarios get so many times the schedules: they are short, or were written for one narrow race.
EFFORTS = {"ring.": 100, "status.": 100, "inflight.": 10, "split.deque_changes": 25}
SECOND_EFFORT = 5  # times the schedules, for orderings that are neither caught at first nor listed


class Ordering(NamedTuple):
    file: str
    line: int
    site: str  # as the explorer names it
    name: str  # as uncaught.py does, with no line number


class Explorer(NamedTuple):
    program: str
    random: int

    def run(self, random: int, *arguments: str) -> tuple[str, Optional[str]]:
        """Returns what it printed, and its failure if there was one."""
        result = call(self.program, "--machine", "weak,fenced,sandboxed", "--only-random",
                      "--random", str(random), *arguments)
        report = re.search(r"^FAILED (.*?)(; see .*)?$", result.stderr, re.MULTILINE)
        if result.returncode != 0 and not report:
            raise Error(f"the explorer ended with {result.returncode} and no verdict:\n{result.stderr}")
        return result.stdout, report[1] if report else None

    def failure(self, scenario: str, weakened: list[Ordering]) -> Optional[str]:
        if not weakened:
            return None
        effort = max([1, *(times for prefix, times in EFFORTS.items() if scenario.startswith(prefix))])
        return self.run(self.random * effort, "--scenario", scenario,
                        *(f"--weaken={each.site}" for each in weakened))[1]


def survey(explorer: Explorer, folders: list[str]) -> tuple[list[Ordering], dict[str, set[str]]]:
    """Returns the orderings in the folders, and the sites that each scenario reaches."""
    output, failure = explorer.run(explorer.random, "--orderings")
    if failure:
        raise Error(f"it fails with nothing weakened: {failure}")
    found = set()
    reached = defaultdict(set)
    for kind, *fields in (line.split("\t") for line in output.splitlines()):
        if kind == "reached":
            reached[fields[1]].add(fields[0])
        elif kind == "ordering" and fields[0].startswith(tuple(folders)):
            file, line, word = fields[0].split(":", 2)
            found.add(Ordering(file, int(line), fields[0], f"{fields[1]}: {fields[2]}({word})"))
    orderings = []
    uses: Counter[str] = Counter()
    for each in sorted(found):
        uses[each.name] += 1
        ordinal = f" {uses[each.name]}" if uses[each.name] > 1 else ""
        orderings.append(each._replace(name=each.name + ordinal))
    return orderings, reached


def sweep(explorer: Explorer, weakened: list[Ordering], reached: dict[str, set[str]],
          caught: dict[Ordering, str], shared: dict[Ordering, str]) -> list[Ordering]:
    """Restores orderings until every scenario passes. Returns those that failed only beside others."""
    undecided = []
    for scenario, sites in reached.items():
        suspects = [each for each in weakened if each.site in sites]
        while together := explorer.failure(scenario, suspects):
            # The shortest prefix that fails ends with an ordering that the failure needs.
            last = bisect_left(range(len(suspects) - 1), True,
                               key=lambda index: bool(explorer.failure(scenario, suspects[:index + 1])))
            culprit = suspects.pop(last)
            weakened = [each for each in weakened if each != culprit]
            if alone := explorer.failure(scenario, [culprit]):
                caught[culprit] = alone
            else:
                shared[culprit] = together
                undecided.append(culprit)
    return undecided


def settle(explorer: Explorer, undecided: list[Ordering], reached: dict[str, set[str]],
           caught: dict[Ordering, str], shared: dict[Ordering, str]) -> None:
    while undecided:
        undecided = sweep(explorer, sorted(undecided), reached, caught, shared)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="a built ringpool-model")
    parser.add_argument("--random", type=int, default=200, help="schedules for each scenario (default: 200)")
    parser.add_argument("--under", action="append", metavar="PATH",
                        help=f"only in files whose paths begin so (default: {' '.join(FOLDERS)})")
    options = parser.parse_args()
    explorer = Explorer(options.program, options.random)
    orderings, reached = survey(explorer, options.under or FOLDERS)
    if not orderings:
        raise Error("there is no acquire or release there")

    caught: dict[Ordering, str] = {}
    shared: dict[Ordering, str] = {}
    settle(explorer, orderings, reached, caught, shared)
    # Any change to the source changes the schedules, so a narrow race may need a longer search.
    unlisted = [each for each in orderings if each not in caught and each.name not in UNCAUGHT]
    settle(explorer._replace(random=explorer.random * SECOND_EFFORT), unlisted, reached, caught, shared)

    verdicts: Counter[str] = Counter()
    for each in orderings:
        if each in caught:
            verdict, why = "caught", f"by {caught[each]}"
        elif each.name in UNCAUGHT:
            verdict, why = UNCAUGHT[each.name]
        elif each in shared:
            verdict, why = "ERROR", f"not listed, and caught only with others weakened, by {shared[each]}"
        else:
            runs = any(each.site in sites for sites in reached.values())
            verdict, why = "ERROR", f"not listed, and {'not caught' if runs else 'no scenario reaches it'}"
        verdicts[verdict] += 1
        print(f"{verdict} {each.file}:{each.line} {each.name}\n    {why}")
    if not options.under:
        for name in sorted(set(UNCAUGHT) - {each.name for each in orderings if each not in caught}):
            print(f"uncaught.py need not list {name}")
    totals = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{len(orderings)} orderings: {totals}")
    return 1 if verdicts["ERROR"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Error, OSError) as error:
        sys.exit(f"ERROR: {error}")
