"""SVG charts. Each paints its own background, so it reads the same on light and dark pages."""
from __future__ import annotations

import math
from html import escape

from .cases import Case
from .results import RATE, SUBJECT, Results
from .tables import POOL_ROLES, UNBOUNDED_NOTE, growth
from .text import METRIC_NAMES, amount, printable, times

# Sizes are in pixels.
PANEL_WIDTH, MARGIN, HEADER, FOOTER = 300, 20, 66, 30
PANELS_PER_ROW = 3
PANEL_HEADING, PANEL_GAP = 24, 14
BAR_PITCH, BAR_HEIGHT = 19, 13
CHARACTER_WIDTH = 7.2  # generous for 12-pixel text
VALUE_WIDTH = 58
PLOT_HEIGHT, PLOT_INSET = 170, 44
INK, FAINT, RULE = "#1f2328", "#59636e", "#d1d9e0"
OURS, BOUNDED, UNBOUNDED = "#0b62d6", "#8793a1", "#c3cbd4"

Panel = tuple[str, Case, str]  # heading, case, metric


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, size: int = 12,
         bold: bool = False) -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{fill}" font-size="{size}"'
            f' font-weight="{700 if bold else 400}">{escape(printable(words))}</text>')


def line(points: list[tuple[float, float]], stroke: str, width: float = 1, dashes: str = "none") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{path}" fill="none" stroke="{stroke}" stroke-width="{width}"'
            f' stroke-dasharray="{dashes}"/>')


