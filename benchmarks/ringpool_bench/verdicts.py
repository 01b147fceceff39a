"""Judgements of the figures: the project's targets, where it loses, and what changed."""
from __future__ import annotations

import itertools
import statistics
from dataclasses import dataclass, replace
from typing import Callable, Iterable, NamedTuple

from .cases import DEFAULT_CAPACITY, Case
from .results import (METRICS, RATE, SUBJECT, UNORDERED, Figure, Results, advantage, baseline_of,
                      is_peer_in_study, ratio)
from .text import METRIC_NAMES, Table, amount, times, with_spread

BEST_PEER, IDEAL = "best peer", "ideal"
MEMORY_TARGET_BYTES = 256 * 1024
SAME_WITHIN = 0.05  # of the baseline's figure: about what moving the code in memory can change
FEWEST_ROUNDS = 5   # for a verdict on the baseline: fewer would often all agree by chance
DISSENT = 0.1       # the share of rounds that may disagree with a verdict on the baseline


@dataclass(frozen=True)
class Target:
    """`subject` / `against` must be at least `factor` for a rate, and at most `factor` for a cost."""
    workload: str
    applies: Callable[[Case], bool]
    against: str
    factor: float
    metric: str = RATE
    subject: str = SUBJECT


def standard(case: Case, work: str = "empty") -> bool:
    return case.work == work and case.capacity == DEFAULT_CAPACITY


def roomy(case: Case) -> bool:
    return case.work == "empty" and case.capacity >= DEFAULT_CAPACITY


def two_by_two(case: Case) -> bool:
    return standard(case) and case.shape == (2, 2)


def crowded(case: Case) -> bool:
    return standard(case) and case.submitters >= 8 * case.cpus


TARGETS = [
    Target("throughput", lambda case: roomy(case) and case.submitters == 1, BEST_PEER, 1.5),
    Target("throughput", lambda case: roomy(case) and case.submitters > 1, BEST_PEER, 2),
    Target("throughput", lambda case: roomy(case) and case.submitters > 1, "go", 3),
    Target("throughput", lambda case: standard(case) and case.shape == (1, 1), "mutex", 5),
    Target("throughput", lambda case: standard(case) and case.submitters == case.workers > 1, "mutex", 15),
    Target("throughput", lambda case: standard(case, "1us"), BEST_PEER, 1),
    Target("throughput", lambda case: standard(case, "1us"), IDEAL, 0.85),
    Target("throughput", lambda case: case.work == "empty" and case.capacity == 16, "go", 1),
    Target("throughput", standard, "baseline", 0.95),
    Target("back-to-back", standard, BEST_PEER, 1, "p50_ns"),
    Target("back-to-back", standard, BEST_PEER, 1, "p99_ns"),
    Target("idle", standard, "mutex", 1.2, "cpu_ns_per_job"),
    Target("idle", standard, "mutex", 1.2, "p50_ns"),
    Target("throughput", crowded, BEST_PEER, 3),
    Target("throughput", lambda case: case.work == "empty" and case.capacity == 65536, "crossbeam", 2),
    Target("throughput", lambda case: standard(case, "1us") and case.submitters == case.workers > 1,
           "moodycamel", 1, subject=UNORDERED),
    Target("features", two_by_two, SUBJECT, 1.5, subject="ringpool+batch"),
    *(Target("features", two_by_two, "go", factor, subject=f"{SUBJECT}+{feature}")
      for feature, factor in (("done", 2.5), ("arg", 2.5), ("group", 1.5), ("token", 1.5), ("named", 1.5),
                              ("named-done", 0.5), ("keyed", 0.8))),
]


def yardstick(results: Results, case: Case, target: Target) -> tuple[str, float] | None:
    if target.against == IDEAL:
        ideal = results.ideal(case)
        return (IDEAL, ideal) if ideal else None
    if target.against == BEST_PEER:
        peers = results.ranked(case, target.metric, "peer")
        return (f"{BEST_PEER}: {results.label(peers[0][0])}", peers[0][1].median) if peers else None
    figure = results.figure(case, target.against, target.metric)
    return (target.against, figure.median) if figure else None


