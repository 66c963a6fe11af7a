"""Writing tables as CSV in which text stays text when a spreadsheet opens it."""

import io
import re
from collections.abc import Iterator
from os import PathLike
from typing import IO, Any

import numpy as np
import pandas as pd

from autoscore.card.cells import NUMBER, distinct_cells
from autoscore.data.files.grid import CellGrid

_PIECE = 20_000

# A sign starts a formula only if a name or an operator follows: "-5 to -1", "-" and "++" are plain text.
_FORMULA = re.compile(
    rf"\s*(?:[=@].|(?!(?:{NUMBER})\s*$)[+-](?:[\s+-]*[a-z_$'\"=@]|.*[(|!*^&]|[\d.]+[+/-]\w))", re.I | re.S
)
# A cell in a line of CSV, with a comma put before it, that may be a formula and is no plain number.
_SUSPECT = re.compile(rb',"?\s*(?:[=@]|[+-](?![0-9.]+(?:e-?[0-9]+)?"?(?:,|$)))').search


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | IO[str]) -> None:
    """Write a table without its index, in UTF-8."""
    safe = pd.DataFrame({at: _safe(column) for at, (_, column) in enumerate(table.items())}, copy=False)
    header = [inert(str(name)) for name in table.columns]
    safe.to_csv(target, header=header, index=False, lineterminator="\n")


def as_grid(table: pd.DataFrame) -> CellGrid:
    """Return a table's cells as `write_csv` writes them, whole numbers without ".0"."""
    text = io.StringIO()
    columns = (column.convert_dtypes() if column.dtype.kind == "f" else column for _, column in table.items())
    write_csv(pd.DataFrame({at: column.array for at, column in enumerate(columns)}), text)
    body = text.getvalue().partition("\n")[2].replace("\r", " ")
    return CellGrid(list(map(str, table.columns)), body.encode(errors="replace"))


def side_by_side(grid: CellGrid, added: pd.DataFrame) -> Iterator[bytes]:
    """Yield CSV in pieces: each of the grid's rows as it was typed, and then that row of `added`."""
    yield _lines([[*grid.header, *added.columns]])[0] + b"\n"
    codes = np.zeros(len(added), np.intp)
    for _, column in added.items():
        own, cells = pd.factorize(column, use_na_sentinel=False)
        codes, _ = pd.factorize(codes * len(cells) + own)
    # Few rows of results differ, and each is written once.
    distinct = as_grid(added.iloc[np.flatnonzero(~pd.Index(codes).duplicated())])
    endings = np.array([b"," + line + b"\n" for line in distinct.lines()], object)
    for start in range(0, len(grid), _PIECE):
        stop = start + _PIECE
        lines = grid.lines(start, stop)
        if grid.delimiter != "," or _SUSPECT(b",".join([b"", *lines])):
            lines = _lines(list(grid.rows(start, stop)))
        yield b"".join(map(bytes.__add__, lines, endings[codes[start:stop]].tolist()))


def _lines(rows: list[list[str]]) -> list[bytes]:
    formulas = {cell for cell in set().union(*rows) if _FORMULA.match(cell)}
    safe = [[inert(cell) if cell in formulas else cell for cell in row] for row in rows] if formulas else rows
    return CellGrid.of_rows(rows[0], safe).lines()


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> inert("=1+1"), inert("-3.5"), inert("++")
    ("'=1+1", '-3.5', '++')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def _safe(column: "pd.Series[Any]") -> Any:
    if column.dtype.kind in "biufmM":
        return column.array
    codes, cells = distinct_cells(column)
    risky = [at for at, cell in enumerate(cells) if isinstance(cell, str) and _FORMULA.match(cell)]
    if not risky:
        return column.array
    values, rows = column.to_numpy(object, copy=True), np.isin(codes, risky)
    values[rows] = [inert(text) for text in values[rows]]
    return values
