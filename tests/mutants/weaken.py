#!/usr/bin/env python3
"""Makes each acquire and release of the library relaxed, and shows whether the schedule explorer notices.

An ordering counts as caught only if a scenario fails with it alone weakened, and passes as many schedules
with none. caught.txt remembers that scenario, which is tried first. The other orderings are searched for,
many at once, since what passes then would pass with fewer. One that is not caught must be in uncaught.py.
"""
import argparse
import os
import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Optional

from run import Error, call
from uncaught import UNCAUGHT

CAUGHT = Path(__file__).with_name("caught.txt")
EFFORTS = [200, 4000, 100000]  # schedules for a remembered scenario, tried in turn
SURVEY_SCHEDULES = 20  # for each scenario, to learn which orderings it reaches
SECOND_EFFORT = 10  # times the schedules, for orderings that are neither caught at first nor listed
# Scenarios of one component are short, so they get more schedules. They also get the machine that has no
# membarrier to hide a race, and the systematic search, which is good at making just one load fresh.
COMPONENTS = ("ring.", "status.", "count.", "waitlist.", "loop.spans_", "stale.", "visibility.")
COMPONENT_EFFORT = 20


class Ordering(NamedTuple):
    file: str
    line: int
    site: str  # as the explorer names it
    name: str  # as the two lists do, with no line number


class Failure(NamedTuple):
    scenario: str
    reason: str
    schedules: int  # that it took


class Explorer:
    def __init__(self, program: str, scenarios: str) -> None:
        self.program = program
        self.reached: dict[str, set[str]] = defaultdict(set)  # the sites that each scenario reaches
        self.caught: dict[Ordering, Failure] = {}
        self.scenarios = scenarios

    def run(self, scenario: str, schedules: int, *arguments: str) -> tuple[str, Optional[Failure]]:
        """Returns what it printed, and its failure if there was one."""
        manner = ["--machine", "weak", "--only-random"]
        if scenario.startswith(COMPONENTS):
            manner = ["--machine", "weak,fenced", "--preemptions", "3", "--most", str(schedules)]
        result = call(self.program, "--scenario", scenario, "--random", str(schedules), *manner, *arguments)
        report = re.search(r"^FAILED (\S+): (.*?)(; see .*)?\nReplay: .* --replay (\d*)", result.stderr,
                           re.MULTILINE)
        # The explorer complains if a short run has missed what a scenario expects only sometimes.
        if result.returncode != 0 and not report and "no schedule had" not in result.stderr:
            raise Error(f"the explorer ended with {result.returncode} and no verdict:\n{result.stderr}")
        return result.stdout, Failure(report[1], report[2], int(report[4] or schedules)) if report else None

    def run_sound(self, scenario: str, schedules: int, *arguments: str) -> str:
        output, failure = self.run(scenario, schedules, *arguments)
        if failure:
            raise Error(f"{failure.scenario} fails with nothing weakened: {failure.reason}")
        return output

    def failure(self, scenario: str, schedules: int, weakened: list[Ordering]) -> Optional[Failure]:
        return self.run(scenario, schedules, *(f"--weaken={each.site}" for each in weakened))[1]

    def survey(self, paths: list[str]) -> list[Ordering]:
        """Returns the orderings under the paths, and notes the sites that each scenario reaches."""
        found = set()
        for line in self.run_sound(self.scenarios, SURVEY_SCHEDULES, "--orderings").splitlines():
            kind, *fields = line.split("\t")
            if kind == "reached":
                self.reached[fields[1]].add(fields[0])
            elif kind == "ordering" and (site := re.fullmatch(r"[./]*(src/.*?):(\d+):(.*)", fields[0])):
                file, number, word = site.groups()  # ccache may have made the path relative to the build
                found.add(Ordering(file, int(number), fields[0], f"{fields[1]}: {fields[2]}({word})"))
        orderings = []
        uses: Counter[str] = Counter()
        for each in sorted(found):
            uses[each.name] += 1
            ordinal = f" {uses[each.name]}" if uses[each.name] > 1 else ""
            orderings.append(each._replace(name=each.name + ordinal))
        return [each for each in orderings if each.file.startswith(tuple(paths))]

    def try_alone(self, ordering: Ordering, scenario: str, efforts: list[int]) -> None:
        failures = (self.failure(scenario, schedules, [ordering]) for schedules in efforts)
        if failure := next(filter(None, failures), None):
            self.run_sound(failure.scenario, failure.schedules)
            self.caught.setdefault(ordering, failure)

    def search_in(self, scenario: str, schedules: int, orderings: list[Ordering]) -> None:
        """Weakens all that the scenario reaches, and restores them one by one until it passes."""
        schedules *= COMPONENT_EFFORT if scenario.startswith(COMPONENTS) else 1
        suspects = [each for each in orderings if each.site in self.reached[scenario]]
        while suspects := [each for each in suspects if each not in self.caught]:
            if not (together := self.failure(scenario, schedules, suspects)):
                return
            # The shortest prefix that fails ends with an ordering that the failure needs.
            enough = min(schedules, SURVEY_SCHEDULES + 4 * together.schedules)
            last = bisect_left(range(len(suspects) - 1), True,
                               key=lambda index: bool(self.failure(scenario, enough, suspects[:index + 1])))
            self.try_alone(suspects.pop(last), scenario, [schedules])

    def search(self, threads: ThreadPoolExecutor, schedules: int, orderings: list[Ordering]) -> None:
        # The smallest scenarios go first, as they are the cheapest to remember.
        scenarios = sorted(self.reached, key=lambda scenario: len(self.reached[scenario]))
        list(threads.map(lambda scenario: self.search_in(scenario, schedules, orderings), scenarios))


