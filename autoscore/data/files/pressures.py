"""Blood pressure charted as 120/80 is two measurements in one column."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import cell_text, distinct_cells, numbers_in, read_number
from autoscore.card.names import name_key
from autoscore.data.sampling import stride

_NAME = re.compile(r"(?<![a-z])(?:(?:ni|a)?bp|blood[ _]?pressure)(?![a-z])", re.I)
_ONE_PRESSURE = re.compile("sys|dia|mean", re.I).search
_PAIR = re.compile(r"(\d{1,3})\s*/\s*(\d{1,3}|p|palp)(?:\s*mm ?hg)?", re.I).fullmatch


def part_names(name: str) -> list[str]:
    """Return the names of the two pressures, if this is a name for blood pressure.

    >>> part_names("Triage BP (mmHg)"), part_names("sys_bp")
    (['Triage Systolic BP (mmHg)', 'Triage Diastolic BP (mmHg)'], [])
    """
    found = _NAME.search(name)
    if not found or _ONE_PRESSURE(name):
        return []
    return [f"{name[: found.start()]}{part} {name[found.start() :]}" for part in ("Systolic", "Diastolic")]


def paired_columns(table: pd.DataFrame) -> list[str]:
    """Name the columns of blood pressure in which most values are pairs."""

    def mostly_pairs(column: "pd.Series[Any]") -> bool:
        recorded = column.dropna()
        texts = [cell_text(cell) for cell in recorded.iloc[stride(len(recorded))]]
        figures = [text for text in texts if text[:1].isdigit()]
        return 2 * sum(bool(_PAIR(text)) for text in figures) > len(figures)

    named = ((at, str(name)) for at, name in enumerate(table.columns) if part_names(str(name)))
    return [name for at, name in named if mostly_pairs(table.iloc[:, at])]


def split_pressures(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Put a systolic and a diastolic column in the place of each named one, unless their names are taken."""
    if not names:
        return table
    taken = set(map(name_key, table.columns))
    columns = []
    for name, column in table.items():
        parts = part_names(str(name)) if name in names else []
        if parts and taken.isdisjoint(map(name_key, parts)):
            columns += [_part(column, side).rename(part) for side, part in enumerate(parts)]
        else:
            columns.append(column)
    split = pd.concat(columns, axis=1)
    split.attrs = table.attrs
    return split


def _part(column: "pd.Series[Any]", side: int) -> "pd.Series[Any]":
    codes, cells = distinct_cells(column)
    texts = [_pressures(cell_text(cell))[side] for cell in cells]
    numbers = numbers_in(texts)
    if np.isinf(numbers).any():
        return pd.Series(np.array([*(text or np.nan for text in texts), np.nan], object)[codes], column.index)
    return pd.Series(np.append(numbers, np.nan)[codes], column.index)


def _pressures(text: str) -> tuple[str, str]:
    """Part one cell. Whatever is in doubt is left as text, to be refused in its own words.

    >>> [_pressures(text) for text in ("120/80", "90/P", "80/120", "120")]
    [('120', '80'), ('90', ''), ('80/120', '80/120'), ('120/?', '120/?')]
    """
    pair = _PAIR(text)
    if not pair:
        doubtful = f"{text}/?" if np.isfinite(read_number(text)) else text
        return doubtful, doubtful
    if not pair[2].isdigit():  # Taken by palpation, which gives no diastolic pressure.
        return pair[1], ""
    return (pair[1], pair[2]) if int(pair[1]) >= int(pair[2]) else (text, text)
