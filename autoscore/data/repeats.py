"""Finding columns and rows that are there twice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.values import distinct_cells, read_numbers
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.sampling import stride

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SCREENED_COLUMNS = 5


def repeated_columns(columns: Sequence[Column]) -> dict[str, str]:
    """Return, for each column that says exactly what an earlier one does, the name of that one."""
    seen: dict[bytes, list[Column]] = {}
    repeats = {}
    for column in columns:
        alike = seen.setdefault(_signature(column), [])
        if original := next((other for other in alike if _same(column, other)), None):
            repeats[column.name] = original.name
        else:
            alike.append(column)
    return repeats


def count_repeated_rows(columns: "Sequence[pd.Series[Any]]") -> int:
    """Count the rows that equal an earlier one. Give the most varied columns first: they screen the rest."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns[:_SCREENED_COLUMNS]:
        _mix(key, column)
    ordered = np.sort(key)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return 0
    # A table of the keys' top bits finds the suspects several times faster than a search does.
    marked = np.zeros(1 << 22, bool)
    marked[shared >> np.uint64(42)] = True
    suspects = np.flatnonzero(marked[key >> np.uint64(42)])
    key = key[suspects]
    for at, column in enumerate(columns[_SCREENED_COLUMNS:], 1):
        _mix(key, column.array[suspects])
        if at % 4 == 0:
            still = pd.Index(key).duplicated(keep=False)
            suspects, key = suspects[still], key[still]
            if not len(key):
                return 0
    return len(key) - len(pd.unique(key))


def _mix(key: NDArray[np.uint64], cells: Any) -> None:
    column = cells if isinstance(cells, pd.Series) else pd.Series(cells, copy=False)
    plain = read_numbers(column) if column.dtype.kind == "f" else distinct_cells(column)[0].astype(np.int64)
    key ^= plain.view(np.uint64)
    key ^= key >> np.uint64(32)
    key *= _MIXER


def _signature(column: Column) -> bytes:
    if isinstance(column, NumericColumn):
        return np.fmax(column.values[stride(len(column.values), 200)], -1e300).tobytes()
    sample = column.codes[stride(len(column.codes))]
    return np.append(sample[1:] == sample[:-1], sample < 0).tobytes()


def _same(column: Column, other: Column) -> bool:
    if isinstance(column, NumericColumn) and isinstance(other, NumericColumn):
        return np.array_equal(column.values, other.values, equal_nan=True)
    if isinstance(column, LevelColumn) and isinstance(other, LevelColumn):
        if len(column.levels) != len(other.levels):
            return False
        # The same division of the patients under other names, such as `sex` and `is_male`.
        renaming = np.full(len(column.levels) + 1, -1, np.int16)
        renaming[column.codes] = other.codes
        one_to_one = renaming[-1] == -1 and len(set(renaming)) == len(renaming)
        return one_to_one and np.array_equal(renaming[column.codes], other.codes)
    return False
