"""Writing tables as CSV in which text stays text when a spreadsheet opens it."""

import re
from os import PathLike
from typing import IO, Any

import numpy as np
import pandas as pd

from autoscore.card.values import NUMBER, distinct_cells

# A sign starts a formula only if a name or an operator follows: "-5 to -1", "-" and "++" are plain text.
_FORMULA = re.compile(
    rf"\s*(?:[=@].|(?!(?:{NUMBER})\s*$)[+-](?:[\s+-]*[a-z_$'\"=@]|.*[(|!*^&]|[\d.]+[+/-]\w))", re.I | re.S
)


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | IO[str]) -> None:
    """Write a table without its index, in UTF-8."""
    safe = pd.DataFrame({at: _safe(column) for at, (_, column) in enumerate(table.items())}, copy=False)
    header = [inert(str(name)) for name in table.columns]
    safe.to_csv(target, header=header, index=False, lineterminator="\n")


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
