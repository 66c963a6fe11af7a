"""The inputs of the published scores, read from a table under any of their usual names."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card.items import Item, NumericItem
from autoscore.card.names import find_columns
from autoscore.card.tally import Mask, Patients, as_table
from autoscore.card.values import NOT_RECORDED, Floats, cell_text, distinct_cells, level_key
from autoscore.data.columns import Declared
from autoscore.data.vitals import candidates, declared_by_position, find_vitals, standard_vitals, vital_signs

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


def _by_name_alone(table: pd.DataFrame, declared: Mapping[str, Declared]) -> dict[str, Declared]:
    """Declare the columns that a few rows cannot confirm: one patient's pulse of 35 is still a pulse."""
    said, found = declared_by_position(table, declared), set(find_vitals(table, declared))
    completed = {str(table.columns[at]): own for at, own in said.items()}
    for at, name in enumerate(map(str, table.columns)):
        own = said.get(at, Declared())
        keys = [each.sign.key for each in candidates(name, own.vital)]
        if len(keys) == 1 and keys[0] not in found:
            completed[name] = own.replace(vital=keys[0])
            found.add(keys[0])
    return completed


class Bedside:
    """A table's vital signs in standard units, with impossible values told apart from gaps."""

    def __init__(self, patients: Patients, declared: Mapping[str, Declared] | None = None) -> None:
        self._table = as_table(patients)
        if len(self._table) < _FEWEST_TO_RECOGNISE:
            declared = _by_name_alone(self._table, declared or {})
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
            refused[refused] = np.array([*(level_key(cell) not in NOT_RECORDED for cell in cells), False])[
                codes
            ]
            if key in ("gcs", "spo2_scale"):
                refused |= self._standard[key].to_numpy(np.float64, na_value=np.nan) % 1 > 0
            self._refused[key] = refused
        return self._refused[key]

    def refusal(self, key: str, row: int) -> str:
        cell = cell_text(self._cells(key).iloc[row])[:60]
        return f"{self.column_name(key)} is {cell!r}, which is not a possible value of {WORDS[key]}"

    def _cells(self, key: str) -> "pd.Series[Any]":
        return self._table.iloc[:, find_columns(self._table.columns, [self.column_name(key)])[0]]
