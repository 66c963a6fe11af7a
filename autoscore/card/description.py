"""What a file says of a column, besides its header and its cells.

A description travels in the table's `attrs`, which pandas hands on to each column and each selection of rows.
It is held there as plain data, so that pandas can still save the table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.units import known_unit

_KEY = "autoscore"
_SECONDS = {"years": 31_557_600, "months": 2_629_800, "weeks": 604_800, "days": 86_400, "hours": 3600}
_SECONDS |= {"minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class Description:
    """A column's `unit`, the `codes` behind its value labels, and the labels that are `gaps` among numbers."""

    unit: str = ""
    codes: Mapping[str, Any] = field(default_factory=dict)
    gaps: Sequence[str] = ()

    def in_labels(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the column with each code that has a label as that label."""
        return _replaced(column, {code: label for label, code in self.codes.items()})

    def in_codes(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the column with each label as its code."""
        return _replaced(column, self.codes)

    def in_numbers(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the codes as a measurement, in which one that stands for "not recorded" is a gap."""
        return _replaced(column, {**self.codes, **dict.fromkeys(self.gaps)})


def _replaced(column: "pd.Series[Any]", new: Mapping[Any, Any]) -> "pd.Series[Any]":
    return column.astype(object).map(lambda cell: new.get(cell, cell)) if new else column


def description_of(column: "pd.Series[Any]") -> Description:
    """Return what the file said of a column, which must still have the file's name for it."""
    return Description(**column.attrs.get(_KEY, {}).get(column.name, {}))


def describe(table: pd.DataFrame, descriptions: Mapping[str, Description]) -> pd.DataFrame:
    """Give the named columns their descriptions, in place of any that they had, and return the table."""
    if descriptions:
        plain = {name: dict(vars(each)) for name, each in descriptions.items()}
        table.attrs = {**table.attrs, _KEY: table.attrs.get(_KEY, {}) | plain}
    return table


def read_durations(column: "pd.Series[Any]", unit: str = "") -> tuple[Floats, str]:
    """Return a column of durations as numbers in `unit`, or else in the unit that suits them, and that unit.

    >>> waits = pd.Series(pd.to_timedelta(["30min", "90min"]))
    >>> read_durations(waits), read_durations(waits, "h")
    ((array([30., 90.]), 'minutes'), (array([0.5, 1.5]), 'h'))
    """
    seconds = column.dt.total_seconds()
    typical = seconds.abs().median()
    unit = unit or next((each for each in ("days", "hours") if typical >= 3 * _SECONDS[each]), "minutes")
    for name, length in _SECONDS.items():
        if unit.lower() in (name, name[:-1]) or known_unit(unit) == (known_unit(name) or name):
            return seconds.to_numpy(float, na_value=float("nan")) / length, unit
    raise InputError(f"{column.name!r} holds durations, and {unit!r} is not one of: {', '.join(_SECONDS)}.")
