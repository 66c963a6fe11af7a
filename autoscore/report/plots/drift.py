"""Figures of a stream of visits, period by period."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from autoscore.drift.alerts import KINDS
from autoscore.drift.review import Drift
from autoscore.evaluate.names import MAIN_METRIC, METRIC_LABELS
from autoscore.report.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    label_room,
    new_figure,
    plain,
    styled,
)

MOST_PANELS = 9
_MEASURES = {name: METRIC_LABELS[name] for name in MAIN_METRIC.values()}
_KIND_STYLE = {"recording": (INK, "X"), "patients": (BLUE, "o"), "outcomes": (ORANGE, "s")}
_DASHED = (0, (3, 2))
# A panel, and the room to its left and above and below it, in inches.
_WIDTH, _HEIGHT, _LEFT, _ABOVE, _BELOW = 2.65, 1.35, 0.62, 0.32, 0.36


@styled()
def drift_figures(drift: Drift, headings: Mapping[str, str]) -> dict[str, Figure]:
    """Draw what there is to draw. `headings` gives the printed name of each variable."""
    figures = {"alerts": _timeline(drift, headings)} if len(drift.alerts) else {}
    # The variables that get a panel are those with alerts, and then those that weigh most.
    weight = drift.tables["attribution"].groupby("variable", sort=False)["share"].mean().fillna(0)
    weight += weight.index.isin(drift.alerts["variable"])
    shown = weight.index[weight.rank(ascending=False, method="first") <= MOST_PANELS]
    return figures | {
        "performance": _performance(drift),
        "variables": _variables(drift, {name: headings[name] for name in shown}),
        "recording": _recording(drift, headings),
        "attribution": _attribution(drift, headings),
    }


def _panels(drift: Drift, titles: Sequence[str], columns: int = 3) -> tuple[Figure, list[Axes]]:
    rows, wide = ceil(len(titles) / columns), (_WIDTH + _LEFT) * 3 / columns
    across, down = wide * min(columns, len(titles)) + 0.3, rows * (_ABOVE + _HEIGHT + _BELOW)
    figure, axes = Figure(figsize=(across, down)), []
    for at, title in enumerate(titles):
        row, column = divmod(at, columns)
        bottom = (rows - 1 - row) * down / rows + _BELOW
        ax = figure.add_axes(
            ((column * wide + _LEFT) / across, bottom / down, (wide - _LEFT) / across, _HEIGHT / down)
        )
        ax.set_title(plain(title, 108 // columns, 1))
        ax.grid(axis="y")
        ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        _label_periods(ax, drift, wide - _LEFT)
        axes.append(ax)
    return figure, axes


def _label_periods(ax: Axes, drift: Drift, inches: float) -> None:
    labels = drift.tables["periods"]["period"].tolist()
    ticks = range(0, len(labels), ceil(len(labels) / max(int(inches / (0.075 * len(labels[0]) + 0.1)), 1)))
    ax.set_xticks(ticks, [labels[at] for at in ticks])
    ax.set_xlim(-0.6, len(labels) - 0.4)


def _line(ax: Axes, values: "pd.Series[float]", colour: str = BLUE, **style: Any) -> Line2D:
    # Dots show a period that stands alone between gaps.
    style = {"marker": "o", "markersize": 3 if len(values) <= 30 else 1.5} | style
    return ax.plot(values.to_numpy(), color=colour, **style)[0]


def _as_shares(ax: Axes) -> None:
    ax.set_ylim(0, min(max(ax.get_ylim()[1] * 1.15, 0.02), 1.05))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def _reference(ax: Axes, level: float, colour: str = GREY) -> None:
    if np.isfinite(level):
        ax.axhline(level, color=colour, linestyle=_DASHED, linewidth=0.9)


def _shade(ax: Axes, drift: Drift, alerts: pd.DataFrame) -> None:
    flagged = drift.tables["periods"]["period"].isin(alerts["period"]).to_numpy()
    for start, stop in np.flatnonzero(np.diff(flagged, prepend=False, append=False)).reshape(-1, 2):
        ax.axvspan(start - 0.5, stop - 0.5, color=ORANGE, alpha=0.12, linewidth=0)


def _legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put a legend inside the panel, in room made for it at the top."""
    rows = ceil(len(labels) / 2)
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    ax.set_yticks(ticks)
    ax.set_ylim(low, low + (high - low) / (1 - 0.115 * rows))
    style = {"fontsize": 7.5, "borderpad": 0, "handlelength": 1.4, "columnspacing": 0.8, "labelspacing": 0.25}
    ax.legend(handles, labels, loc="upper left", ncols=2, handletextpad=0.4, borderaxespad=0.3, **style)


