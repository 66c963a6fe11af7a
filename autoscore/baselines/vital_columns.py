"""The inputs of the published scores, under any of their usual names and units.

A header alone says which column is read, and a cell alone says what it holds. No other patient matters.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import SPANS_A_CUT, UNREADABLE, Floats, cell_text, read_numbers, split_limit
from autoscore.card.description import description_of
from autoscore.card.errors import InputError, listing
from autoscore.card.inputs import LevelInput, NumberInput, with_numbers
from autoscore.card.names import find_columns, name_key
from autoscore.card.tables import Patients, as_table
from autoscore.card.units import KnownMeasurement, catalogue, convert, known_unit
from autoscore.data.columns import Declared
from autoscore.data.headers import parse_header
from autoscore.data.vitals import MIXED, candidates, declared_by_position, find_vitals

Declarations = Mapping[str, Declared] | None

_WORDS = {"spo2": "SpO2", "spo2_scale": "SpO2 scale", "fio2": "FiO2", "gcs": "GCS", "on_oxygen": "oxygen"}
_PER_YEAR = {"y": 1, "mo": 12, "w": 52, "d": 365}


class _Option(NamedTuple):
    """A column that may hold a vital sign; the lowest is read. `rank` ends with the name that it goes by."""

    undeclared: bool
    renamed: bool
    rank: tuple[int, ...]
    header: str
    said: Declared


def spoken(key: str) -> str:
    """Name a vital sign as a clinician would, within a sentence."""
    return _WORDS.get(key) or catalogue()[key].label.lower().replace("blood ", "")


def could_be_vital(header: str) -> bool:
    return bool(candidates(header) or _age_unit(header))


def _age_unit(header: str) -> str:
    """Return the unit of a column such as `age_months`, or ""."""
    words = [word for word in parse_header(header).words if word != "in"]
    unit = known_unit(words[1]) if len(words) == 2 and words[0] == "age" else ""
    return unit if unit in ("months", "weeks", "days") else ""


class VitalColumns:
    """A table's vital signs under their standard names and in standard units."""

    def __init__(self, patients: Patients, declared: Declarations = None) -> None:
        self.table = as_table(patients)
        said = declared_by_position(self.table, declared or {})
        headers = {str(name): said.get(at, Declared()) for at, name in enumerate(self.table.columns)}
        meanings = {name: candidates(name, own.holds) for name, own in headers.items()}
        certain = {each[0].sign.key for each in meanings.values() if len(each) == 1}
        self._options: dict[str, list[_Option]] = {}
        for name, own in headers.items():
            # Beside a column of SpO2, `oxygen` can only be the oxygen given.
            named = meanings[name]
            left = [each for each in named if len(named) == 1 or each.sign.key not in certain]
            if len(left) == 1:
                key = left[0].sign.key
                option = _Option(not own.holds, name_key(name) != key, left[0].rank, name, own)
                self._options.setdefault(key, []).append(option)
            elif "age" not in certain and not own.holds and (unit := _age_unit(name)):
                self._options["age"] = [_Option(True, False, (), name, own.replace(unit=own.unit or unit))]
        self._cells: dict[str, pd.Series[Any]] = {}

    @classmethod
    def recognised(cls, patients: Patients, declared: Declarations = None) -> Self:
        """Return those whose values bear out their names, for a comparison that no one is there to ask about."""
        table = as_table(patients)
        said = {table.columns[at]: own for at, own in declared_by_position(table, declared or {}).items()}
        found = {}
        for key, vital in find_vitals(table, declared).items():
            unit = None if vital.unit == MIXED else vital.unit
            found[vital.column] = said.get(vital.column, Declared()).replace(measurement=key, unit=unit)
        names = [name for name in table.columns if name in found or _age_unit(str(name))]
        vitals = cls(table[list(dict.fromkeys(names))], {str(name): own for name, own in found.items()})
        for key in list(vitals._options):
            if (vitals._read(key).isna() | (vitals._read(key) == UNREADABLE)).all():
                del vitals._options[key]
        return vitals

    def sources(self, key: str) -> list[str]:
        """Return the vital signs that an input is read from; none if the table lacks it."""
        pressures = ["sbp", "dbp"] if key == "map" and {"sbp", "dbp"} <= set(self._options) else []
        return [key] * (key in self._options) + pressures

    def _chosen(self, key: str) -> _Option:
        best, *others = sorted(self._options[key], key=lambda option: option[:3])
        for other in others:
            if best.undeclared and best.renamed and other.rank[-1] != best.rank[-1]:
                raise InputError(
                    f"Both {best.header!r} and {other.header!r} could be {spoken(key)}. Name the right one {key!r}."
                )
        return best

    def written(self, key: str) -> "pd.Series[Any]":
        """Return a vital sign's column as the table has it."""
        return self.table.iloc[:, find_columns(self.table.columns, [self._chosen(key).header])[0]]

    def cells(self, key: str) -> "pd.Series[Any]":
        """Return an input as a card reads it. An impossible value is inf, which every input refuses."""
        cells = self._read(key) if key in self._options else pd.Series(np.nan, self.table.index)
        if key != "map":
            return cells
        calculated = (read_numbers(self.cells("sbp")) + 2 * read_numbers(self.cells("dbp"))) / 3
        return cells.mask(cells.isna(), calculated)

    def _read(self, key: str) -> "pd.Series[Any]":
        if key not in self._cells:
            known = catalogue()[key]
            read = _levels if known.levels else _numbers
            self._cells[key] = read(self.written(key), known, self._chosen(key).said)
        return self._cells[key]

    def refusal(self, key: str, row: int) -> str:
        """Say why an input was refused, in the table's own names and values."""
        sources, reasons = self.sources(key), []
        for each in sources:
            side, number = split_limit(self._read(each).iloc[row])
            if len(sources) > 1 and not (side or np.isinf(number)):
                continue
            column = self.written(each)
            text, why = cell_text(column.iloc[row])[:60], f"which is not a possible value of {spoken(each)}"
            if side:
                why = SPANS_A_CUT
            elif levels := catalogue()[each].levels:
                why = f"which is not one of {listing(dict.fromkeys(levels.values()))} or a usual word for one"
            elif each == "spo2" and text == "1":
                why = "which may be a flag: write 100, or give the unit as fraction"
            reasons.append(f"{column.name} is {text!r}, {why}")
        return "; ".join(reasons)