def report(explorer: Explorer, orderings: list[Ordering]) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    for each in orderings:
        if failure := explorer.caught.get(each):
            verdict, why = "caught", f"by {failure.scenario} within {failure.schedules}: {failure.reason}"
        elif each.name in UNCAUGHT:
            verdict, why = UNCAUGHT[each.name]
        else:
            runs = any(each.site in sites for sites in explorer.reached.values())
            verdict, why = "ERROR", f"not listed, and {'not caught' if runs else 'no scenario reaches it'}"
        verdicts[verdict] += 1
        print(f"{verdict} {each.file}:{each.line} {each.name}\n    {why}")
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="a built ringpool-model")
    parser.add_argument("--random", type=int, default=50,
                        help="schedules for each scenario in a search (default: 50)")
    parser.add_argument("--under", action="append", metavar="PATH", help="only in files whose paths begin so")
    parser.add_argument("--scenario", default="", metavar="PREFIX", help="only scenarios that begin so")
    parser.add_argument("--record", action="store_true", help="bring caught.txt up to date")
    options = parser.parse_args()
    is_whole = not options.under and not options.scenario
    explorer = Explorer(options.program, options.scenario)
    orderings = explorer.survey(options.under or ["src/"])
    if not orderings:
        raise Error("there is no acquire or release there")

    remembered = dict(line.split("\t") for line in CAUGHT.read_text().splitlines())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(lambda each: explorer.try_alone(each, remembered[each.name], EFFORTS),
                         [each for each in orderings if remembered.get(each.name) in explorer.reached]))
        explorer.search(threads, options.random, orderings)
        # Any change to the source changes the schedules, so a narrow race may need a longer search.
        explorer.search(threads, options.random * SECOND_EFFORT,
                        [each for each in orderings if each.name not in UNCAUGHT])

    verdicts = report(explorer, orderings)
    if options.record:
        found = {each.name: failure.scenario for each, failure in explorer.caught.items()}
        rows = found if is_whole else remembered | found
        CAUGHT.write_text("".join(f"{name}\t{scenario}\n" for name, scenario in sorted(rows.items())))
    if is_whole:
        for name in sorted(set(UNCAUGHT) - {each.name for each in orderings if each not in explorer.caught}):
            print(f"uncaught.py need not list {name}")
    totals = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{len(orderings)} orderings: {totals}")
    if is_whole and 3 * verdicts["caught"] < 2 * len(orderings):
        raise Error("fewer than two thirds are caught")
    return 1 if verdicts["ERROR"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Error, OSError) as error:
        sys.exit(f"ERROR: {error}")
