"""Judgements of the figures: the project's targets, where it loses, and what changed."""
from __future__ import annotations

import itertools
import statistics
from dataclasses import dataclass
from typing import Callable, Iterable

from .cases import DEFAULT_CAPACITY, Case
from .results import METRICS, RATE, SUBJECT, UNORDERED, Results, advantage, baseline_of, ratio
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


def losses(results: Results) -> list[Table]:
    """Every median of a peer that is better than ringpool's, by however little. The worst come first."""
    found = []
    for case in results.cases:
        for metric in METRICS[case.workload] if case.workload != "features" else ():
            ours = results.figure(case, SUBJECT, metric)
            ahead = [(name, figure) for name, figure in results.ranked(case, metric, "peer")
                     if ours and advantage(metric, ours.median, figure.median) < 1]
            if ours and ahead:
                best = ahead[0][1]
                lead = advantage(metric, best.median, ours.median)
                found.append((lead, [str(case), METRIC_NAMES[metric],
                                     ", ".join(results.label(name) for name, _ in ahead),
                                     with_spread(metric, ours), with_spread(metric, best), times(lead),
                                     "yes" if ours.overlaps(best) else "no"]))
    header = ["Case", "Figure", "Peers ahead, best first", SUBJECT, "Best peer", "Its lead", "Runs overlap"]
    return [Table(f"Every case in which a peer beats {SUBJECT}", header,
                  [row for _, row in sorted(found, reverse=True)], labels=3)]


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
    for case, row in new.cases.items():
        for name in row if names is None else [name for name in names if name in row]:
            for metric in METRICS[case.workload]:
                before, after = old.figure(case, name, metric), new.figure(case, name, metric)
                cells = [str(case), name, METRIC_NAMES[metric]]
                if before and row[name].failure:
                    table.rows.append([*cells, with_spread(metric, before), "FAILED", "-", "worse"])
                elif before and after:
                    change = ratio(after.median, before.median) if after.median != before.median else 1
                    verdict = "better" if advantage(metric, after.median, before.median) > 1 else "worse"
                    if abs(change - 1) <= threshold:
                        verdict = "same"
                    elif before.overlaps(after):
                        verdict = "unclear"
                    table.rows.append([*cells, with_spread(metric, before), with_spread(metric, after),
                                       times(change), verdict])
    return with_tally(table)
