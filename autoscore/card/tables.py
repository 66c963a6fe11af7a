"""Patients as users hold them, turned into pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from autoscore.card.errors import InputError

# A pandas, polars or Arrow table, a list of dicts, a dict of columns, or one patient's dict.
Patients = Any
_NARROW = (np.float32, np.float16)


def as_table(patients: Patients) -> pd.DataFrame:
    """Return patients as a DataFrame; one patient's values become one row."""
    if (table := as_frame(patients)) is not None:
        return table
    if not isinstance(patients, Mapping | pd.Series):
        raise InputError(
            "Columns are matched by name: give a pandas, polars or Arrow table, a list of dicts, or a dict of "
            "one patient's values."
        )
    return pd.DataFrame([_as_written(dict(patients))])


def as_frame(table: Any) -> pd.DataFrame | None:
    """Return anything that has named columns as a DataFrame, and None for anything else.

    >>> as_frame([{"pulse": 72}, {"pulse": 131}])["pulse"].tolist(), as_frame([[72], [131]])
    ([72, 131], None)
    """
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, Mapping):
        return pd.DataFrame(_as_written(table)) if set(map(is_list_like, table.values())) == {True} else None
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        return pd.DataFrame([_as_written(row) for row in table])
    import narwhals as nw

    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return None
    eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return pd.DataFrame({column.name: as_series(column) for column in eager.iter_columns()})


def _as_written(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Turn each float32 into the decimal behind it. Beside a plain float, pandas would make 37.3 37.299999."""

    def widened(value: Any) -> Any:
        return float(str(value)) if isinstance(value, _NARROW) else value

    return {
        name: list(map(widened, value)) if isinstance(value, list | tuple) else widened(value)
        for name, value in values.items()
    }


def as_series(column: Any) -> Any:
    """Return a polars or Arrow column as a pandas one, and anything else as it is."""
    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(column, pd.Series) or not isinstance(series, nw.Series):
        return column
    # By way of NumPy or a list, since polars' own conversion needs pyarrow.
    kind, name = series.dtype, series.name or None
    if kind.is_integer() and series.null_count():
        return pd.Series(series.to_list(), dtype="UInt64" if kind == nw.UInt64 else "Int64", name=name)
    if isinstance(kind, nw.Enum):
        return pd.Series(pd.Categorical(series.to_list(), kind.categories, ordered=True), name=name)
    in_numpy = kind.is_integer() or kind.is_float()
    return pd.Series(series.to_numpy() if in_numpy else series.to_list(), name=name, copy=True)
