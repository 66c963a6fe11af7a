"""Presenting another hospital's table to a card: its column names and its units."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats, Mask, cell_text, distinct_cells, level_key, number_text, read_number
from autoscore.card.description import Description, describe, description_of
from autoscore.card.errors import InputError, suggestion
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import NumericItem
from autoscore.card.names import find_columns, name_key
from autoscore.card.scorecard import Scorecard
from autoscore.card.units import Scale, apparent_unit, catalogue, convert, known_unit
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.headers import parse_header
from autoscore.data.vitals import measurement_named

_UNIT_WORDS = {"°F": "Fahrenheit", "°C": "Celsius", "%": "per cent", "fraction": "fractions"}
# One or two distinct values, such as 99.9, are more likely a code for "not recorded".
_FEWEST_DISTINCT = 3
_BRACKETED = re.compile(r"[(\[]\s*([^()\[\]]*?)\s*[)\]]").findall


def map_columns(
    table: pd.DataFrame, card: Scorecard, *, columns: Mapping[str, str], units: Mapping[str, str]
) -> pd.DataFrame:
    """Return the table with each of the card's inputs that it has, under the card's name and in its unit.

    `columns` gives the table's name for an input, and `units` the table's unit. Other columns stay.
    """
    sources = source_columns(list(table.columns), card, columns, units)
    mapped = table.copy(deep=False)
    # A header that differs only in case or spaces is renamed, so that no column is there twice.
    renamed = {at: name for name, at in sources.items() if name not in columns}
    mapped.columns = pd.Index([renamed.get(at, header) for at, header in enumerate(table.columns)])
    for name, at in sources.items():
        wanted, column = card.all_inputs[name], table.iloc[:, at]
        if name in units and not (isinstance(wanted, NumberInput) and wanted.unit):
            raise InputError(f"The card gives no unit for {name!r}, so {units[name]!r} cannot be converted.")
        if isinstance(wanted, LevelInput):
            mapped[name] = wanted.presented(column).array
            continue
        unit = units.get(name) or description_of(column).unit
        if name in columns:
            unit = unit or _header_unit(str(column.name))
            _keep_urea_and_bun_apart(wanted, str(column.name), unit)
        mapped[name] = wanted.replace(measurement=_measurement(wanted)).presented(column, unit).array
    # Nothing is to be converted twice.
    return describe(mapped, dict.fromkeys(sources, Description()))


def source_columns(
    headers: Sequence[Hashable], card: Scorecard, columns: Mapping[str, str], units: Mapping[str, str]
) -> dict[str, int]:
    """Return each input's position among `headers`. An optional one may be absent, unless it was mapped."""
    inputs = card.all_inputs
    for name in (*columns, *units):
        if name not in inputs:
            raise InputError(f"The card has no input {name!r}. {suggestion(name, inputs)}")
    present = {name_key(header) for header in headers}
    needed = {*card.variables, *columns, *units}
    names = [name for name in inputs if name in needed or name_key(name) in present]
    try:
        positions = find_columns(headers, [columns.get(name, name) for name in names])
    except InputError as error:
        raise InputError(f"{error} If it has another name, give `columns` VARIABLE=COLUMN.") from None
    return dict(zip(names, positions, strict=True))


def coded_columns(card: Scorecard, columns: Mapping[str, str]) -> list[str]:
    """Name the columns to read as text, because a level such as 250.10 would not survive as a number."""

    def altered(level: str) -> bool:
        number = read_number(level)
        return bool(np.isfinite(number)) and number_text(number) != level

    return [
        columns.get(name, name)
        for name, wanted in card.all_inputs.items()
        if isinstance(wanted, LevelInput) and any(map(altered, wanted.levels))
    ]


def _header_unit(header: str) -> str:
    """Return a header's unit, even one that we do not know, so that the column is not taken as it stands."""
    return parse_header(header).unit or next(filter(None, map(apparent_unit, _BRACKETED(header))), "")


def _measurement(wanted: Input) -> str:
    return wanted.measurement or measurement_named(wanted.variable, wanted.label)


