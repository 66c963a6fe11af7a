"""Finding columns and rows that are there twice."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import distinct_cells, read_numbers
from autoscore.data.columns import Column, NumericColumn
from autoscore.data.sampling import stride

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SCREENED_COLUMNS = 5


def repeated_columns(columns: Sequence[Column]) -> dict[str, str]:
    """Return, for each column that says exactly what an earlier one does, the name of that one."""
    samples = [_signature(column, 200) for column in columns]
    shared = Counter(samples)
    first: dict[bytes, str] = {}
    originals = {
        column.name: first.setdefault(blake2b(_signature(column, None)).digest(), column.name)
        for column, sample in zip(columns, samples, strict=True)
        if shared[sample] > 1
    }
    return {name: original for name, original in originals.items() if name != original}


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


def _signature(column: Column, size: int | None) -> bytes:
    """Return what a column says in about `size` of its rows, or in all."""
    cells = column.values if isinstance(column, NumericColumn) else column.codes
    if size:
        cells = cells[stride(len(cells), size)]
    if isinstance(column, NumericColumn):
        return (np.fmax(cells, -1e300) + 0).tobytes()
    # Levels are numbered as they appear, so that `sex` and `is_male` say the same.
    return (pd.factorize(cells)[0].astype(np.int16) | -(cells < 0).astype(np.int16)).tobytes()
