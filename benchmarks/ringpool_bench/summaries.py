"""The few figures that a short page needs."""
from __future__ import annotations

import statistics

from .cases import DEFAULT_CAPACITY, count_cpus
from .ratios import paired_ratio
from .results import RATE, SUBJECT, UNORDERED, Results
from .tables import grouped
from .text import METRIC_NAMES, Table, amount, span, three_digits, times
from .verdicts import find_losses

# These do not start jobs in the order of their submits. Every other peer has one queue.
UNORDERED_PEERS = ("tbb", "moodycamel", "moodycamel-bulk")
GOODPUT_NOTE = ("Goodput: answers within 100 ms, of the most possible. 4 workers and 10 ms jobs. "
                "ringpool has a target wait of 20 ms, and the others a bound of 32.")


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


def against_its_like(results: Results, name: str, title: str) -> Table:
    """The range over the shapes, for each setting with all the CPUs and room enough for every peer."""
    table = Table(title, ["Jobs", "Capacity", "Shapes", METRIC_NAMES[RATE], "/ best stock peer",
                          "/ best of all", "Best peers"], labels=3)
    cases = [case for workload in ("mixed", "throughput") for case in results.of(workload)
             if case.cpus == results.machine.get("cpus") and case.capacity >= DEFAULT_CAPACITY
             and results.figure(case, name, RATE)]
    for alike in grouped(cases, lambda case: (case.workload, case.setting)).values():
        rates, stock, overall, leaders = [], [], [], []
        for case in alike:
            leads = [(peer, paired_ratio(results, case, name, peer))
                     for peer, _ in results.ranked(case, RATE, "peer")
                     if (peer in UNORDERED_PEERS) == (name == UNORDERED)]
            rates.append(statistics.median(results.cases[case][name].samples[RATE]))
            stock += [lead for peer, lead in leads if not results.contenders[peer].tuned][:1]
            overall += [lead for _, lead in leads[:1]]
            leaders += [results.label(peer) for peer, _ in leads[:1]]
        first = alike[0]
        shapes = " to ".join(dict.fromkeys(str(case.shape) for case in (first, alike[-1])))
        table.rows.append([f"{'mixed' if first.workload == 'mixed' else 'plain'}, {first.work}",
                           f"{first.capacity:,}", shapes, span(rates, lambda rate: amount(RATE, rate)),
                           span(stock, times), span(overall, times), ", ".join(dict.fromkeys(leaders))])
    return table


def service(results: Results) -> Table:
    names = list(results.studies.get("service", {}))
    return Table("A whole service", ["Case", "Figure", *names],
                 [[quantity.case, quantity.heading,
                   *(amount("", figures[name].median) if name in figures else "-" for name in names)]
                  for quantity, figures in results.study("service").items()], labels=2)


def summary(results: Results) -> list[Table]:
    return [against_its_like(results, SUBJECT, "A default pool, against the peers that keep jobs in order"),
            against_its_like(results, UNORDERED, "An unordered pool, against the peers that do not"),
            service(results)]


def goodput_curves(results: Results) -> dict[str, dict[str, dict[str, float]]]:
    """The goodput study's medians, by heading, contender and load."""
    curves: dict[str, dict[str, dict[str, float]]] = {}
    for quantity, figures in results.study("goodput").items():
        is_time = quantity.unit == "µs"
        heading = f"{quantity.metric}, ms" if is_time else quantity.heading
        for name, figure in figures.items():
            curve = curves.setdefault(heading, {}).setdefault(name, {})
            curve[quantity.case.partition(" ")[0] + "x"] = figure.median / (1000 if is_time else 1)
    return curves


def goodput(results: Results) -> list[Table]:
    rows = [(heading, name, curve) for heading, curves in goodput_curves(results).items()
            for name, curve in curves.items() if "p50" not in heading]
    loads = list(dict.fromkeys(load for _, _, curve in rows for load in curve))
    return [Table("Goodput and waits, by multiples of the load that a pool can take", ["Figure", "", *loads],
                  [[heading, name, *(three_digits(curve[load]) if load in curve else "-" for load in loads)]
                   for heading, name, curve in rows], labels=2, note=GOODPUT_NOTE)]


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