def dot(x: float, y: float, fill: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{fill}"/>'


def page(title: str, subtitle: str, footnote: str, panels: list[tuple[str, list[str]]], body: float) -> str:
    """Lays out (heading, shapes) panels, each `body` high, in a grid."""
    pitch = PANEL_HEADING + body + PANEL_GAP
    width = 2 * MARGIN + PANELS_PER_ROW * PANEL_WIDTH
    height = HEADER + math.ceil(len(panels) / PANELS_PER_ROW) * pitch + FOOTER
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:.0f}"'
             f' viewBox="0 0 {width} {height:.0f}" font-family="Helvetica, Arial, sans-serif" role="img">',
             f"<title>{escape(printable(title))}</title>", '<rect width="100%" height="100%" fill="#fff"/>',
             text(MARGIN, 30, title, size=17, bold=True), text(MARGIN, 50, subtitle, fill=FAINT),
             text(MARGIN, height - 14, footnote, fill=FAINT, size=11)]
    for index, (heading, shapes) in enumerate(panels):
        row, column = divmod(index, PANELS_PER_ROW)
        x, y = MARGIN + column * PANEL_WIDTH, HEADER + row * pitch + PANEL_HEADING
        parts += [f'<g transform="translate({x} {y:.0f})">', text(0, -9, heading, size=13, bold=True),
                  *shapes, "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def rankings(results: Results, title: str, subtitle: str, panels: list[Panel]) -> str | None:
    """A ranking for each case, on one scale: bars for rates, and dots on a logarithmic axis for costs."""
    ranks = [results.ranked(case, metric, *POOL_ROLES, "feature") for _, case, metric in panels]
    if not any(ranks):
        return None
    labels = {name: results.label(name).removeprefix(SUBJECT) if name.startswith(SUBJECT + "+")
              else results.label(name) for rank in ranks for name, _ in rank}
    left = min(max(map(len, labels.values())) * CHARACTER_WIDTH + 6, PANEL_WIDTH / 2)
    room = PANEL_WIDTH - left - VALUE_WIDTH
    is_rate = panels[0][2] == RATE
    top = max(1, *(figure.high for rank in ranks for _, figure in rank))
    bottom = max(1, min(figure.low for rank in ranks for _, figure in rank)) / 2

    def place(value: float) -> float:
        return left + room * (value / top if is_rate else math.log(max(1, value / bottom), top / bottom))

    drawn = []
    for (heading, _, metric), rank in zip(panels, ranks):
        shapes = [line([(left, 0), (left, len(rank) * BAR_PITCH)], RULE)]
        for index, (name, figure) in enumerate(rank):
            median, low, high = map(place, (figure.median, figure.low, figure.high))
            y, contender = (index + 0.5) * BAR_PITCH, results.contenders[name]
            fill = UNBOUNDED if contender.unbounded else BOUNDED
            fill = OURS if contender.role in ("subject", "feature") else fill
            if is_rate:
                shapes.append(line([(left, y), (max(median, left + 1), y)], fill, BAR_HEIGHT))
            else:
                shapes += [line([(left, y), (median, y)], RULE, dashes="1 3"), dot(median, y, fill)]
            shapes += [text(left - 6, y + 4, labels[name], "end", bold=name == SUBJECT),
                       line([(low, y), (high, y)], INK),
                       text(max(high, median + 3) + 5, y + 4, amount(metric, figure.median),
                            bold=name == SUBJECT)]
        drawn.append((heading, shapes))
    footnote = f"{'Bars' if is_rate else 'Dots'} are medians. Thin lines span the runs."
    if any(results.contenders[name].unbounded for name in labels):
        footnote += " " + UNBOUNDED_NOTE
    return page(title, subtitle, footnote, drawn, max(map(len, ranks)) * BAR_PITCH)


def rates(results: Results, title: str, cases: list[Case]) -> str | None:
    def plural(count: int, noun: str) -> str:
        return f"{count} {noun}{'' if count == 1 else 's'}"

    panels = [(f"{plural(case.submitters, 'submitter')}, {plural(case.workers, 'worker')}", case, RATE)
              for case in cases]
    setting = cases[0].setting if cases else ""
    return rankings(results, title, f"Million jobs per second ({setting}). Longer is better.", panels)


def costs(results: Results, title: str, cases: list[Case], metrics: tuple[str, ...]) -> str | None:
    panels = [(f"{f'{case.load}% load' if case.load else case.shape}: {METRIC_NAMES[metric]}", case, metric)
              for case in cases for metric in metrics]
    return rankings(results, title, "Left is better. The scale is logarithmic.", panels)


def scaling(results: Results, title: str) -> str | None:
    """Cost against size on logarithmic axes, beside n log n."""
    def panel(points: list[tuple[Case, float, float]]) -> list[str]:
        smallest, largest = points[0][0].size, points[-1][0].size
        factors = [factor for _, measured, predicted in points for factor in (measured, predicted)]
        bottom, top = min(factors), max(factors)

        def at(case: Case, factor: float) -> tuple[float, float]:
            return (PLOT_INSET + (PANEL_WIDTH - 2.5 * PLOT_INSET) * math.log(case.size / smallest,
                                                                             largest / smallest),
                    PLOT_HEIGHT - 10 - (PLOT_HEIGHT - 24) * math.log(factor / bottom, top / bottom))

        shapes = [line([(PLOT_INSET - 10, PLOT_HEIGHT), (PANEL_WIDTH - PLOT_INSET, PLOT_HEIGHT)], RULE),
                  line([at(case, predicted) for case, _, predicted in points], FAINT, 1.5, "5 4"),
                  line([at(case, measured) for case, measured, _ in points], OURS, 2.5)]
        for case, measured, _ in points:
            x, y = at(case, measured)
            shapes += [dot(x, y, OURS), text(x, PLOT_HEIGHT + 16, f"{case.size:,}", "middle", FAINT)]
        case, measured, predicted = points[-1]
        (x, y), (_, y_predicted) = at(case, measured), at(case, predicted)
        apart = math.copysign(max(0, 14 - abs(y - y_predicted)) / 2, y - y_predicted)  # so both can be read
        return [*shapes, text(x + 8, y + 4 + apart, times(measured), fill=OURS, bold=True),
                text(x + 8, y_predicted + 4 - apart, times(predicted), fill=FAINT)]

    panels = [(kind.work, panel(points)) for kind, points in growth(results).items()
              if len(points) > 1 and all(0 < measured < math.inf for _, measured, _ in points)]
    if not panels:
        return None
    return page(title, "CPU time as a multiple of the smallest size's.",
                "Solid: measured. Dashed: n log n. Both axes are logarithmic.", panels, PLOT_HEIGHT + 16)
