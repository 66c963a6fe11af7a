"""How much the card would change with other patients."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from autoscore.card.risk import Outcome
from autoscore.report.plots.style import BLUE, GREY, label_room, new_figure, plain, side_legend, styled

MOST_VARIABLES = 20
_PALE = "#b8b8b8"


def stability_figures(tables: Mapping[str, pd.DataFrame], outcome: Outcome) -> dict[str, Figure]:
    """Draw those of the bootstrap's tables that have something to show."""
    figures = {"selection": selection_figure(tables["selection"])} if "selection" in tables else {}
    if len(tables.get("instability", ())) > 1:
        figures["instability"] = instability_figure(tables["instability"], outcome)
    return figures


@styled()
def selection_figure(table: pd.DataFrame) -> Figure:
    """Draw how often each variable was chosen."""
    shown = table[table["on_card"] | ((table["times"] > 0) & (table.index < MOST_VARIABLES))]
    labels = [plain(label, lines=1) for label in shown["label"]]
    figure, ax = new_figure(3.0, 0.2 * len(shown) + 0.15, left=label_room(labels), right=1.75)
    colours = [BLUE if on_card else _PALE for on_card in shown["on_card"]]
    bars = ax.barh(range(len(shown)), shown["share"], 0.68, color=colours)
    ax.bar_label(
        bars,
        [f"{share:.0%}" if share >= 0.01 or not share else "<1%" for share in shown["share"]],
        padding=3,
        fontsize=7.5,
    )
    ax.set_yticks(range(len(shown)), labels)
    ax.set(xlim=(0, 1.12), ylim=(len(shown) - 0.4, -0.6), xlabel="Bootstrap cards that chose the variable")
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    side_legend(ax, [Patch(color=BLUE), Patch(color=_PALE)], ["On the card", "Not on the card"])
    return figure


@styled()
def instability_figure(table: pd.DataFrame, outcome: Outcome) -> Figure:
    """Draw the risks that the bootstrap cards gave to patients, against the risk that the card gives them."""
    figure, ax = new_figure(2.9, 2.9, right=1.9, top=0.15 if outcome.kind == "binary" else 0.35)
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
    side_legend(ax, [median, narrow, wide, same], ["Median", "Middle 50%", "Middle 95%", "No change"])
    return figure
