"""Both kinds of pool side by side, against the baseline and against the peers."""
from __future__ import annotations

import statistics

from .cases import RATE_WORKLOADS, Case
from .results import BASELINE, RATE, SUBJECT, UNORDERED, Results, ratio
from .text import Table, amount, times

NOTE = "Rates are in million jobs per second. A ratio is the median of the rounds' own ratios."


def rate(results: Results, case: Case, name: str) -> str:
    figure = results.figure(case, name, RATE)
    return amount(RATE, figure.median) if figure else "-"


def paired_ratio(results: Results, case: Case, name: str, other: str) -> float:
    """The two runs of a round met the machine in much the same state, which two medians need not have."""
    ours, theirs = (results.cases[case][each].samples[RATE] for each in (name, other))
    return statistics.median(map(ratio, ours, theirs))


def by_round(results: Results, case: Case, name: str, other: str) -> str:
    have_run = results.figure(case, name, RATE) and results.figure(case, other, RATE)
    return times(paired_ratio(results, case, name, other)) if have_run else "-"


def both_pools(results: Results) -> list[Table]:
    """Empty unless a baseline and an unordered pool have both run: the other tables then say it all."""
    names = {name.partition("+")[0] for row in results.cases.values() for name in row}
    if not {BASELINE, UNORDERED} <= names:
        return []
    gains = Table("Both pools against the baseline's default pool",
                  ["Jobs", "Shape", "Setting", BASELINE, "default", "unordered", "default / baseline",
                   "unordered / baseline", "unordered / default"], labels=3, note=NOTE)
    leads = Table("Both pools and the baseline against the best peer",
                  ["Jobs", "Shape", "Setting", "Best peer", "Its rate", "baseline / it", "default / it",
                   "unordered / it"], labels=4, note=NOTE)
    for case in results.of(*RATE_WORKLOADS):
        place = [str(case.shape), case.setting]
        jobs = "mixed" if case.workload == "mixed" else "plain"
        for feature in (name.removeprefix(BASELINE) for name in results.contenders
                        if name in results.cases[case] and name.partition("+")[0] == BASELINE):
            old, new, unordered = (pool + feature for pool in (BASELINE, SUBJECT, UNORDERED))
            gains.rows.append([feature.removeprefix("+") or jobs, *place,
                               *(rate(results, case, name) for name in (old, new, unordered)),
                               *(by_round(results, case, *pair)
                                 for pair in ((new, old), (unordered, old), (unordered, new)))])
        for peer, _ in results.ranked(case, RATE, "peer")[:1] if case.workload != "features" else ():
            leads.rows.append([jobs, *place, results.label(peer), rate(results, case, peer),
                               *(by_round(results, case, name, peer)
                                 for name in (BASELINE, SUBJECT, UNORDERED))])
    return [gains, leads]
