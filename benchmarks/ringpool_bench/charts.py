"""SVG charts. Each paints its own background, so it reads the same on light and dark pages."""
from __future__ import annotations

import math
import sys
import textwrap
from html import escape
from typing import Callable, NamedTuple

from .cases import Case, Shape
from .results import (LOW_CPU, LOW_LATENCY, RATE, STUDY_TIME, SUBJECT, UNORDERED, Figure, Results,
                      is_peer_in_study)
from .summaries import GOODPUT_NOTE, goodput_curves
from .tables import POOL_ROLES, SIMULATED_NOTE, UNBOUNDED_NOTE
from .text import METRIC_NAMES, amount, printable

# Sizes are in pixels.
PANEL_WIDTH, MARGIN, HEADER, FOOTER = 300, 20, 66, 30
PANELS_PER_ROW = 3
PANEL_HEADING, PANEL_GAP = 24, 14
HEADING_PITCH, HEADING_CHARACTERS = 16, 36
BAR_PITCH, BAR_HEIGHT = 19, 13
CHARACTER_WIDTH = 7.2  # generous for 12-pixel text
VALUE_WIDTH = 58
PLOT_HEIGHT, PLOT_INSET = 170, 44
INK, FAINT, RULE = "#1f2328", "#59636e", "#d1d9e0"
OURS, BOUNDED, UNBOUNDED = "#0b62d6", "#8793a1", "#c3cbd4"
CURVE_COLOURS = {SUBJECT: OURS, UNORDERED: "#1a7f37", "mutex": "#bc4c00", "ck_ring": "#8250df"}
MODE_COLOURS = {SUBJECT: OURS, LOW_LATENCY: "#bc4c00", LOW_CPU: "#1a7f37"}
GOODPUT_COLOURS = {SUBJECT: OURS, "go": "#bc4c00"}
SCATTER_LEFT, SCATTER_RIGHT, SCATTER_HEIGHT, LABEL_PITCH = 30, 160, 210, 13

Panel = tuple[str, Case, str]  # heading, case, metric


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, size: int = 12,
         bold: bool = False) -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{fill}" font-size="{size}"'
            f' font-weight="{700 if bold else 400}">{escape(printable(words))}</text>')


def line(points: list[tuple[float, float]], stroke: str, width: float = 1, dashes: str = "none") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{path}" fill="none" stroke="{stroke}" stroke-width="{width}"'
            f' stroke-dasharray="{dashes}"/>')


def dot(x: float, y: float, fill: str, radius: int = 5) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{fill}"/>'


def page(title: str, subtitle: str, footnote: str, panels: list[tuple[str, list[str]]], body: float) -> str:
    """Lays out (heading, shapes) panels, each `body` high, in a grid."""
    headings = [textwrap.wrap(heading, HEADING_CHARACTERS) for heading, _ in panels]
    above = PANEL_HEADING + HEADING_PITCH * (max([1, *map(len, headings)]) - 1)
    pitch = above + body + PANEL_GAP
    width = 2 * MARGIN + PANELS_PER_ROW * PANEL_WIDTH
    height = HEADER + math.ceil(len(panels) / PANELS_PER_ROW) * pitch + FOOTER
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:.0f}"'
             f' viewBox="0 0 {width} {height:.0f}" font-family="Helvetica, Arial, sans-serif" role="img">',
             f"<title>{escape(printable(title))}</title>", '<rect width="100%" height="100%" fill="#fff"/>',
             text(MARGIN, 30, title, size=17, bold=True), text(MARGIN, 50, subtitle, fill=FAINT),
             text(MARGIN, height - 14, footnote, fill=FAINT, size=11)]
    for index, (_, shapes) in enumerate(panels):
        row, column = divmod(index, PANELS_PER_ROW)
        x, y = MARGIN + column * PANEL_WIDTH, HEADER + row * pitch + above
        parts += [f'<g transform="translate({x} {y:.0f})">',
                  *(text(0, -9 - HEADING_PITCH * rise, words, size=13, bold=True)
                    for rise, words in enumerate(reversed(headings[index]))),
                  *shapes, "</g>"]
    return "\n".join([*parts, "</svg>\n"])


class Mark(NamedTuple):
    """One contender's place in a ranking."""
    label: str
    figure: Figure
    value: str
    fill: str


