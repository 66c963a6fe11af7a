"""Sample weights, as every fit takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.tally import Mask
from autoscore.data.columns import Column
from autoscore.data.outcomes import Observed, Survival


def check_row_order(table: pd.DataFrame, values: Any, name: str) -> None:
    """Refuse a Series or frame that has the table's index in another order."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else table.index
    if not index.equals(table.index) and index.isin(table.index).all() and table.index.isin(index).all():
        raise InputError(
            f"{name!r} has the rows of X in another order. Use `.loc[X.index]` or `.to_numpy()`."
        )


def read_weights(weights: ArrayLike, n_rows: int) -> Floats:
    """Return one weight per row, refusing any that is absent or negative."""
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise InputError("The sample weights must all be numbers.") from None
    if values.shape != (n_rows,):
        raise InputError(f"Give one sample weight for each of the {n_rows:,} rows, not shape {values.shape}.")
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        at = int(wrong.argmax())
        raise InputError(f"Sample weight {at + 1:,} is {values[at]:g}. Each must be a number, 0 or more.")
    if not values.any():
        raise InputError("Every sample weight is zero, so there is nobody to learn from.")
    return values


def weighted_rows(
    columns: Sequence[Column], observed: Observed, weights: ArrayLike | None
) -> tuple[Sequence[Column], Observed, Floats | None, Mask | slice]:
    """Drop the rows that weigh nothing, and scale the weights to a mean of 1. Last come the rows kept."""
    if weights is None:
        return columns, observed, None, slice(None)
    values = read_weights(weights, len(observed))
    kept = values > 0
    if not kept.all():
        columns = [column.take(kept) for column in columns]
        observed, values = observed.take(kept), values[kept]
        if not (observed.event.any() if isinstance(observed, Survival) else np.ptp(observed.strata)):
            raise InputError(
                "The rows that have any weight are all of one class, so there is nothing to predict."
            )
    return columns, observed, None if np.ptp(values) == 0 else values / values.mean(), kept
