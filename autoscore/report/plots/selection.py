"""The plots of a card in the making: gaps, ranking, bands, parsimony and the cost of edits."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from autoscore.report.plots.style import (
    BLUE,
    DASHES,
    FAINT,
    GREY,
    INK,
    MARKERS,
    label_room,
    new_figure,
    plain,
    series_style,
    side_legend,
    styled,
)

_IMPORTANCE = {
    "forest": "Share of the forest's decrease in impurity",
    "permutation": "Rise in the trees' error when shuffled",
    "auroc": "Discrimination of the variable alone",
}
_MOST_BARS = 25


def _canvas(ax: Axes | None, width: float, height: float, **margins: float) -> tuple[Figure, Axes]:
    if ax is None:
        return new_figure(width, height, **margins)
    figure = ax.figure.figure  # A subfigure's `figure` is the whole one.
    assert isinstance(figure, Figure)
    return figure, ax


def _bars(
    names: Sequence[str], values: Sequence[float], title: str, ax: Axes | None, floor: float = 0
) -> tuple[Figure, Axes]:
    figure, ax = _canvas(ax, 3.4, 0.19 * len(names) + 0.2, left=label_room(names), top=0.3, right=0.4)
    ax.barh(range(len(names)), [value - floor for value in values], left=floor, height=0.68, color=BLUE)
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=title)
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.grid(axis="x")
    return figure, ax


def _variable_bars(
    table: pd.DataFrame, value: str, title: str, ax: Axes | None, floor: float = 0
) -> tuple[Figure, Axes]:
    top = table.head(_MOST_BARS)
    figure, ax = _bars([plain(name, lines=1) for name in top["variable"]], list(top[value]), title, ax, floor)
    if len(table) > len(top):
        ax.set_title(f"The first {len(top)} of {len(table):,} variables")
    return figure, ax


@styled()
def ranking_figure(table: pd.DataFrame, *, method: str = "forest", ax: Axes | None = None) -> Figure:
    """Draw the `importance` of each `variable`, the first at the top."""
    return _variable_bars(table, "importance", _IMPORTANCE[method], ax, 0.5 if method == "auroc" else 0)[0]


@styled()
def gaps_figure(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw the number of rows in which each `variable` is `not_recorded`."""
    counted = table.dropna(subset="not_recorded").sort_values("not_recorded", ascending=False, kind="stable")
    figure, ax = _variable_bars(counted, "not_recorded", "Rows not recorded", ax)
    ax.set_xlim(0, max(5, ax.get_xlim()[1]))
    return figure


@styled()
def bands_figure(table: pd.DataFrame, *, value: str, ax: Axes | None = None) -> Figure:
    """Draw the "points" or the "event_rate" of each `band`, under the name of its `variable`."""
    names: list[str] = []
    values: list[float] = []
    for variable, bands in table.dropna(subset=value).groupby("variable", sort=False):
        names += [plain(name, lines=1) for name in (variable, *bands["band"])]
        values += [math.nan, *bands[value]]
    figure, ax = _bars(names, values, value.replace("_", " ").capitalize(), ax)
    for label, length in zip(ax.get_yticklabels(), values, strict=True):
        label.set_fontweight("bold" if math.isnan(length) else "normal")
    if value == "event_rate":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@styled()
def costs_figure(table: pd.DataFrame, *, measure: str = "AUROC", ax: Axes | None = None) -> Figure:
    """Draw the `change` that each `edit` makes; the first row is the card before them."""
    edits = table.iloc[1:]
    names = [plain(name, 44, lines=1) for name in edits["edit"]]
    figure, ax = _bars(names, list(edits["change"]), f"Change in {measure}, development rows", ax)
    ax.axvline(0, color=INK, linewidth=0.8)
    return figure


@styled()
def parsimony_figure(
    table: pd.DataFrame,
    *,
    references: Mapping[str, float] = {},
    chosen: int | None = None,
    measure: str = "AUROC",
    ax: Axes | None = None,
) -> Figure:
    """Draw each method's path with its interval, a level line per reference, and the card's `chosen` size.

    The axis names the variables as the first method adds them.
    """
    paths = {str(method): path for method, path in table.groupby("method", sort=False)}
    first = next(iter(paths.values()))
    added = dict(zip(first["n_variables"], first["variable"], strict=True))
    sizes = sorted(set(table["n_variables"]))
    names = [plain(added.get(size, ""), 22, lines=1) for size in sizes]
    labels = [*(plain(name, 24) for name in references), "Suggested size"]
    own = ax is None
    margins = {"right": label_room(labels) + 0.6, "top": 0.5, "bottom": 0.35 + 0.72 * label_room(names)}
    figure, ax = _canvas(
        ax, max(3.6, 0.24 * len(sizes)), 2.6, left=max(0.7, 0.7 * label_room(names[:1])), **margins
    )
    for position, (name, value) in enumerate(references.items()):
        dashes = DASHES[(position + 1) % (len(DASHES) - 1) + 1]
        ax.axhline(value, color=INK, linewidth=1.1, linestyle=(0, dashes), label=plain(name, 24))
    for position, (method, path) in enumerate(paths.items()):
        style = series_style(position)
        ax.plot(
            path["n_variables"],
            path["estimate"],
            marker=MARKERS[position],
            label=method.capitalize(),
            **style,
        )
        ax.fill_between(
            path["n_variables"], path["lower"], path["upper"], color=style["color"], alpha=0.13, linewidth=0
        )
    marked = table[table["suggested"]]
    ax.plot(
        marked["n_variables"],
        marked["estimate"],
        "o",
        label=labels[-1],
        ms=11,
        mfc="none",
        color=INK,
        zorder=4,
    )
    if chosen is not None and chosen in sizes:
        ax.axvspan(chosen - 0.22, chosen + 0.22, color=FAINT, linewidth=0, zorder=0, label="This card's size")
    ax.set_xticks(sizes, names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set(ylabel=f"{measure} on held-out rows", xlim=(sizes[0] - 0.5, sizes[-1] + 0.5))
    ax.set_xlabel(f"Variable that the {next(iter(paths))} method usually adds", color=GREY)
    counts = ax.secondary_xaxis("top")
    counts.set_ticks(sizes[:: 1 + len(sizes) // 26])
    counts.set_xlabel("Number of variables")
    ax.grid(axis="y")
    if own:
        side_legend(ax, *ax.get_legend_handles_labels())
    else:
        ax.legend(loc="lower right")
    return figure