def ranking(marks: list[Mark], place: Callable[[float], float], bars: bool) -> list[str]:
    """Bars or dots. `place` puts a value between 0 and 1 on the axis."""
    left = min(max((len(mark.label) for mark in marks), default=0) * CHARACTER_WIDTH + 6, PANEL_WIDTH / 2)
    shapes = [line([(left, 0), (left, len(marks) * BAR_PITCH)], RULE)]
    for index, (label, figure, value, fill) in enumerate(marks):
        median, low, high = (left + (PANEL_WIDTH - left - VALUE_WIDTH) * place(each)
                             for each in (figure.median, figure.low, figure.high))
        y = (index + 0.5) * BAR_PITCH
        if bars:
            shapes.append(line([(left, y), (max(median, left + 1), y)], fill, BAR_HEIGHT))
        else:
            shapes += [line([(left, y), (median, y)], RULE, dashes="1 3"), dot(median, y, fill)]
        shapes += [text(left - 6, y + 4, label, "end", bold=label == SUBJECT),
                   line([(low, y), (high, y)], INK),
                   text(max(high, median + 3) + 5, y + 4, value, bold=label == SUBJECT)]
    return shapes


def axis(figures: list[Figure], linear: bool, least: float = 1) -> Callable[[float], float]:
    """A scale that holds all the figures. On a logarithmic one, values below `least` are at the start."""
    top = max(least, *(figure.high for figure in figures))
    bottom = max(least, min(figure.low for figure in figures)) / 2
    return lambda value: value / top if linear else math.log(max(1, value / bottom), top / bottom)


def rankings(results: Results, title: str, subtitle: str, panels: list[Panel]) -> str | None:
    """A ranking for each case, on one scale: bars for rates, and dots on a logarithmic axis for costs."""
    def mark(name: str, figure: Figure, metric: str) -> Mark:
        contender, label = results.contenders[name], results.label(name)
        fill = UNBOUNDED if contender.unbounded else BOUNDED
        if name.startswith((SUBJECT + "+", UNORDERED + "+")):
            label = label.removeprefix(SUBJECT).removeprefix("-")
        return Mark(label, figure, amount(metric, figure.median), OURS if name.startswith(SUBJECT) else fill)

    ranks = [[mark(name, figure, metric)
              for name, figure in results.ranked(case, metric, *POOL_ROLES, "feature")]
             for _, case, metric in panels]
    marks = [each for rank in ranks for each in rank]
    if not marks:
        return None
    is_rate = panels[0][2] == RATE
    place = axis([each.figure for each in marks], is_rate)
    drawn = [(heading, ranking(rank, place, is_rate)) for (heading, _, _), rank in zip(panels, ranks)]
    footnote = f"{'Bars' if is_rate else 'Dots'} are medians. Thin lines span the runs."
    if any(each.fill == UNBOUNDED for each in marks):
        footnote += " " + UNBOUNDED_NOTE
    return page(title, subtitle, footnote, drawn, max(map(len, ranks)) * BAR_PITCH)


def study(results: Results, title: str, subtitle: str, name: str, times_only: bool) -> str | None:
    """A panel of bars for each quantity that a peer has, or for every one if there are no peers."""
    everything = [(quantity, figures) for quantity, figures in results.study(name).items()
                  if quantity.judged_as == STUDY_TIME or not times_only]
    shown = [each for each in everything if any(map(is_peer_in_study, each[1]))] or everything
    if not shown:
        return None
    drawn = []
    for quantity, figures in shown:
        marks = [Mark(label, figure, amount("", figure.median),
                      OURS if label.startswith(SUBJECT) else BOUNDED) for label, figure in figures.items()]
        bars = ranking(marks, axis(list(figures.values()), True, sys.float_info.min), True)
        drawn.append((quantity.case, [text(0, 8, quantity.heading, fill=FAINT),
                                      f'<g transform="translate(0 {BAR_HEIGHT})">', *bars, "</g>"]))
    return page(title, subtitle, "Bars are medians. Thin lines span the runs. Each panel has its own scale.",
                drawn, BAR_HEIGHT + max(len(figures) for _, figures in shown) * BAR_PITCH)