def _timeline(drift: Drift, headings: Mapping[str, str]) -> Figure:
    alerts, periods = drift.alerts, drift.tables["periods"]["period"].tolist()
    names = alerts["variable"].unique().tolist()[: 3 * MOST_PANELS]
    labels = [plain(headings.get(name, name), 30, 1) for name in names]
    left = label_room(labels)
    figure, ax = new_figure(9.7 - left, 0.26 * len(names) + 0.1, left=left, right=0.4, top=0.35, bottom=0.35)
    for at, (kind, words) in enumerate(KINDS.items()):
        own = alerts[(alerts["kind"] == kind) & alerts["variable"].isin(names)]
        if len(own):
            colour, marker = _KIND_STYLE[kind]
            shared = own["variable"].isin(alerts.loc[alerts["kind"] != kind, "variable"]).to_numpy()
            rows = own["variable"].map(names.index) + shared * 0.25 * (at - 1)
            ax.plot(own["period"].map(periods.index), rows, marker, color=colour, markersize=6, label=words)
    ax.set_yticks(range(len(names)), labels)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y")
    _label_periods(ax, drift, 9.7 - left)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2, handletextpad=0.2)
    return figure


def _performance(drift: Drift) -> Figure:
    periods = drift.tables["periods"]
    titles = {
        "visits": "Visits",
        "mean_score": "Mean score",
        "alert_rate": "Visits that alert",
        "event_rate": "Event rate",
        "observed_expected": "Observed / expected",
        **_MEASURES,
    }
    names = [name for name in titles if name in periods]
    figure, axes = _panels(drift, [titles[name] for name in names])
    for name, ax in zip(names, axes, strict=True):
        if name == "visits":
            _volume(ax, periods)
        elif f"{name}_lower" in periods:
            _with_interval(ax, periods, name)
        elif name == "mean_score":
            _line(ax, periods[name])
            if periods[name].min() >= 0:
                ax.set_ylim(0, ax.get_ylim()[1] * 1.15)
        else:
            lines = [_line(ax, periods[name])]
            if name == "event_rate" and "expected_rate" in periods:
                lines.append(
                    _line(ax, periods["expected_rate"], GREY, linestyle=_DASHED, linewidth=1, markersize=1.5)
                )
            _as_shares(ax)
            if len(lines) > 1:
                _legend(ax, lines, ["observed", "expected"])
        if name in ("event_rate", "observed_expected"):
            _shade(ax, drift, drift.alerts[drift.alerts["signal"] == "odds"])
    return figure


def _volume(ax: Axes, periods: pd.DataFrame) -> None:
    edges = np.arange(len(periods) + 1) - 0.5
    for partial, alpha in ((False, 0.7), (True, 0.25)):
        visits = periods["visits"].where(periods["partial"] == partial, 0)
        if len(periods) <= 30:
            ax.bar(periods.index, visits, 0.7, color=BLUE, alpha=alpha)
        else:
            ax.stairs(visits, edges, fill=True, color=BLUE, alpha=alpha)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    if periods["partial"].any():
        _legend(ax, [Patch(color=BLUE, alpha=0.25, linewidth=0)], ["partial period"])


def _with_interval(ax: Axes, periods: pd.DataFrame, name: str) -> None:
    lower, upper = periods[f"{name}_lower"], periods[f"{name}_upper"]
    ax.vlines(periods.index, lower, upper, color=BLUE, alpha=0.35, linewidth=min(2.5, 90 / len(periods)))
    _line(ax, periods[name], linestyle="")
    low, high = ax.get_ylim()
    if name in _MEASURES:
        ax.set_ylim(max(min(low, 0.5), 0), 1)
    else:
        _reference(ax, 1)
        ax.set_ylim(max(min(low, 0.75), 0), min(max(high, 1.25), max(4, periods[name].max() * 1.1)))


