"""How a card's items were chosen: gaps, ranking, bands, parsimony, edits, stability and SHAP values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from autoscore.card.errors import InputError
from autoscore.card.risk import Outcome
from autoscore.report.plots import style
from autoscore.report.plots.style import BLUE, FAINT, GREY, INK, axes_or_new, label_room, plain, styled

_IMPORTANCE = {
    "forest": "Share of the forest's decrease in impurity",
    "permutation": "Rise in the trees' error when shuffled",
    "auroc": "Discrimination of the variable alone",
}
_MOST_BARS, _MOST_SELECTED, _MOST_ATTRIBUTED = 25, 20, 15
_PALE = "#b8b8b8"
# The attribution figure's dots, its bars and the gap between them, in inches.
_WIDTH, _BARS, _GAP = 3.6, 1.0, 0.3


def _bars(
    names: Sequence[str], values: Sequence[float], title: str, ax: Axes | None, floor: float = 0
) -> tuple[Figure, Axes]:
    figure, ax = axes_or_new(ax, 3.4, 0.19 * len(names) + 0.2, left=label_room(names), top=0.3, right=0.4)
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
    figure, ax = axes_or_new(
        ax, max(3.6, 0.24 * len(sizes)), 2.6, left=max(0.7, 0.7 * label_room(names[:1])), **margins
    )
    for position, (name, value) in enumerate(references.items()):
        dashes = style.DASHES[(position + 1) % (len(style.DASHES) - 1) + 1]
        ax.axhline(value, color=INK, linewidth=1.1, linestyle=(0, dashes), label=plain(name, 24))
    for position, (method, path) in enumerate(paths.items()):
        line, at = style.series_style(position), path["n_variables"]
        ax.plot(at, path["estimate"], marker=style.MARKERS[position], label=method.capitalize(), **line)
        ax.fill_between(at, path["lower"], path["upper"], color=line["color"], alpha=0.13, linewidth=0)
    at, suggested = table.loc[table["suggested"], ["n_variables", "estimate"]].to_numpy().T
    ax.plot(at, suggested, "o", label=labels[-1], ms=11, mfc="none", color=INK, zorder=4)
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
        style.side_legend(ax, *ax.get_legend_handles_labels())
    else:
        ax.legend(loc="lower right")
    return figure


@styled()
def selection_figure(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw how often each variable was chosen."""
    shown = table[table["on_card"] | ((table["times"] > 0) & (table.index < _MOST_SELECTED))]
    labels = [plain(label, lines=1) for label in shown["label"]]
    figure, ax = axes_or_new(ax, 3.0, 0.2 * len(shown) + 0.15, left=label_room(labels), right=1.75)
    colours = [BLUE if on_card else _PALE for on_card in shown["on_card"]]
    bars = ax.barh(range(len(shown)), shown["share"], 0.68, color=colours)
    shares = ["<1%" if 0 < share < 0.01 else f"{share:.0%}" for share in shown["share"]]
    ax.bar_label(bars, shares, padding=3, fontsize=7.5)
    ax.set_yticks(range(len(shown)), labels)
    ax.set(xlim=(0, 1.12), ylim=(len(shown) - 0.4, -0.6), xlabel="Bootstrap cards that chose the variable")
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    style.side_legend(ax, [Patch(color=BLUE), Patch(color=_PALE)], ["On the card", "Not on the card"])
    return figure


@styled()
def instability_figure(table: pd.DataFrame, *, outcome: Outcome, ax: Axes | None = None) -> Figure:
    """Draw the risks that the bootstrap cards gave to patients, against the risk that the card gives them."""
    figure, ax = axes_or_new(ax, 2.9, 2.9, right=1.9, top=0.15 if outcome.kind == "binary" else 0.35)
    risk, top = table["risk"], min(1, 1.05 * max(table["p97.5"].max(), table["risk"].max()))
    wide = ax.fill_between(risk, table["p2.5"], table["p97.5"], color=BLUE, alpha=0.15, linewidth=0)
    narrow = ax.fill_between(risk, table["p25"], table["p75"], color=BLUE, alpha=0.3, linewidth=0)
    (median,) = ax.plot(risk, table["median"], color=BLUE, marker="o", markersize=2.5)
    (same,) = ax.plot([0, top], [0, top], color=GREY, linestyle=(0, (3, 2)), linewidth=0.9)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="Risk on the card", ylabel="Risk on the bootstrap cards")
    if outcome.kind != "binary":
        ax.set_title(plain(outcome.risk_headings[-1], 50, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.2 else None))
    style.side_legend(ax, [median, narrow, wide, same], ["Median", "Middle 50%", "Middle 95%", "No change"])
    return figure


@styled()
def attribution_figure(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each variable's importance, and beside it the mean SHAP value of each band or level."""
    if ax is not None:
        raise InputError("The attribution figure has two axes of its own. Leave out `ax`.")
    groups = [group for _, group in table.groupby("variable", sort=False)][:_MOST_ATTRIBUTED]
    labels = [plain(group["label"].iloc[0], lines=1) for group in groups]
    height, left = 0.3 * len(groups) + 0.1, label_room(labels)
    figure, bars = style.new_figure(_BARS, height, left=left, right=_GAP + _WIDTH + 0.3, top=0.45)
    box = bars.get_position()
    ax = figure.add_axes(
        (box.x0 + box.width * (_BARS + _GAP) / _BARS, box.y0, box.width * _WIDTH / _BARS, box.height)
    )
    rows = range(len(groups))
    bars.barh(rows, [group["importance"].iloc[0] for group in groups], 0.55, color=BLUE)
    bars.set_yticks(rows, labels)
    bars.set_xlabel("Mean |SHAP|")
    bars.locator_params(axis="x", nbins=3)
    ax.axvline(0, color=GREY, linewidth=0.7)
    ax.hlines(rows, 0, 1, FAINT, linewidth=0.6, transform=ax.get_yaxis_transform(), zorder=0)
    shades = colormaps["cividis"]
    for row, group in enumerate(groups):
        group = group.assign(row=row)
        gaps, numbers = group[group["band"] == "not recorded"], group.dropna(subset="place")
        levels = group.drop(index=gaps.index.union(numbers.index))
        colours = shades(numbers["place"].to_numpy(float))
        ax.scatter(numbers["mean"], numbers["row"], 26, colours, edgecolors=INK, linewidths=0.3)
        ax.plot(levels["mean"], levels["row"], "D", color="white", markeredgecolor=INK, markersize=3.5)
        ax.plot(gaps["mean"], gaps["row"], "x", color=INK)
        for name, mean in levels.nlargest(1, "mean")[["band", "mean"]].to_numpy():
            ax.annotate(
                plain(name, 18, 1), (mean, row), (0, 4.5), textcoords="offset points", size=6.5, ha="center"
            )
    ax.set(yticks=[], xlabel="Mean SHAP value (to the right is more risk)")
    ax.margins(x=0.1)
    ax.spines["left"].set_visible(False)
    for each in (bars, ax):
        each.set_ylim(len(groups) - 0.5, -0.7)
        each.tick_params(axis="y", length=0)
    marks: dict[str, tuple[str, Any]] = {
        "Low": ("o", shades(0.0)),
        "High": ("o", shades(1.0)),
        "Level": ("D", "white"),
        "Not recorded": ("x", INK),
    }
    handles = [
        Line2D([], [], linestyle="", marker=marker, color=colour, markeredgecolor=INK, markeredgewidth=0.7)
        for marker, colour in marks.values()
    ]
    ax.legend(
        handles, marks, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, handletextpad=0, columnspacing=1
    )
    return figure
