"""Patients as users hold them, turned into pandas."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from autoscore.card.errors import InputError

# A pandas, polars or Arrow table, a list of dicts, a dict of columns, or one patient's dict.
Patients = Any


def as_table(patients: Patients) -> pd.DataFrame:
    """Return patients as a DataFrame; one patient's values become one row."""
    if (table := as_frame(patients)) is not None:
        return table
    if not isinstance(patients, Mapping | pd.Series):
        raise InputError(
            "Columns are matched by name: give a pandas, polars or Arrow table, a list of dicts, or a dict of "
            "one patient's values."
        )
    return pd.DataFrame([dict(patients)])


def as_frame(table: Any) -> pd.DataFrame | None:
    """Return anything that has named columns as a DataFrame, and None for anything else.

    >>> as_frame([{"pulse": 72}, {"pulse": 131}])["pulse"].tolist(), as_frame([[72], [131]])
    ([72, 131], None)
    """
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, Mapping):
        return pd.DataFrame(dict(table)) if table and all(map(is_list_like, table.values())) else None
    if isinstance(table, list | tuple):
        are_rows = table and all(isinstance(row, Mapping) for row in table)
        return pd.DataFrame([dict(row) for row in table]) if are_rows else None
    import narwhals as nw

    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return None
    eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return pd.DataFrame({column.name: _pandas_column(column) for column in eager.iter_columns()})


def as_series(column: Any) -> Any:
    """Return a polars or Arrow column as a pandas one, and anything else as it is."""
    import narwhals as nw

    series = (
        None if isinstance(column, pd.Series) else nw.from_native(column, series_only=True, pass_through=True)
    )
    return _pandas_column(series) if isinstance(series, nw.Series) else column


def _pandas_column(column: Any) -> "pd.Series[Any]":
    """Convert a narwhals column by way of NumPy or a list, since polars' own conversion needs pyarrow."""
    import narwhals as nw

    kind, name = column.dtype, column.name or None
    if kind.is_integer() and column.null_count():
        return pd.Series(column.to_list(), dtype="UInt64" if kind == nw.UInt64 else "Int64", name=name)
    if (
        kind.is_integer()
        or kind.is_float()
        or kind == nw.Duration
        or (kind == nw.Datetime and not kind.time_zone)
    ):
        return pd.Series(column.to_numpy(), name=name, copy=True)
    if kind == nw.Enum:
        return pd.Series(pd.Categorical(column.to_list(), kind.categories, ordered=True), name=name)
    return pd.Series(column.to_list(), name=name)