def _levels(column: "pd.Series[Any]", known: KnownMeasurement, said: Declared) -> "pd.Series[Any]":
    meanings = known.levels | {
        code: known.levels.get(label.strip().lower(), "inf") for code, label in said.level_labels.items()
    }
    words = LevelInput.model_construct(variable=known.key, levels=tuple(meanings))
    positions = words.read(words.presented(column))
    levels = np.array([*meanings.values(), np.nan, UNREADABLE], object)
    return pd.Series(levels[np.nan_to_num(positions, nan=-2, posinf=-1).astype(int)], column.index, object)


def _numbers(column: "pd.Series[Any]", known: KnownMeasurement, said: Declared) -> "pd.Series[Any]":
    unit = said.unit or description_of(column).unit or parse_header(str(column.name)).unit
    standard = NumberInput(variable=known.key, unit=known.unit, measurement=known.key)

    def possible(values: Floats) -> Floats:
        low, high = known.scales[0].accepted
        if said.accepted:
            low, high = convert(said.accepted, unit or known.unit, known.unit)
        result = np.where((values < low) | (values > high), UNREADABLE, values)
        # No value is possible in two of a vital sign's units, so each shows its own.
        for scale in () if unit else known.scales[1:]:
            within = (values >= scale.accepted[0]) & (values <= scale.accepted[1])
            result[within] = convert(values[within], scale.unit, known.unit)
        if known.key == "spo2" and not unit:
            result[values == 1] = UNREADABLE
        if known.key == "gcs":
            result[values > np.floor(values)] = UNREADABLE
        return result

    cells = standard.presented(column, unit)
    if known.key == "age" and cells.dtype.kind == "O":
        cells = cells.astype(object).map(_in_years)
    return with_numbers(cells, possible)


def _in_years(cell: Any) -> Any:
    """Read an age such as "18 months" or "2y", so that a child is not scored for want of a plain number."""
    found = re.match(r"\s*(\d+) ?(y|mo|w|d)[a-z]*\b", cell.lower()) if isinstance(cell, str) else None
    return int(found[1]) / _PER_YEAR[found[2]] if found else cell
