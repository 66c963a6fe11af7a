"""Estimates with their intervals, one to a line and with the numbers beside them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from autoscore.evaluate.names import METRIC_LABELS, cohort_title
from autoscore.report.plots.curves import GUIDE
from autoscore.report.plots.style import BLUE, FAINT, INK, axes_or_new, label_room, plain, styled

LINE = 0.2  # Inches.


class _Line(NamedTuple):
    heading: str
    label: str
    estimate: float
    lower: float
    upper: float
    marked: bool = True
    words: str = ""


def _numbers(line: _Line, places: int) -> str:
    if line.words or math.isnan(line.estimate):
        return line.words or "not estimable"
    value, lower, upper = (f"{each:z.{places}f}".replace("-", "−") for each in line[2:5])
    return f"{value} (no interval)" if math.isnan(line.lower) else f"{value} ({lower} to {upper})"


def _forest(
    lines: Sequence[_Line], ax: Axes | None, title: str, guide: float, places: int = 3, headed: bool = False
) -> tuple[Figure, Axes]:
    """Draw the lines from the top down, under their headings if `headed` or if those differ."""
    headed = len({line.heading for line in lines}) > 1 or headed
    texts: list[tuple[float, str, bool]] = []
    heights, depth = [], 0.0
    for at, line in enumerate(lines):
        new = headed and (not at or line.heading != lines[at - 1].heading)
        for text, bold in [(plain(line.heading, 40), True)] * new + [(plain(line.label, 44), False)]:
            room = 1 + 0.6 * text.count("\n") + 0.3 * bold
            texts.append((depth + room / 2 + 0.15 * bold, text, bold))
            depth += room
        heights.append(texts[-1][0])
    numbers = [_numbers(line, places) for line in lines]
    left = max(label_room([text]) * (1.12 if bold else 1) for _, text, bold in texts)
    figure, ax = axes_or_new(ax, 2.6, LINE * (depth + 0.4), left=left, right=label_room(numbers))
    beside = ax.get_yaxis_transform()
    for height, text, bold in texts:
        weight = "bold" if bold else None
        ax.text(-0.03, height, text, transform=beside, ha="right", va="center", size=8, weight=weight)
    for height, text in zip(heights, numbers, strict=True):
        ax.text(1.04, height, text, transform=beside, va="center", size=8)
    estimates, lowers, uppers = np.array([line[2:5] for line in lines], np.float64).T
    # A point without an interval would look like the surest of all.
    estimates[np.isnan(lowers) & np.array([not line.words for line in lines])] = np.nan
    marked = np.array([line.marked for line in lines])
    ax.hlines(heights, lowers, uppers, color=[BLUE if each else INK for each in marked], linewidth=1.1)
    ax.plot(estimates[marked], np.array(heights)[marked], "s", color=BLUE, markersize=4.5)
    ax.plot(estimates[~marked], np.array(heights)[~marked], "o", color=INK, markerfacecolor="white")
    ax.axvline(guide, **GUIDE)
    ax.set(ylim=(depth + 0.2, -0.2), yticks=[], xlabel=f"{title} (95% CI)")
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=FAINT)
    return figure, ax


def _main(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Keep the table's first metric, which is its measure of discrimination."""
    metric = table["metric"].iloc[0]
    return table[table["metric"] == metric], METRIC_LABELS.get(metric, plain(metric))


def _lines(table: pd.DataFrame, headings: "pd.Series[str]", labels: "pd.Series[str]") -> list[_Line]:
    ends = table[["estimate", "lower", "upper"]].to_numpy(np.float64).T
    is_card = table["model"] == table["model"].iloc[0]
    return list(map(_Line, headings, labels, *ends, is_card))


@styled()
def draw_discrimination(measures: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw each model's discrimination, cohort by cohort or outcome by outcome."""
    table, title = _main(measures)
    headings = table["outcome"] if "outcome" in table else table["cohort"].map(cohort_title).str.capitalize()
    return _forest(_lines(table, headings, table["label"]), ax, title, 0.5)[0]


@styled()
def draw_differences(differences: pd.DataFrame, ax: Axes | None = None) -> Figure:
    table, title = _main(differences)
    lines = [line._replace(marked=False) for line in _lines(table, table["cohort"], table["label"])]
    return _forest(lines, ax, f"{title}: the card minus each rival", 0)[0]


@styled()
def draw_subgroups(subgroups: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw the card's discrimination in each subgroup that is large enough to give an interval, if any is."""
    table, title = _main(subgroups[subgroups["model"] == subgroups["model"].iloc[0]])
    if table["lower"].notna().any():
        table = table[table["lower"].notna()]
    counts = zip(table["group"], table["events"], table["n"], strict=True)
    labels = pd.Series([f"{str(group)[:60]} ({events:,}/{size:,})" for group, events, size in counts])
    return _forest(_lines(table, table["variable"], labels), ax, title, 0.5, headed=True)[0]


@styled()
def draw_ratios(ratios: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw each band's adjusted odds or hazard ratio, on a log scale."""
    ends = ratios[["adjusted", "adjusted_lower", "adjusted_upper"]].to_numpy(np.float64).T
    reference = ratios["note"] == "reference"
    words = ["reference" if each else "" for each in reference]
    lines = list(map(_Line, ratios["label"], ratios["band"], *ends, ~reference, words))
    figure, ax = _forest(lines, ax, f"Adjusted {ratios['measure'].iloc[0]}", 1, places=2, headed=True)
    low, high = np.nanmin([0.8, *ends.ravel()]) / 1.1, np.nanmax([2, *ends.ravel()]) * 1.1
    digits = (1, 2, 5) if high / low < 60 else (1, 3) if high / low < 2000 else (1,)
    powers = range(-12, 13, 1 if high / low < 1e6 else 3)
    ax.set_xscale("log")
    ticks = [digit * 10.0**power for power in powers for digit in digits]
    ax.set(xticks=[tick for tick in ticks if low <= tick <= high], xlim=(low, high))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"{tick:g}"))
    ax.xaxis.set_minor_locator(NullLocator())
    return figure