def many_cores(results: Results, title: str, kinds: dict[str, str]) -> str | None:
    """Simulated rates against the shape, with a panel for each kind of job. `kinds` gives their headings."""
    runs = [run for run in results.simulated if run.kind in kinds and run.jobs_per_second > 0]
    ideals = {run.shape: run.ideal for run in runs}
    if len(ideals) < 2:
        return None
    place = axis([Figure.of([*ideals.values(), *(run.jobs_per_second for run in runs)])], False)

    def at(shape: Shape, rate: float) -> tuple[float, float]:
        return (14 + (PANEL_WIDTH - 2 * PLOT_INSET) * list(ideals).index(shape) / (len(ideals) - 1),
                PLOT_HEIGHT - (PLOT_HEIGHT - 6) * place(rate))

    def panel(kind: str) -> list[str]:
        curves = {"ideal": ideals}
        for run in runs:
            if run.kind == kind:
                curves.setdefault(run.contender, {})[run.shape] = run.jobs_per_second
        shapes = [line([(0, PLOT_HEIGHT), (PANEL_WIDTH - PLOT_INSET, PLOT_HEIGHT)], RULE),
                  *(text(at(shape, 1)[0], PLOT_HEIGHT + 16, str(shape), "middle", FAINT, 11)
                    for shape in ideals)]
        floor = -math.inf  # each label goes below the one before, so that all can be read
        for name, rates in sorted(curves.items(), key=lambda curve: -list(curve[1].values())[-1]):
            points, colour = [at(*point) for point in rates.items()], CURVE_COLOURS.get(name, FAINT)
            floor = max(points[-1][1] + 4, floor + 13)
            shapes += [line(points, colour, 1.5, "5 4") if name == "ideal" else line(points, colour, 2.5),
                       text(points[-1][0] + 6, floor, amount(RATE, list(rates.values())[-1]), fill=colour,
                            bold=True)]
        legend = [text(0, 10 + 14 * index, name, fill=CURVE_COLOURS.get(name, FAINT), size=11, bold=True)
                  for index, name in enumerate(curves)]
        return [*shapes, *legend]

    panels = [(heading, panel(kind)) for kind, heading in kinds.items()
              if any(run.kind == kind for run in runs)]
    subtitle = f"Million jobs per second by submitters:workers ({runs[0].job_ns:,} ns jobs), on a log scale."
    return page(title, subtitle, SIMULATED_NOTE, panels, PLOT_HEIGHT + 16)


def goodput(results: Results, title: str) -> str | None:
    """A panel for each figure of that study, with a curve against the load for each contender."""
    def panel(curves: dict[str, dict[str, float]]) -> list[str]:
        loads = list(dict.fromkeys(load for curve in curves.values() for load in curve))
        top = max(100, *(value for curve in curves.values() for value in curve.values()))
        right = PANEL_WIDTH - PLOT_INSET

        def x(load: str) -> float:
            return SCATTER_LEFT + (right - SCATTER_LEFT) * loads.index(load) / max(len(loads) - 1, 1)

        def y(value: float) -> float:
            return PLOT_HEIGHT - (PLOT_HEIGHT - 6) * value / top

        shapes = [text(x(load), PLOT_HEIGHT + 16, load, "middle", FAINT, 11) for load in loads]
        for tick in range(0, 101, 25):
            shapes += [line([(SCATTER_LEFT, y(tick)), (right, y(tick))], RULE),
                       text(SCATTER_LEFT - 4, y(tick) + 4, str(tick), "end", FAINT, 10)]
        # Each curve is narrower than those under it, so all can be seen where they coincide.
        for index, (name, curve) in reversed(list(enumerate(curves.items()))):
            colour = GOODPUT_COLOURS.get(name, BOUNDED)
            shapes += [line([(x(load), y(value)) for load, value in curve.items()], colour, 2 + 2 * index),
                       text(SCATTER_LEFT + (right - SCATTER_LEFT) * (index + 0.5) / len(curves),
                            PLOT_HEIGHT + 34, name, "middle", colour, 11, bold=True)]
        return shapes

    panels = [(heading, panel(curves)) for heading, curves in goodput_curves(results).items()]
    subtitle = "Across: multiples of the load that a pool can take. High goodput and short waits are best."
    return page(title, subtitle, GOODPUT_NOTE, panels, PLOT_HEIGHT + 34) if panels else None


