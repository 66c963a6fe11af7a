"""Risk as predicted and as seen: calibration, risk by total, and Kaplan-Meier curves.

Each function draws one cohort's rows of an evidence table, on your axes or on a new figure.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from autoscore.report.plots.curves import GUIDE, finish, legend_axes, time_title
from autoscore.report.plots.style import FAINT, MARKERS, label_room, plain, series_style, styled

FEWEST_SHOWN = 10


def _percent() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{100 * share:.4g}%")


@styled()
def draw_calibration(calibration: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw each model's curve or, where there are several grades or horizons, the card's for each."""
    several = calibration["target"].nunique() > 1
    table = calibration[calibration["model"] == calibration["model"].iloc[0]] if several else calibration
    key, label = ("target", "target") if several else ("model", "label")
    ax = legend_axes(ax, table[label], 3.0)
    lines: list[Line2D] = []
    for position, (_, rows) in enumerate(table.groupby(key, sort=False)):
        series = int(rows["series"].iloc[0]) if "series" in rows and not several else position
        style = series_style(series)
        style.update(marker=MARKERS[series % len(MARKERS)], markersize=3.5)
        if several or not lines:
            ax.vlines(rows["predicted"], rows["lower"], rows["upper"], color=style["color"], linewidth=0.8)
        lines += ax.plot(rows["predicted"], rows["observed"], label=plain(rows[label].iloc[0]), **style)
    top = min(1.01, 1.05 * max(0.001, np.nanmax(table[["predicted", "observed", "upper"]])))
    ax.plot([0, top], [0, top], **GUIDE)
    ax.set(xlim=(0, top), ylim=(0, top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_percent())
    return finish(ax, "Predicted risk", "Observed risk", lines)


@styled()
def draw_totals(totals: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw the card's risk at each total, the risk seen, and beneath them how the patients are spread."""
    targets = list(totals.groupby("target", sort=False))
    single = len(targets) == 1
    keys = ["Risk on the card", "Observed (95% CI)"] if single else [str(name) for name, _ in targets]
    ax = legend_axes(ax, [*keys, "Share of patients"], 4.0)
    shown = totals[totals["n"] >= FEWEST_SHOWN]
    top = min(1.02, 1.05 * float(np.nanmax([0.001, *totals["risk"], *shown["observed_upper"]])))
    lines: list[Line2D] = []
    for position, (name, rows) in enumerate(targets):
        style, seen = series_style(position), rows[rows["n"] >= FEWEST_SHOWN]
        colour = series_style(1)["color"] if single else style["color"]
        if single:
            ax.vlines(seen["total"], seen["observed_lower"], seen["observed_upper"], color=colour, lw=0.6)
        marker = MARKERS[position % len(MARKERS)]
        dots = ax.plot(seen["total"], seen["observed"], marker, color=colour, ms=3, zorder=4, label=keys[-1])
        line = ax.plot(rows["total"], rows["risk"], label=keys[0] if single else plain(name), **style)
        lines += (line if rows["risk"].notna().any() or not single else []) + (dots if single else [])
    spread = targets[0][1]
    depth = 0.18 * top * spread["share"] / spread["share"].max()
    width = float(np.clip(190 / (np.ptp(spread["total"].to_numpy()) + 1), 1, 12))
    ax.vlines(spread["total"], -0.22 * top, depth - 0.22 * top, color="#bdbdbd", linewidth=width)
    lines.append(Line2D([], [], color="#bdbdbd", linewidth=6, label="Share of patients"))
    ax.axhline(0, color=FAINT, linewidth=0.7, zorder=0)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, top)
    ax.set(yticks=[tick for tick in ticks if tick <= top], ylim=(-0.22 * top, top))
    ax.yaxis.set_major_formatter(_percent())
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]))
    return finish(ax, "Total", "Risk", lines)


@styled()
def draw_kaplan_meier(kaplan_meier: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw each score band's curve with its interval, and the numbers at risk beneath the axes."""
    bands = [(plain(f"Total {name}"), rows) for name, rows in kaplan_meier.groupby("band", sort=False)]
    labels = [label for label, _ in bands]
    ax = legend_axes(ax, labels, 4.0, left=label_room(labels) + 0.45, bottom=0.85 + 0.16 * len(bands))
    times = np.unique(kaplan_meier["time"])
    ticks = times[:: next(step for step in (1, 2, 5, 10, 20) if len(times) <= 7 * step + 1)]
    lines: list[Line2D] = []

    def beneath(text: str, time: float, line: int, *, aside: bool = False, **look: Any) -> None:
        offset, align = (-24 * aside, -44 - 11.5 * line), "right" if aside else "center"
        place = ax.get_xaxis_transform()
        ax.annotate(
            text, (time, 0), offset, place, "offset points", annotation_clip=False, ha=align, size=8, **look
        )

    beneath("At risk", 0, 0, aside=True, weight="bold")
    for position, (label, rows) in enumerate(bands):
        style = series_style(position)
        style["linewidth"] = 1.4
        ax.fill_between(
            rows["time"], rows["lower"], rows["upper"], step="post", color=style["color"], alpha=0.15, lw=0
        )
        lines += ax.plot(rows["time"], rows["survival"], drawstyle="steps-post", label=label, **style)
        beneath(label, 0, position + 1, aside=True)
        for time, at_risk in rows.loc[rows["time"].isin(ticks), ["time", "at_risk"]].to_numpy():
            beneath(f"{at_risk:,.0f}", time, position + 1)
    # Where events are rare, an axis from 0 would press the curves into one line.
    lowest = float(np.nanmin(kaplan_meier[["survival", "lower"]]))
    bottom = 0.0 if lowest < 0.5 else 1 - 1.15 * max(1 - lowest, 0.001)
    ax.set(xticks=ticks, xlim=(0, times[-1] or 1), ylim=(bottom, 1 + 0.01 * (1 - bottom)))
    ax.yaxis.set_major_formatter(_percent())
    return finish(ax, time_title(kaplan_meier), "Free of the event", lines)