def _variables(drift: Drift, headings: Mapping[str, str]) -> Figure:
    figure, axes = _panels(drift, list(headings.values()))
    alerts = drift.alerts.query("kind != 'outcomes' and signal not in ('missing', 'refused', 'unit')")
    tables = drift.tables["variables"], drift.tables["bands"], alerts
    for ax, name in zip(axes, headings, strict=True):
        own, bands, flagged = (table[table["variable"] == name] for table in tables)
        if own["mean"].notna().any():
            _line(ax, own["mean"])
            usual, spread = own[["reference_mean", "reference_sd"]].iloc[0]
            _reference(ax, usual)
            if spread > 0:  # A scale in standard deviations keeps noise from looking like change.
                low, high = ax.get_ylim()
                ax.set_ylim(min(low, usual - spread / 2), max(high, usual + spread / 2))
        else:
            _level_bands(ax, bands)
        _shade(ax, drift, flagged)
    return figure


def _level_bands(ax: Axes, bands: pd.DataFrame) -> None:
    """Draw the bands that moved most; of two, the rarer says it all."""
    groups = [group for _, group in bands.groupby("band", sort=False)]
    if len(groups) == 2:
        groups = [min(groups, key=lambda group: group["reference_share"].iloc[0])]
    groups.sort(key=lambda group: -np.nan_to_num((group["share"] - group["reference_share"]).abs().mean()))
    for group, colour in zip(groups[:4], COLOURS, strict=False):
        _reference(ax, group["reference_share"].iloc[0], colour)
    _share_lines(ax, [(group["band"].iloc[0], group["share"]) for group in groups[:4]], letters=18)


def _share_lines(ax: Axes, series: Sequence[tuple[str, "pd.Series[float]"]], letters: int = 34) -> None:
    """Draw shares, with a legend of their labels, which are cut to so many `letters`."""
    lines = [_line(ax, shares, COLOURS[at], marker=MARKERS[at]) for at, (_, shares) in enumerate(series)]
    _as_shares(ax)
    if lines:
        cut = [label if len(label) <= letters else label[: letters - 1].rstrip() + "…" for label, _ in series]
        _legend(ax, lines, list(map(plain, cut)))
    else:
        ax.text(0.5, 0.5, "none", transform=ax.transAxes, ha="center", color=GREY)
        ax.set_yticks([])


def _recording(drift: Drift, headings: Mapping[str, str]) -> Figure:
    table = drift.tables["variables"]
    table = table.assign(refused=table[["refused", "other_unit"]].max(axis=1))
    figure, axes = _panels(drift, ["Not recorded", "Refused, or in another unit"], columns=2)
    signals = (["missing"], ["refused", "unit"])
    for ax, column, own in zip(axes, ("not_recorded", "refused"), signals, strict=True):
        shares = table.groupby("variable", sort=False)[column]
        highest = shares.max().nlargest(4)
        _share_lines(ax, [(headings[name], shares.get_group(name)) for name in highest.index[highest > 0]])
        _shade(ax, drift, drift.alerts[drift.alerts["signal"].isin(own)])
    return figure


def _attribution(drift: Drift, headings: Mapping[str, str]) -> Figure:
    shares = drift.tables["attribution"].groupby("variable")["share"]
    if (changes := drift.tables.get("attribution_change")) is None:
        sides = {"Largest shares": list(shares.mean().nlargest(6).index)}
    else:
        rose = changes["change"] >= 0
        sides = {
            "Rose most": list(changes["variable"][rose])[:4],
            "Fell most": list(changes["variable"][~rose])[::-1][:4],
        }
    figure, axes = _panels(drift, list(sides), columns=2)
    for ax, names in zip(axes, sides.values(), strict=True):
        _share_lines(ax, [(headings[name], shares.get_group(name)) for name in names])
    return figure
