"""Tables and figures as a report shows them."""

import base64
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

GAP = "–"

Format = Callable[[float], str]


class Cell(NamedTuple):
    """A cell's text, and something lesser beside it, such as an interval."""

    text: str
    aside: str = ""


class Row(NamedTuple):
    cells: list[Cell]
    style: str = ""


@dataclass(frozen=True)
class TextTable:
    """A table of text, ready to print."""

    headings: list[str]
    numeric: list[bool]
    rows: list[Row]


@dataclass(frozen=True)
class Panel:
    """A titled table or figure."""

    name: str
    title: str
    note: str = ""
    grid: TextTable | None = None
    svg: str = ""
    wide: bool = False

    @property
    def image(self) -> str:
        """The figure as a data address, which keeps one figure's styles and names apart from another's."""
        return self.svg and "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


def plain_number(value: float) -> str:
    """Print a number to about three figures.

    >>> [plain_number(value) for value in (1234.0, 12.34, 0.8123, 0.0)]
    ['1,234', '12.3', '0.812', '0']
    """
    if value == 0 or abs(value) >= 100:
        return f"{value + 0:,.0f}"
    return f"{value:.{1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3}f}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.{3 if value < 0.1 else 2}f}"


def interval(estimate: float, lower: float, upper: float, show: Format = plain_number) -> Cell:
    """Print an estimate with its interval, if it has one.

    >>> " ".join(interval(0.81, 0.79, 0.83))
    '0.810 (0.790 to 0.830)'
    """
    if not math.isfinite(estimate):
        return Cell(GAP)
    bounded = math.isfinite(lower) and math.isfinite(upper)
    return Cell(show(estimate), f"({show(lower)} to {show(upper)})" if bounded else "")


def grid(table: pd.DataFrame, formats: Mapping[str, Format] = {}, *, ours: Collection[str] = ()) -> TextTable:
    """Print a table whose columns are its headings. Cells may be text, numbers or `Cell`s.

    A first cell that repeats the one above is left blank. A row that names one of `ours` stands out.
    """
    columns = [table.iloc[:, position] for position in range(table.shape[1])]
    shows = [formats.get(str(column.name), _default_format(column)) for column in columns]
    rows, previous = [], None
    for values in table.itertuples(index=False):
        cells = [_cell(value, show) for value, show in zip(values, shows, strict=True)]
        continued, previous = cells[0] == previous, cells[0]
        styles = ["continued"] * continued + ["ours"] * any(cell.text in ours for cell in cells)
        rows.append(Row([Cell(""), *cells[1:]] if continued else cells, " ".join(styles)))
    numeric = [column.dtype.kind in "iuf" or any(isinstance(v, Cell) for v in column) for column in columns]
    return TextTable([str(column.name) for column in columns], numeric, rows)


def grouped(table: TextTable) -> TextTable:
    """Turn a grid's first column into a heading above each run of rows, which leaves the page's width to figures."""
    rows = []
    for (heading, *cells), style in table.rows:
        if heading.text:
            rows.append(Row([heading], "group"))
        rows.append(Row(cells, style.replace("continued", "").strip()))
    return TextTable(table.headings[1:], table.numeric[1:], rows)


def _default_format(column: "pd.Series[Any]") -> Format:
    whole = column.dtype.kind in "iuf" and (column.dropna() % 1 == 0).all()
    return "{:,.0f}".format if whole else plain_number


def _cell(value: Any, show: Format) -> Cell:
    if isinstance(value, Cell):
        return value
    if pd.api.types.is_bool(value):
        return Cell("yes" if value else "no")
    if pd.isna(value):
        return Cell(GAP)
    return Cell(show(float(value)) if isinstance(value, Real) else str(value))
