"""The inputs of the published scores, read from a table under any of their usual names."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import NOT_RECORDED, Floats, cell_text, distinct_cells, level_key
from autoscore.card.errors import InputError
from autoscore.card.items import Item, NumericItem
from autoscore.card.names import find_columns, name_key
from autoscore.card.tally import Mask, Patients, as_table
from autoscore.data.columns import Declared
from autoscore.data.vitals import (
    Candidate,
    candidates,
    declared_by_position,
    find_vitals,
    standard_vitals,
    vital_signs,
)

# What a number or its points become if the cell is impossible. Like a gap's NaN, it carries through a sum.
REFUSED = np.inf

_FEWEST_TO_RECOGNISE = 30

WORDS = {
    "age": "age",
    "heart_rate": "heart rate",
    "resp_rate": "respiratory rate",
    "sbp": "systolic pressure",
    "dbp": "diastolic pressure",
    "map": "mean arterial pressure",
    "temp_c": "temperature",
    "spo2": "SpO2",
    "spo2_scale": "SpO2 scale",
    "on_oxygen": "oxygen",
    "fio2": "FiO2",
    "acvpu": "consciousness",
    "gcs": "GCS",
}


def with_accepted_range(item: Item) -> Item:
    scales = vital_signs()[item.variable].scales
    return item.replace(accepted=scales[0].accepted) if scales else item


def _by_name(table: pd.DataFrame, declared: Mapping[str, Declared]) -> dict[str, Declared]:
    """Declare a vital sign's column by its name where the values, being few or very sick, would mislead.

    Going by values, a `pulse` of 35 would be passed over for a `pulse_max` of 90.
    """
    few = len(table) < _FEWEST_TO_RECOGNISE
    said = {str(table.columns[at]): own for at, own in declared_by_position(table, declared).items()}
    by_values = {key: str(found.column) for key, found in find_vitals(table, declared).items()}
    for key, columns in _named_columns(list(map(str, table.columns)), said).items():
        best, taken = min(columns, key=lambda name: columns[name].rank), by_values.get(key, "")
        if taken == best or name_key(taken) == key:
            continue
        # The last part of a rank is the name without qualifiers such as "max".
        same_name = taken in columns and columns[taken].rank[-1] == columns[best].rank[-1]
        if few and taken in columns and not same_name:
            raise InputError(
                f"Both {best!r} and {taken!r} could be {WORDS[key]}. Name the right one {key!r}."
            )
        if few or same_name:
            said[best] = said.get(best, Declared()).replace(vital=key)
    return said


def _named_columns(names: Sequence[str], said: Mapping[str, Declared]) -> dict[str, dict[str, Candidate]]:
    """Return the columns that each vital sign could be in, by names that leave no doubt."""
    meanings = {name: candidates(name, said.get(name, Declared()).vital) for name in names}
    certain = {each[0].sign.key for each in meanings.values() if len(each) == 1}
    columns: dict[str, dict[str, Candidate]] = {}
    for name, possible in meanings.items():
        if len(possible) > 1:  # Beside a column of SpO2, `oxygen` can only be the oxygen given.
            possible = tuple(each for each in possible if each.sign.key not in certain)
        if len(possible) == 1:
            columns.setdefault(possible[0].sign.key, {})[name] = possible[0]
    return columns


class Bedside:
    """A table's vital signs in standard units, with impossible values told apart from gaps."""

    def __init__(self, patients: Patients, declared: Mapping[str, Declared] | None = None) -> None:
        self._table = as_table(patients)
        declared = _by_name(self._table, declared or {})
        self._found = find_vitals(self._table, declared)
        self._standard = standard_vitals(self._table, declared)
        self._refused: dict[str, Mask] = {}
        self.index = self._table.index

    def without_empty_columns(self) -> Self:
        """Count a column that holds no usable value as absent."""
        bedside = copy(self)
        bedside._found = {key: each for key, each in self._found.items() if self._standard[key].notna().any()}
        return bedside

    def sources(self, key: str) -> list[str]:
        """Return the vital signs that an input is read from; none if the table lacks it."""
        pressures = ["sbp", "dbp"] if key == "map" and {"sbp", "dbp"} <= set(self._found) else []
        return [key] * (key in self._found) + pressures

    def column_name(self, key: str) -> str:
        return str(self._found[key].column)

    def numbers(self, key: str) -> Floats:
        """Return a measurement: NaN where it is not recorded, and `REFUSED` where it is impossible."""
        values = np.full(len(self.index), np.nan)
        if key in self._found:
            values = np.where(
                self.refused(key), REFUSED, self._standard[key].to_numpy(np.float64, na_value=np.nan)
            )
        if key == "map":
            values = np.where(np.isnan(values), (self.numbers("sbp") + 2 * self.numbers("dbp")) / 3, values)
        return values

    def points(self, item: Item) -> Floats:
        """Return an item's points, with gaps and refusals as in `numbers`."""
        key = item.variable
        if not self.sources(key):
            return np.full(len(self.index), np.nan)
        if isinstance(item, NumericItem):
            bands = item.locate_numbers(self.numbers(key))
        else:
            bands = np.where(self.refused(key), item.n_bands + 1, item.locate(self._standard[key]))
        return np.array([*item.points, np.nan, REFUSED]).take(bands)

    def refused(self, key: str) -> Mask:
        if key not in self._refused:
            refused = np.array(self._standard[key].isna())
            codes, cells = distinct_cells(self._cells(key)[refused])
            written = np.array([*(level_key(cell) not in NOT_RECORDED for cell in cells), False])
            refused[refused] = written[codes]
            if key in ("gcs", "spo2_scale"):
                refused |= self._standard[key].to_numpy(np.float64, na_value=np.nan) % 1 > 0
            self._refused[key] = refused
        return self._refused[key]

    def refusal(self, key: str, row: int) -> str:
        cell = cell_text(self._cells(key).iloc[row])[:60]
        return f"{self.column_name(key)} is {cell!r}, which is not a possible value of {WORDS[key]}"

    def _cells(self, key: str) -> "pd.Series[Any]":
        return self._table.iloc[:, find_columns(self._table.columns, [self.column_name(key)])[0]]