def _keep_urea_and_bun_apart(wanted: Input, header: str, unit: str) -> None:
    """In mg/dL the two differ more than twofold, yet the values of either look possible."""
    mixed_up = {_measurement(wanted), measurement_named(header)} == {"urea", "bun"}
    if mixed_up and unit.lower() in ("", "mg/dl"):
        raise InputError(
            f"Of {wanted.variable!r} and {header!r}, one is urea and the other urea nitrogen (BUN). Name the "
            "column's unit with `units`: 'mmol/L', 'mg/dL urea' or 'mg/dL BUN'."
        )


def card_columns(card: Scorecard, table: pd.DataFrame) -> list[Column]:
    """Return the inputs that a mapped table has, as the card reads them. A refused value is a gap."""
    return [_column(wanted, table[name]) for name, wanted in card.all_inputs.items() if name in table]


def _column(wanted: Input, cells: "pd.Series[Any]") -> Column:
    values = wanted.read(cells)
    if isinstance(wanted, NumberInput):
        return NumericColumn(wanted.variable, np.where(np.isfinite(values), values.clip(-1e15, 1e15), np.nan))
    codes, levels = level_codes(wanted, cells.where(np.isfinite(values)))
    if len(levels) > np.iinfo(np.int16).max:
        raise InputError(f"{wanted.variable!r} has {len(levels):,} different values. Is it the right column?")
    return LevelColumn(wanted.variable, codes.astype(np.int16), tuple(levels))


def level_codes(wanted: LevelInput, cells: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Return each cell's position (-1 for a gap) among a column's levels, and those levels.

    A level that the card lists goes by the card's name for it, so that Yes and 1 stay one level.
    """
    codes, distinct = distinct_cells(cells)
    values = wanted.read_levels(distinct)
    found: dict[str, tuple[int, str]] = {}
    recoded = np.full(len(values), -1)
    for code in np.flatnonzero(~np.isnan(values)):
        listed = 0 <= values[code] < len(wanted.levels)
        level = wanted.levels[int(values[code])] if listed else cell_text(distinct[code])[:60]
        recoded[code], _ = found.setdefault(level_key(level), (len(found), level))
    return recoded[codes], [level for _, level in found.values()]


class OtherUnit(NamedTuple):
    """The `rows` that are in another `unit`, and every value as it would be in the `expected` one."""

    unit: str
    expected: str
    rows: Mask
    converted: Floats

    @property
    def words(self) -> str:
        return ", not ".join(_UNIT_WORDS.get(unit, unit) for unit in (self.unit, self.expected))


def other_unit(card: Scorecard, wanted: NumberInput, values: Floats) -> OtherUnit | None:
    """Look for values of a vital sign that are impossible in the card's unit, but ordinary in another."""
    is_temperature = known_unit(wanted.unit) in ("°C", "°F")
    known = catalogue().get("temp_c" if is_temperature else _measurement(wanted))
    if known is None or not known.vital:
        return None
    own = next((scale for scale in known.scales if _is_own(scale, card, wanted)), None)
    if own is None:
        return None
    for scale in known.scales:
        rows = _within(values, scale.typical) & ~_within(values, own.accepted)
        if len(np.unique(values[rows])) >= _FEWEST_DISTINCT:
            converted = convert(values, scale.unit, own.unit, known.key)
            if wanted.decimals is not None:
                converted = converted.round(wanted.decimals)
            return OtherUnit(scale.unit, own.unit, rows, converted)
    return None


def _is_own(scale: Scale, card: Scorecard, wanted: NumberInput) -> bool:
    """Go by the unit or, where the card states none, by the cut-offs."""
    if wanted.unit:
        return known_unit(wanted.unit) == scale.unit
    item = card.item(wanted.variable) if wanted.variable in card.item_names else None
    cuts = item.cuts if isinstance(item, NumericItem) else ()
    return bool(cuts) and bool(_within(np.array(cuts), scale.accepted).all())


def _within(values: Floats, ends: tuple[float, float]) -> Mask:
    return (values >= ends[0]) & (values <= ends[1])
