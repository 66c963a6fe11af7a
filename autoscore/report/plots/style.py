"""The look that all figures share, and their SVG.

Margins are fixed in inches, as matplotlib's layout engines take longer than the drawing itself.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY, FAINT = "#1a1a1a", "#6b6b6b", "#e3e3e3"
# Okabe and Ito's colours, then Tol's. Dashes and markers tell series apart in greyscale.
BLUE, ORANGE, GREEN = "#00558c", "#d55e00", "#009e73"
COLOURS = (
    *(BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", INK),
    *("#882255", "#999933", GREY, "#aa4499", "#117733", "#332288"),
)
DASHES = (
    *((), (5, 2), (1.2, 1.4), (6, 1.5, 1.2, 1.5), (2.8, 1.4), (11, 2), (4, 1.3, 1, 1.3, 1, 1.3)),
    *((3, 3.5), (1.2, 1.2, 1.2, 3.5), (8, 1.5, 3, 1.5)),
)
MARKERS = "os^Dv<>PXph"
LETTER = 0.068  # A generous width for one character of a label, in inches.

_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8.5,
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "white",
    "savefig.bbox": "standard",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "autoscore",
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style, in a `with` block or as a decorator. The user's own settings are put back."""
    with matplotlib.rc_context(_STYLE):
        yield


@styled()
def new_figure(
    width: float = 3.6,
    height: float = 2.8,
    *,
    left: float = 0.65,
    right: float = 0.2,
    top: float = 0.15,
    bottom: float = 0.5,
) -> tuple[Figure, Axes]:
    """Return a figure that pyplot does not know of. Sizes are the axes' and their margins', in inches."""
    across, down = left + width + right, top + height + bottom
    figure = Figure(figsize=(across, down))
    return figure, figure.add_axes((left / across, bottom / down, width / across, height / down))


def axes_or_new(ax: Axes | None, width: float, height: float, **margins: float) -> tuple[Figure, Axes]:
    """Return the user's axes with their figure, or else new ones."""
    return new_figure(width, height, **margins) if ax is None else (ax.figure.figure, ax)


def series_style(position: int) -> dict[str, Any]:
    """Return the line of one series; the first, which is the card, stands out."""
    dashes = DASHES[(position - 1) % (len(DASHES) - 1) + 1]
    return {
        "color": COLOURS[(position - 1) % (len(COLOURS) - 1) + 1] if position else BLUE,
        "linestyle": (0, dashes) if position else "-",
        "linewidth": 1.1 if position else 2.0,
        "zorder": 2 if position else 3,
    }


def plain(text: object, width: int = 34, lines: int = 2) -> str:
    r"""Return a user's text wrapped for a label, and safe from being read as mathematics.

    >>> print(plain("cost in $ or US$"))
    cost in \$ or US\$
    """
    printable = "".join(letter if letter.isprintable() else " " for letter in str(text))
    wrapped = textwrap.wrap(printable, width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    return "\n".join(wrapped).replace("$", r"\$")


def label_room(labels: Iterable[str]) -> float:
    """Return the margin, in inches, that the longest line of these labels needs."""
    lines = [line for label in labels for line in label.split("\n")]
    widths = (sum(1.7 if ord(c) > 0x2E7F else 1.25 if c.isupper() else 1 for c in line) for line in lines)
    return 0.2 + LETTER * max(widths, default=0)


def side_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Put the legend to the right of the axes, where it hides nothing. It needs `label_room` + 0.5."""
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.03, 1), borderaxespad=0, handlelength=2.8)


@styled()
def to_svg(figure: Figure) -> str:
    """Return a figure as SVG, with text as text. It is the same on every run, and can be put in a page."""
    file = io.StringIO()
    with warnings.catch_warnings():
        # The viewer's fonts draw the text, so a letter that matplotlib's font lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = file.getvalue()
    svg = svg[svg.index("<svg") :].replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, Arial")
    # Groups are numbered afresh in each figure, so their ids would repeat in a page.
    return re.sub(r'<g id="[^"]*"', "<g", svg)