def targets(results: Results) -> list[Table]:
    """A row for each target that was measured with all of the machine's CPUs."""
    table = Table("Targets", ["Work", "Shape", "Figure", "Against", "Target", "Measured", "Result"], labels=4)

    def add(case: Case, subject: str, metric: str, cells: Iterable[str], met: bool) -> None:
        work = f"{case.work} jobs, capacity {case.capacity:,}" if subject == SUBJECT else subject
        if not met:
            table.bold.add((len(table.rows), len(table.header) - 1))
        table.rows.append([work if metric == RATE else case.workload, str(case.shape),
                           METRIC_NAMES[metric], *cells, "met" if met else "missed"])

    cases = [case for case in results.cases if case.cpus == results.machine.get("cpus")]
    for target in TARGETS:
        for case in cases:
            if case.workload != target.workload or not target.applies(case):
                continue
            ours = results.figure(case, target.subject, target.metric)
            other = yardstick(results, case, target)
            if ours and other:
                measured = ratio(ours.median, other[1])
                wanted = f"{'≥' if target.metric == RATE else '≤'} {target.factor:g}×"
                add(case, target.subject, target.metric, [other[0], wanted, times(measured)],
                    advantage(target.metric, measured, target.factor) >= 1)
    for case in filter(standard, cases):
        if case.workload == "memory" and (ours := results.figure(case, SUBJECT, "bytes")):
            cells = ["", f"< {amount('bytes', MEMORY_TARGET_BYTES)}", amount("bytes", ours.median)]
            add(case, SUBJECT, "bytes", cells, ours.median < MEMORY_TARGET_BYTES)
    table.note = f"{len(table.rows) - len(table.bold)} of {len(table.rows)} met."
    if any(each.skipped for each in results.contenders.values()):
        table.note += " The best peer is the best of those that ran; some were skipped."
    return [table]


class Loss(NamedTuple):
    """A figure in which the medians of some peers are better than ringpool's."""
    setting: str
    place: str  # within the setting
    heading: str
    metric: str
    ours: Figure
    ahead: list[tuple[str, Figure]]  # the best first

    def lead(self, figure: Figure) -> float:
        return advantage(self.metric, figure.median, self.ours.median)


def find_losses(results: Results) -> list[Loss]:
    found = []

    def add(contest: Loss) -> None:
        if ahead := [(name, figure) for name, figure in contest.ahead if contest.lead(figure) > 1]:
            found.append(contest._replace(ahead=sorted(ahead, key=lambda peer: -contest.lead(peer[1]))))

    for case in results.cases:
        setting = f"{case.workload}, {replace(case, load=0, rate=0).setting}"
        place = f"{case.shape}{case.pace}"
        for metric in METRICS[case.workload] if case.workload != "features" else ():
            if ours := results.figure(case, SUBJECT, metric):
                peers = [(results.label(name), each) for name, each in results.ranked(case, metric, "peer")]
                add(Loss(setting, place, METRIC_NAMES[metric], metric, ours, peers))
    for study in results.studies:
        for quantity, figures in results.study(study).items():
            if quantity.judged_as and SUBJECT in figures:
                peers = [(name, each) for name, each in figures.items() if is_peer_in_study(name)]
                add(Loss(study, quantity.case, quantity.heading, quantity.judged_as, figures[SUBJECT], peers))
    return found


def losses(results: Results) -> list[Table]:
    """Every median of a peer that is better than ringpool's, by however little. The worst come first."""
    table = Table(f"Every case in which a peer beats {SUBJECT}",
                  ["Setting", "Case", "Figure", "Peers ahead, best first", SUBJECT, "Best peer", "Its lead",
                   "Runs overlap"], labels=4)
    for loss in sorted(find_losses(results), key=lambda loss: -loss.lead(loss.ahead[0][1])):
        best = loss.ahead[0][1]
        table.rows.append([loss.setting, loss.place, loss.heading, ", ".join(name for name, _ in loss.ahead),
                           with_spread(loss.metric, loss.ours), with_spread(loss.metric, best),
                           times(loss.lead(best)), "yes" if loss.ours.overlaps(best) else "no"])
    return [table]