def decades(values_ns: list[float]) -> tuple[Callable[[float], float], list[float]]:
    """A logarithmic scale from 0 to 1 that holds the values, and the powers of ten that it spans."""
    low = math.floor(math.log10(max(1, min(values_ns))))
    high = max(math.ceil(math.log10(max(1, *values_ns))), low + 1)
    return (lambda value: (math.log10(max(1, value)) - low) / (high - low),
            [10.0**power for power in range(low, high + 1)])


def trade_offs(results: Results, title: str, cases: list[Case]) -> str | None:
    """A panel for each rate of arrival, with a dot for each contender's CPU per job and median latency."""
    def points(case: Case) -> list[tuple[str, float, float]]:
        """The slowest first, as they are labelled from the top."""
        return [(name, cpu.median, latency.median)
                for name, latency in reversed(results.ranked(case, "p50_ns", *POOL_ROLES, "feature"))
                if name != UNORDERED and (cpu := results.figure(case, name, "cpu_ns_per_job"))]

    everything = [point for case in cases for point in points(case)]
    if not everything:
        return None
    rise, latencies = decades([latency for _, _, latency in everything])

    def panel(dots: list[tuple[str, float, float]]) -> list[str]:
        across, times = decades([cpu for _, cpu, _ in dots])

        def x(cpu: float) -> float:
            return SCATTER_LEFT + (SCATTER_RIGHT - SCATTER_LEFT) * across(cpu)

        def y(latency: float) -> float:
            return SCATTER_HEIGHT - (SCATTER_HEIGHT - 6) * rise(latency)

        shapes = [text((SCATTER_LEFT + SCATTER_RIGHT) / 2, SCATTER_HEIGHT + 28, "CPU per job, µs", "middle",
                       FAINT, 11)]
        for each in latencies:
            shapes += [line([(SCATTER_LEFT, y(each)), (SCATTER_RIGHT, y(each))], RULE),
                       text(SCATTER_LEFT - 4, y(each) + 4, f"{each / 1000:g}", "end", FAINT, 10)]
        for each in times:
            shapes += [line([(x(each), y(latencies[0])), (x(each), y(latencies[-1]))], RULE),
                       text(x(each), SCATTER_HEIGHT + 14, f"{each / 1000:g}", "middle", FAINT, 10)]
        ours, floor = [], 0.0
        pitch = min(LABEL_PITCH, SCATTER_HEIGHT / len(dots))
        for index, (name, cpu, latency) in enumerate(dots):
            # A label is level with its dot, as far as those above and below it leave room.
            floor = min(max(y(latency), floor + pitch), SCATTER_HEIGHT - (len(dots) - 1 - index) * pitch)
            colour = MODE_COLOURS.get(name, BOUNDED)
            shapes += [line([(x(cpu), y(latency)), (SCATTER_RIGHT + 6, floor)], colour, 0.5),
                       text(SCATTER_RIGHT + 8, floor + 4, results.label(name), size=10,
                            fill=MODE_COLOURS.get(name, FAINT), bold=name in MODE_COLOURS)]
            if name in MODE_COLOURS:
                ours.append(dot(x(cpu), y(latency), colour))
            else:
                shapes.append(dot(x(cpu), y(latency), colour, 3))
        return shapes + ours

    panels = [(f"{case.rate:,} jobs a second", panel(points(case))) for case in cases if points(case)]
    subtitle = (f"Up: the median µs from when a job was due until it started. Random arrivals of "
                f"{cases[0].work} jobs at {cases[0].shape}. Down and left are better.")
    return page(title, subtitle, f"Dots are medians. The scales are logarithmic. {UNBOUNDED_NOTE}",
                panels, SCATTER_HEIGHT + 32)


def rates(results: Results, title: str, cases: list[Case]) -> str | None:
    def plural(count: int, noun: str) -> str:
        return f"{count} {noun}{'' if count == 1 else 's'}"

    panels = [(f"{plural(case.submitters, 'submitter')}, {plural(case.workers, 'worker')}", case, RATE)
              for case in cases]
    setting = cases[0].setting if cases else ""
    return rankings(results, title, f"Million jobs per second ({setting}). Longer is better.", panels)


def costs(results: Results, title: str, cases: list[Case], metrics: tuple[str, ...]) -> str | None:
    panels = [(f"{case.shape}: {METRIC_NAMES[metric]}", case, metric)
              for case in cases for metric in metrics]
    return rankings(results, title, "Left is better. The scale is logarithmic.", panels)
