"""What drives a black box: SHAP values by variable and by band of values."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from autoscore.report.plots.style import BLUE, FAINT, GREY, INK, label_room, new_figure, plain, styled

MOST_VARIABLES = 15
_WIDTH, _BARS, _GAP = 3.6, 1.0, 0.3


@styled()
def attribution_figure(table: pd.DataFrame) -> Figure:
    """Draw each variable's importance, and beside it the mean SHAP value of each band or level."""
    groups = [group for _, group in table.groupby("variable", sort=False)][:MOST_VARIABLES]
    labels = [plain(group["label"].iloc[0], lines=1) for group in groups]
    height, left = 0.3 * len(groups) + 0.1, label_room(labels)
    figure, bars = new_figure(_BARS, height, left=left, right=_GAP + _WIDTH + 0.3, top=0.45)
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
        gaps, numbers = group["band"] == "not recorded", group["place"].notna()
        levels = group[~gaps & ~numbers]
        colours = shades(group["place"][numbers].to_numpy(float))
        ax.scatter(
            group["mean"][numbers], np.full(numbers.sum(), row), 26, colours, edgecolors=INK, linewidths=0.3
        )
        ax.plot(
            levels["mean"], np.full(len(levels), row), "D", color="white", markeredgecolor=INK, markersize=3.5
        )
        ax.plot(group["mean"][gaps], np.full(gaps.sum(), row), "x", color=INK)
        if len(levels):
            top = levels.iloc[int(levels["mean"].argmax())]
            name = plain(top["band"], 18, 1)
            ax.annotate(
                name, (top["mean"], row), (0, 4.5), textcoords="offset points", fontsize=6.5, ha="center"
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
