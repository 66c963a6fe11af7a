"""Each patient's band on each item, and the points that follow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.items import Item
from autoscore.card.names import find_columns

Patients = pd.DataFrame | Mapping[str, Any]
Mask = NDArray[np.bool_]


def as_table(patients: Patients) -> pd.DataFrame:
    """Return a table as it is, and one patient's values as a table of one row."""
    if isinstance(patients, pd.DataFrame):
        return patients
    if not isinstance(patients, Mapping | pd.Series):
        raise InputError("Columns are matched by name: give a DataFrame, or a dict of one patient's values.")
    cells = dict(patients)
    return pd.DataFrame(cells if cells and all(map(pd.api.types.is_list_like, cells.values())) else [cells])


class Tally:
    """Patients looked up on a card's items.

    `totals` and `item_points` count a refused value as not recorded, as evaluation does. `unscored`
    marks the rows that get no total when patients are scored for real.
    """

    def __init__(self, items: Sequence[Item], patients: Patients) -> None:
        table = as_table(patients)
        positions = find_columns(table.columns, [item.variable for item in items])
        self.items = items
        self.index = table.index
        self.columns = [table.iloc[:, position] for position in positions]
        self.bands = [item.locate(column) for item, column in zip(items, self.columns, strict=True)]

    def item_points(self, position: int) -> NDArray[np.int16]:
        """Return one item's points; a gap that has no rule gives 0."""
        item = self.items[position]
        gap = item.missing or 0
        return np.array([*item.band_points, gap, gap], np.int16).take(self.bands[position])

    def item_missing(self, position: int) -> Mask:
        missing: Mask = self.bands[position] == self.items[position].n_bands
        return missing

    def item_refused(self, position: int) -> Mask:
        return self.bands[position] > self.items[position].n_bands

    def item_unscored(self, position: int) -> Mask:
        item = self.items[position]
        return self.bands[position] >= item.n_bands + (item.missing is not None)

    @property
    def sums(self) -> NDArray[np.int16]:
        """The points added up, whether or not the row can be scored."""
        sums = np.zeros(len(self.index), np.int16)
        for position in range(len(self.items)):
            sums += self.item_points(position)
        return sums

    @property
    def totals(self) -> Floats:
        """The totals for evaluation: NaN only where an item without a "not recorded" rule has no value."""
        totals = self.sums.astype(np.float64)
        for position, item in enumerate(self.items):
            if item.missing is None:
                totals[self.item_unscored(position)] = np.nan
        return totals

    @property
    def unscored(self) -> Mask:
        unscored = np.zeros(len(self.index), bool)
        for position in range(len(self.items)):
            unscored |= self.item_unscored(position)
        return unscored

    @property
    def refused_counts(self) -> dict[str, int]:
        """The number of refused values of each variable that has any."""
        counts = {item.variable: int(self.item_refused(at).sum()) for at, item in enumerate(self.items)}
        return {variable: count for variable, count in counts.items() if count}

    def first_refusal(self) -> str:
        """Name the row, column and value of one refusal; "" if there is none."""
        for position, item in enumerate(self.items):
            if (refused := self.item_refused(position)).any():
                row = int(refused.argmax())
                return f"Row {self.index[row]}: {item.refusal(self.columns[position].iloc[row])}"
        return ""

    def reasons(self) -> NDArray[np.object_]:
        """Say for each row why it gets no total; "" if it gets one."""
        reasons = np.full(len(self.index), "", object)
        for position, item in enumerate(self.items):
            refused = self.item_refused(position)
            if refused.any():
                codes, cells = pd.factorize(self.columns[position][refused].astype(str))
                _append(reasons, refused, np.array([*map(item.refusal, cells)], object)[codes])
            if item.missing is None:
                _append(reasons, self.item_missing(position), f"{item.variable} is not recorded")
        return reasons

    def missing_names(self) -> NDArray[np.object_]:
        """Name each row's items that were not recorded."""
        codes, names = np.zeros(len(self.index), np.intp), [""]
        for position, item in enumerate(self.items):
            if (missing := self.item_missing(position)).any():
                extended, earlier = pd.factorize(codes[missing])
                codes[missing] = extended + len(names)
                names += [f"{names[code]}; {item.variable}" if code else item.variable for code in earlier]
        return np.array(names, object)[codes]

    def possible_totals(self) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
        """Return the lowest and highest total that each patient could have once the gaps are filled."""
        lowest = self.sums
        highest = lowest.copy()
        for position, item in enumerate(self.items):
            missing = self.item_missing(position)
            lowest -= missing * np.int16(item.missing or 0)
            highest += missing * np.int16(item.max_points - (item.missing or 0))
        return lowest, highest


def _append(reasons: NDArray[np.object_], rows: Mask, text: NDArray[np.object_] | str) -> None:
    earlier = reasons[rows]
    reasons[rows] = np.where(earlier == "", earlier, earlier + "; ") + text
