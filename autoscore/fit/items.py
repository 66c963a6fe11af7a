"""From checked columns to the items of a card, and back to each patient's band and total."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats, level_key
from autoscore.card.errors import InputError, suggestion
from autoscore.card.items import Bands, Item, LevelItem, NumericItem
from autoscore.card.schema import parse
from autoscore.data.columns import Column, LevelColumn, NumericColumn

MissingRule = Literal["given", "learned", "typical"]


def make_item(
    column: Column,
    *,
    cuts: Iterable[float] = (),
    groups: Iterable[Iterable[str]] = (),
    points: Iterable[int],
    missing: int | None,
    missing_rule: MissingRule,
    other: int | None = None,
) -> Item:
    """Return the item that reads a column, with the column's label, unit, precision and accepted range."""
    fields: dict[str, Any] = {
        "variable": column.name,
        "label": column.label,
        "unit": column.unit,
        "points": tuple(map(int, points)),
        "missing": None if missing is None else int(missing),
        "missing_rule": missing_rule,
    }
    if isinstance(column, NumericColumn):
        fields |= {"cuts": tuple(map(float, cuts)), "decimals": column.decimals, "accepted": column.accepted}
        return parse(NumericItem, fields)
    grouped = tuple(map(tuple, groups))
    labels = {level_key(level): label for level, label in column.level_labels.items()}
    fields |= {
        "groups": grouped,
        "other": None if other is None else int(other),
        "level_labels": {
            level: labels[level_key(level)]
            for group in grouped
            for level in group
            if level_key(level) in labels
        },
    }
    return parse(LevelItem, fields)


def blank_cuts(column: NumericColumn, cuts: Sequence[float]) -> Item:
    """Return an item with these cut-offs, and no points yet."""
    return make_item(column, cuts=cuts, points=[0] * (len(cuts) + 1), missing=0, missing_rule="given")


def printed_lines(item: Item) -> list[tuple[str, int | None]]:
    """Return the text and points of each value of `column_bands`: the bands, and then "not recorded"."""
    return [*item.bands, ("not recorded", item.missing)]


def per_level(column: LevelColumn, values: Floats | None = None) -> Floats:
    """Count the rows of each level, or add up their `values`."""
    return np.bincount(column.codes + 1, values, len(column.levels) + 1)[1:].astype(np.float64)


def column_bands(item: Item, column: Column) -> Bands:
    """Return each row's band. `item.n_bands` is not recorded, and so is a value that the item refuses."""
    last = np.uint8(item.n_bands)
    if isinstance(item, NumericItem) and isinstance(column, NumericColumn):
        return np.minimum(item.locate_numbers(column.values), last)
    if isinstance(item, LevelItem) and isinstance(column, LevelColumn):
        return np.minimum(item.locate_levels(column.levels), last).take(column.codes)
    held, needed = ("levels", "numbers") if isinstance(column, LevelColumn) else ("numbers", "levels")
    raise InputError(f"{column.name!r} holds {held}, but its item needs {needed}. Declare the column's kind.")


def column_named(columns: Sequence[Column], name: str) -> Column:
    for column in columns:
        if column.name == name:
            return column
    raise InputError(
        f"There is no usable column {name!r}. {suggestion(name, (each.name for each in columns))}"
    )


def points_by_band(item: Item) -> NDArray[np.int16]:
    """Return the points of each value of `column_bands`."""
    return np.array([*item.band_points, item.missing or 0], np.int16)


def add_points(items: Sequence[Item], bands: Sequence[Bands]) -> NDArray[np.int16]:
    totals = np.zeros(len(bands[0]), np.int16)
    for item, codes in zip(items, bands, strict=True):
        totals += points_by_band(item).take(codes)
    return totals


def item_bands(items: Sequence[Item], columns: Sequence[Column]) -> list[Bands]:
    return [column_bands(item, column_named(columns, item.variable)) for item in items]


def column_totals(items: Sequence[Item], columns: Sequence[Column]) -> NDArray[np.int16]:
    """Return each row's total, finding the items' columns by name."""
    return add_points(items, item_bands(items, columns))
