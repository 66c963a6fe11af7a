"""A line per model: ROC, precision-recall, alerts, entropy, net benefit and the AUC through time.

Each function draws one cohort's rows of an evidence table, on your axes or on a new figure.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from autoscore.card.cells import Floats
from autoscore.report.plots.style import (
    GREY,
    INK,
    label_room,
    new_figure,
    plain,
    series_style,
    side_legend,
    styled,
)

GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "zorder": 1}


def legend_axes(ax: Axes | None, labels: Iterable[object], width: float = 3.3, **margins: float) -> Axes:
    """Return `ax`, or new axes with room on the right for a legend of these labels."""
    if ax is not None:
        return ax
    texts = [plain(label, lines=3) for label in dict.fromkeys(labels)]
    height = max(3.0, sum(0.055 + 0.135 * (1 + text.count("\n")) for text in texts))
    return new_figure(width, height, right=label_room(texts) + 0.55, **margins)[1]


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
