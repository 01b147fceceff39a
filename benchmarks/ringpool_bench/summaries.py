"""The few figures that a short page needs."""
from __future__ import annotations

from dataclasses import replace

from .cases import DEFAULT_CAPACITY, Case, count_cpus
from .results import RATE, SUBJECT, Results, ratio
from .tables import grouped
from .text import METRIC_NAMES, Table, amount, span, three_digits, times
from .verdicts import find_losses

HEADLINE_OPTIONS = ("done", "group", "keyed")  # from the cheapest to the dearest


def conditions(results: Results) -> str:
    """Where and how the figures were measured, in a sentence or three."""
    machine = results.machine
    words = (f"Measured on {count_cpus(machine.get('cpus', 0))} of {machine.get('processor')}"
             f"{' in a virtual machine' if machine.get('virtual') else ''}, at revision "
             f"{machine.get('revision') or 'unknown'}, in {results.settings.get('repeats')} rounds.")
    if trips := [trip for each in results.round_trips_ns for trip in each]:
        words += f" A cache line's round trip between two CPUs took {span(trips, three_digits)} ns."
    if skipped := [name for name, each in results.contenders.items() if each.skipped and each.role == "peer"]:
        words += f" Skipped: {', '.join(skipped)}."
    return words


def summary(results: Results) -> list[Table]:
    """The range over the shapes, for each setting with all the CPUs and room enough for every peer."""
    table = Table(f"{SUBJECT} over the shapes measured",
                  ["Jobs", "Capacity", "Shapes", METRIC_NAMES[RATE], "/ best stock peer", "/ best of all",
                   "Best peers"], labels=3)

    def add(jobs: str, name: str, cases: list[Case]) -> None:
        rates, stock, overall, leaders = [], [], [], []
        for case in cases:
            theirs = replace(case, workload="throughput") if case.workload == "features" else case
            peers = results.ranked(theirs, RATE, "peer") if theirs in results.cases else []
            if not (ours := results.figure(case, name, RATE)):
                continue
            leads = [(peer, ratio(ours.median, figure.median)) for peer, figure in peers]
            rates.append(ours.median)
            stock += [lead for peer, lead in leads if not results.contenders[peer].tuned][:1]
            overall += [lead for _, lead in leads[:1]]
            leaders += [results.label(peer) for peer, _ in leads[:1]]
        if rates:
            shapes = " to ".join(dict.fromkeys(str(case.shape) for case in (cases[0], cases[-1])))
            table.rows.append([jobs, f"{cases[0].capacity:,}", shapes, span(rates, lambda r: amount(RATE, r)),
                               span(stock, times), span(overall, times), ", ".join(dict.fromkeys(leaders))])

    def settings(workload: str) -> list[list[Case]]:
        cases = [case for case in results.of(workload)
                 if case.cpus == results.machine.get("cpus") and case.capacity >= DEFAULT_CAPACITY]
        return list(grouped(cases, lambda case: case.setting).values())

    for cases in settings("mixed"):
        add(f"{cases[0].work}, mixed", SUBJECT, cases)
    for cases in settings("throughput"):
        add(cases[0].work, SUBJECT, cases)
    for cases in settings("features"):
        for option in HEADLINE_OPTIONS:
            add(f"{cases[0].work}, {option}", f"{SUBJECT}+{option}", cases)
    return [table]


def clear_losses(results: Results) -> list[Table]:
    """For each setting in which a peer's worst run beats ringpool's best, the largest such lead."""
    worst: dict[str, tuple[float, list[str]]] = {}
    for loss in find_losses(results):
        for name, figure in loss.ahead:
            if not loss.ours.overlaps(figure) and loss.lead(figure) > worst.get(loss.setting, (1, []))[0]:
                cells = [loss.setting, loss.place, loss.heading, name, amount(loss.metric, loss.ours.median),
                         amount(loss.metric, figure.median), times(loss.lead(figure))]
                worst[loss.setting] = (loss.lead(figure), cells)
    return [Table(f"Where every run of a peer beats every run of {SUBJECT}",
                  ["Setting", "Worst case", "Figure", "Peer", SUBJECT, "Peer's", "Its lead"],
                  [row for _, row in sorted(worst.values(), reverse=True)], labels=4)]
