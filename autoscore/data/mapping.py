"""Presenting another hospital's table to a card: its column names and its units."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats, level_key, number_text, read_number, read_numbers
from autoscore.card.errors import InputError
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.names import find_columns
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Mask
from autoscore.card.units import convert, known_unit
from autoscore.data.files.typed_files import CODES
from autoscore.data.vitals import Scale, candidates, vital_signs


def map_columns(
    table: pd.DataFrame,
    card: Scorecard,
    *,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Return the table with a column for each of the card's variables, under its name and in its unit.

    `columns` gives the table's name for a variable, and `units` the table's unit. Other columns stay.
    """
    sources = source_columns(table.columns, card, columns or {})
    mapped = table.copy(deep=False)
    # A header that differs only in case or spaces is renamed, so that no column is there twice.
    renamed = {at: variable for variable, at in sources.items() if variable not in (columns or {})}
    mapped.columns = pd.Index([renamed.get(at, header) for at, header in enumerate(table.columns)])
    for variable in columns or {}:
        mapped[variable] = table.iloc[:, sources[variable]]
    for item in card.items:
        if codes := table.attrs.get(CODES, {}).get(table.columns[sources[item.variable]]):
            mapped[item.variable] = _labels_or_codes(item, mapped[item.variable], codes)
    for variable, unit in (units or {}).items():
        item = card.item(variable)
        if not isinstance(item, NumericItem) or not item.unit:
            raise InputError(f"The card gives no unit for {variable!r}, so {unit!r} cannot be converted.")
        values = convert(read_numbers(mapped[variable]), unit, item.unit)
        converted = pd.Series(values, table.index)
        # Unreadable text stays as it was, to be refused in its own words.
        unreadable = np.isinf(values)
        mapped[variable] = (
            converted.astype(object).mask(unreadable, mapped[variable].to_numpy(object))
            if unreadable.any()
            else converted
        )
    return mapped


def source_columns(
    headers: Iterable[Hashable], card: Scorecard, columns: Mapping[str, str]
) -> dict[str, int]:
    """Return the position among `headers` of each of the card's variables."""
    for variable in columns:
        card.item(variable)
    try:
        positions = find_columns(headers, [columns.get(name, name) for name in card.variables])
    except InputError as error:
        raise InputError(f"{error} If it has another name, give `columns` VARIABLE=COLUMN.") from None
    return dict(zip(card.variables, positions, strict=True))


def coded_columns(card: Scorecard, columns: Mapping[str, str]) -> list[str]:
    """Name the columns to read as text, because a level such as 250.10 would not survive as a number."""

    def altered(level: str) -> bool:
        return bool(np.isfinite(number := read_number(level))) and number_text(number) != level

    coded = (item for item in card.items if isinstance(item, LevelItem) and any(map(altered, item.levels)))
    return [columns.get(item.variable, item.variable) for item in coded]


def _labels_or_codes(item: Item, labels: "pd.Series[Any]", codes: Mapping[str, Any]) -> "pd.Series[Any]":
    """Give a labelled SPSS or Stata column as its codes, if those are what the card knows."""
    if isinstance(item, LevelItem):
        by_label, by_code = (
            sum(level_key(each) in item.spellings for each in side) for side in (codes, codes.values())
        )
        if by_label >= by_code:
            return labels
    return labels.astype(object).map(codes)


_WORDS = {"°F": "Fahrenheit", "°C": "Celsius", "%": "per cent", "fraction": "fractions"}
# One or two distinct values, such as 99.9, are more likely a code for "not recorded".
_FEWEST_DISTINCT = 3


class OtherUnit(NamedTuple):
    """The `rows` that are in another `unit`, and every value as it would be in the `expected` one."""

    unit: str
    expected: str
    rows: Mask
    converted: Floats

    @property
    def words(self) -> str:
        return ", not ".join(_WORDS.get(unit, unit) for unit in (self.unit, self.expected))


def other_unit(item: NumericItem, values: Floats) -> OtherUnit | None:
    """Look for values that are impossible in the item's unit, but ordinary in another.

    >>> item = NumericItem(variable="temp", cuts=(38,), points=(0, 1))
    >>> other_unit(item, np.array([37.0, 98.6, 100.4, 101])).words
    'Fahrenheit, not Celsius'
    """
    signs = [candidate.sign for name in (item.variable, item.title) for candidate in candidates(name)]
    if known_unit(item.unit) in ("°C", "°F"):
        signs.append(vital_signs()["temp_c"])
    for sign in signs:
        own = next((scale for scale in sign.scales if _is_own(scale, item)), None)
        if own is None:
            continue
        for scale in sign.scales:
            rows = _within(values, scale.typical) & ~_within(values, own.accepted)
            if len(np.unique(values[rows])) >= _FEWEST_DISTINCT:
                converted = convert(values, scale.unit, own.unit)
                converted = converted if item.decimals is None else converted.round(item.decimals)
                return OtherUnit(scale.unit, own.unit, rows, converted)
    return None


def _is_own(scale: Scale, item: NumericItem) -> bool:
    if item.unit:
        return known_unit(item.unit) == scale.unit
    return bool(item.cuts) and bool(_within(np.array(item.cuts), scale.accepted).all())


def _within(values: Floats, ends: tuple[float, float]) -> Mask:
    return (values >= ends[0]) & (values <= ends[1])
