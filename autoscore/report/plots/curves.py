"""Curves: ROC, precision-recall, alerts, net benefit, calibration, risk by total and Kaplan-Meier.

Each function draws one cohort's rows of a table of results, on your axes or on a new figure.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from autoscore.card.cells import Floats
from autoscore.data.privacy import can_show
from autoscore.report.plots.style import (
    FAINT,
    GREY,
    INK,
    MARKERS,
    axes_or_new,
    label_room,
    plain,
    series_style,
    side_legend,
    styled,
)

GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "zorder": 1}


def legend_axes(ax: Axes | None, labels: Iterable[object], width: float = 3.3, **margins: float) -> Axes:
    """Return `ax`, or new axes with room on the right for a legend of these labels."""
    texts = [plain(label, lines=3) for label in dict.fromkeys(labels)]
    height = max(3.0, sum(0.055 + 0.135 * (1 + text.count("\n")) for text in texts))
    return axes_or_new(ax, width, height, right=label_room(texts) + 0.55, **margins)[1]


def finish(ax: Axes, across: str, up: str, lines: list[Line2D]) -> Figure:
    """Label the axes and the lines, and return the figure."""
    ax.set_xlabel(across)
    ax.set_ylabel(up)
    side_legend(ax, lines, [str(line.get_label()) for line in lines])
    return cast(Figure, ax.figure)


def _series(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Yield each model's rows and line. A `series` column keeps a model's look the same in every figure."""
    for position, (_, rows) in enumerate(table.groupby("model", sort=False)):
        style = series_style(int(rows["series"].iloc[0]) if "series" in rows else position)
        yield rows, style | {"label": plain(rows["label"].iloc[0], lines=3)}


def _then(rows: pd.DataFrame, column: str, last: float) -> Floats:
    return np.append(rows[column].to_numpy(np.float64), last)


@styled()
def draw_roc(curves: pd.DataFrame, ax: Axes | None = None) -> Figure:
    ax = legend_axes(ax, curves["label"], 3.0)
    ax.plot([0, 1], [0, 1], **GUIDE)
    lines = [
        ax.plot(1 - _then(rows, "specificity", 1), _then(rows, "sensitivity", 0), **style)[0]
        for rows, style in _series(curves)
    ]
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    return finish(ax, "1 − specificity", "Sensitivity", lines)


def _against_sensitivity(
    curves: pd.DataFrame, ax: Axes | None, column: str, title: str
) -> tuple[Figure, Axes]:
    ax = legend_axes(ax, curves["label"])
    lines = []
    for rows, style in _series(curves):
        # Of thresholds that catch the same events, only the highest would be used.
        best = rows[rows["sensitivity"] > 0].drop_duplicates("sensitivity", keep="last")
        lines += ax.plot(best["sensitivity"], best[column], marker="o" if len(best) == 1 else "", **style)
    ax.set_xlim(0, 1.01)
    ax.set_ylim(bottom=0)
    return finish(ax, "Sensitivity", title, lines), ax


@styled()
def draw_precision_recall(curves: pd.DataFrame, ax: Axes | None = None) -> Figure:
    figure, ax = _against_sensitivity(curves, ax, "ppv", "Positive predictive value")
    ax.axhline(curves["ppv"].iloc[0], **GUIDE)
    return figure


@styled()
def draw_alerts(curves: pd.DataFrame, ax: Axes | None = None) -> Figure:
    if "alerts_per_day" in curves and curves["alerts_per_day"].notna().all():
        return _against_sensitivity(curves, ax, "alerts_per_day", "Alerts per day")[0]
    return _against_sensitivity(curves, ax, "alerts_per_100", "Alerts per 100 patients")[0]


@styled()
def draw_entropy(curves: pd.DataFrame, ax: Axes | None = None) -> Figure:
    return _against_sensitivity(curves, ax, "entropy", "Generalised entropy index")[0]


@styled()
def draw_decision(decision: pd.DataFrame, ax: Axes | None = None) -> Figure:
    ax = legend_axes(ax, decision["label"])
    defaults = {"alert_all": GREY, "alert_none": INK}
    lines = []
    for rows, style in _series(decision):
        if colour := defaults.get(rows["model"].iloc[0]):
            style |= {"color": colour, "linestyle": "-", "linewidth": 0.7, "zorder": 1}
        lines += ax.plot(rows["risk_threshold"], rows["net_benefit"], **style)
    top = max(decision["net_benefit"].max(), 0.001)
    ax.set(xlim=(0, decision["risk_threshold"].max()), ylim=(-0.1 * top, 1.08 * top))
    return finish(ax, "Risk at which one would act", "Net benefit", lines)


@styled()
def draw_auc_by_time(auc_by_time: pd.DataFrame, ax: Axes | None = None) -> Figure:
    ax = legend_axes(ax, auc_by_time["label"])
    lines: list[Line2D] = []
    for rows, style in _series(auc_by_time):
        if not lines:
            ax.fill_between(
                rows["time"], rows["lower"], rows["upper"], color=style["color"], alpha=0.15, lw=0
            )
        lines += ax.plot(rows["time"], rows["estimate"], marker="o" if len(rows) == 1 else "", **style)
    ax.axhline(0.5, **GUIDE)
    ax.set_xlim(left=0)
    return finish(ax, time_title(auc_by_time), "AUC for an event by then", lines)


def time_title(table: pd.DataFrame) -> str:
    unit = table["time_unit"].iloc[0]
    return plain(f"Follow-up ({unit})" if isinstance(unit, str) and unit else "Follow-up")


def _percent(share: float, _: float) -> str:
    return f"{100 * share:.4g}%"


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
        axis.set_major_formatter(_percent)
    return finish(ax, "Predicted risk", "Observed risk", lines)


@styled()
def draw_totals(totals: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw the card's risk at each total, the risk seen, and beneath them how the patients are spread."""
    targets = list(totals.groupby("target", sort=False))
    single = len(targets) == 1
    keys = ["Risk on the card", "Observed (95% CI)"] if single else [str(name) for name, _ in targets]
    ax = legend_axes(ax, [*keys, "Share of patients"], 4.0)
    shown = totals[can_show(totals["n"].to_numpy())]
    top = min(1.02, 1.05 * float(np.nanmax([0.001, *totals["risk"], *shown["observed_upper"]])))
    lines: list[Line2D] = []
    for position, (name, rows) in enumerate(targets):
        style, seen = series_style(position), rows[can_show(rows["n"].to_numpy())]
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
    ax.yaxis.set_major_formatter(_percent)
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
    ax.yaxis.set_major_formatter(_percent)
    return finish(ax, time_title(kaplan_meier), "Free of the event", lines)
