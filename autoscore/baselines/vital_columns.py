"""The inputs of the published scores, found in a table under any of their usual names and units."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import NOT_RECORDED, UNREADABLE, Floats, Mask, cell_text, distinct_cells, level_key
from autoscore.card.errors import InputError
from autoscore.card.names import find_columns, name_key
from autoscore.card.tally import Patients, as_table
from autoscore.data.columns import Declared
from autoscore.data.vitals import (
    Candidate,
    candidates,
    declared_by_position,
    find_vitals,
    standard_vitals,
)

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
    meanings = {name: candidates(name, said.get(name, Declared()).holds) for name in names}
    certain = {each[0].sign.key for each in meanings.values() if len(each) == 1}
    columns: dict[str, dict[str, Candidate]] = {}
    for name, possible in meanings.items():
        if len(possible) > 1:  # Beside a column of SpO2, `oxygen` can only be the oxygen given.
            possible = tuple(each for each in possible if each.sign.key not in certain)
        if len(possible) == 1:
            columns.setdefault(possible[0].sign.key, {})[name] = possible[0]
    return columns


class VitalColumns:
    """A table's vital signs under their standard names and in standard units."""

    def __init__(self, patients: Patients, declared: Mapping[str, Declared] | None = None) -> None:
        self._table = as_table(patients)
        declared = _by_name(self._table, declared or {})
        self._found = find_vitals(self._table, declared)
        self._standard = standard_vitals(self._table, declared)
        self._refused: dict[str, Mask] = {}
        self.index = self._table.index

    def without_empty_columns(self) -> Self:
        """Count a column that holds no usable value as absent."""
        vitals = copy(self)
        vitals._found = {key: each for key, each in self._found.items() if self._standard[key].notna().any()}
        return vitals

    def sources(self, key: str) -> list[str]:
        """Return the vital signs that an input is read from; none if the table lacks it."""
        pressures = ["sbp", "dbp"] if key == "map" and {"sbp", "dbp"} <= set(self._found) else []
        return [key] * (key in self._found) + pressures

    def column_name(self, key: str) -> str:
        return str(self._found[key].column)

    def cells(self, key: str) -> "pd.Series[Any]":
        """Return an input as a card reads it. An impossible value is inf, which every input refuses."""
        cells = pd.Series(np.nan, self.index)
        if key in self._found:
            standard = self._standard[key]
            numeric = standard.dtype.kind == "f"
            cells = (standard if numeric else standard.astype(object)).mask(self.refused(key), UNREADABLE)
        if key == "map":
            calculated: Floats = (self.cells("sbp").to_numpy() + 2 * self.cells("dbp").to_numpy()) / 3
            cells = pd.Series(np.where(cells.isna(), calculated, cells), self.index)
        return cells

    def refused(self, key: str) -> Mask:
        """Return the rows where something is written that this vital sign cannot be."""
        if key not in self._refused:
            refused = np.array(self._standard[key].isna())
            codes, cells = distinct_cells(self._as_written(key)[refused])
            written = np.array([*(level_key(cell) not in NOT_RECORDED for cell in cells), False])
            refused[refused] = written[codes]
            if key in ("gcs", "spo2_scale"):
                refused |= self._standard[key].to_numpy(np.float64, na_value=np.nan) % 1 > 0
            self._refused[key] = refused
        return self._refused[key]

    def refusal(self, key: str, row: int) -> str:
        """Say why an input was refused, in the table's own names and values."""
        sources = self.sources(key)
        culprits = [each for each in sources if self.refused(each)[row]] or sources[:1]
        return "; ".join(
            f"{self.column_name(each)} is {cell_text(self._as_written(each).iloc[row])[:60]!r}, "
            f"which is not a possible value of {WORDS[each]}"
            for each in culprits
        )

    def _as_written(self, key: str) -> "pd.Series[Any]":
        return self._table.iloc[:, find_columns(self._table.columns, [self.column_name(key)])[0]]
