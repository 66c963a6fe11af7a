"""Values that go with a table are taken by position, so they must not be its rows in another order."""

from typing import Any

import pandas as pd

from autoscore.card.errors import InputError


def check_row_order(table: pd.DataFrame, values: Any, name: str) -> None:
    """Refuse a Series or frame that has the table's index in another order."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else table.index
    if not index.equals(table.index) and index.isin(table.index).all() and table.index.isin(index).all():
        raise InputError(
            f"{name!r} has the rows of X in another order. Use `.loc[X.index]` or `.to_numpy()`."
        )