def against_baseline(results: Results) -> list[Table]:
    """Compares the two runs of each round, which were neighbours and so met the machine in the same state."""
    table = Table(f"{SUBJECT} against the baseline, round by round",
                  ["Case", "Contender", "Figure", "Median of new / old", "Rounds won", "Verdict"], labels=3)
    for case, row in results.cases.items():
        for name, metric in itertools.product(row, METRICS[case.workload]):
            if not (results.figure(case, name, metric) and results.figure(case, baseline_of(name), metric)):
                continue
            pairs = list(zip(row[name].samples[metric], row[baseline_of(name)].samples[metric]))
            change = statistics.median(ratio(new, old) if new != old else 1 for new, old in pairs)
            won = sum(advantage(metric, new, old) > 1 for new, old in pairs)
            better = advantage(metric, change, 1) > 1
            verdict = "better" if better else "worse"
            if abs(change - 1) <= SAME_WITHIN:
                verdict = "same"
            elif len(pairs) < FEWEST_ROUNDS or (len(pairs) - won if better else won) > DISSENT * len(pairs):
                verdict = "unclear"
            table.rows.append([str(case), name, METRIC_NAMES[metric], times(change), f"{won} of {len(pairs)}",
                               verdict])
    return [with_tally(table)]


def with_tally(table: Table) -> Table:
    """Counts the verdicts in the last column."""
    given = [row[-1] for row in table.rows]
    table.note = ", ".join(f"{given.count(each)} {each}" for each in ("better", "worse", "same", "unclear"))
    return table


def changes(old: Results, new: Results, threshold: float, names: list[str] | None) -> Table:
    """Compares the medians that both have. A change counts if it passes the threshold and no runs overlap."""
    table = Table("Changes", ["Case", "Contender", "Figure", "Old", "New", "New / old", "Verdict"], labels=3)

    def add(cells: list[str], metric: str, before: Figure | None, after: Figure | None, failure: str) -> None:
        if before and failure:
            table.rows.append([*cells, with_spread(metric, before), "FAILED", "-", "worse"])
        elif before and after:
            change = ratio(after.median, before.median) if after.median != before.median else 1
            verdict = "better" if advantage(metric, after.median, before.median) > 1 else "worse"
            if abs(change - 1) <= threshold:
                verdict = "same"
            elif before.overlaps(after):
                verdict = "unclear"
            table.rows.append([*cells, with_spread(metric, before), with_spread(metric, after), times(change),
                               verdict])

    def chosen(row: Iterable[str]) -> list[str]:
        return list(row) if names is None else [name for name in names if name in row]

    for case, row in new.cases.items():
        for name, metric in itertools.product(chosen(row), METRICS[case.workload]):
            add([str(case), name, METRIC_NAMES[metric]], metric, old.figure(case, name, metric),
                new.figure(case, name, metric), row[name].failure)
    for study, entrants in new.studies.items():
        later = new.study(study)
        for (quantity, earlier), name in itertools.product(old.study(study).items(), chosen(entrants)):
            if quantity.judged_as:
                add([f"{study}: {quantity.case}", name, quantity.heading], quantity.judged_as,
                    earlier.get(name), later.get(quantity, {}).get(name), entrants[name].failure)
    earlier_runs = {(run.contender, str(run)): run for run in old.simulated if not run.failure}
    for run in new.simulated:
        if (was := earlier_runs.get((run.contender, str(run)))) and chosen([run.contender]):
            add([str(run), run.contender, METRIC_NAMES[RATE]], RATE, Figure.of([was.jobs_per_second]),
                Figure.of([run.jobs_per_second]), run.failure)
    return with_tally(table)
