"""From checked columns to the items of a card, and back to each patient's band and total."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from autoscore.card.bands import Bands, Scores
from autoscore.card.cells import NO, UNKNOWN_MARKS, YES, Floats, level_key, match_levels
from autoscore.card.conditions import Condition
from autoscore.card.errors import InputError, suggestion
from autoscore.card.expressions import HighestItem
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import ColumnItem, Item, LevelItem, NumericItem
from autoscore.card.schema import parse
from autoscore.data.columns import Column, LevelColumn, NumericColumn, Rows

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
) -> ColumnItem:
    """Return the item that reads a column, with the column's label, unit, precision and accepted range."""
    fields = _described(column) | {
        "points": tuple(map(int, points)),
        "missing": None if missing is None else int(missing),
        "missing_rule": missing_rule,
    }
    if isinstance(column, NumericColumn):
        return parse(NumericItem, fields | {"cuts": tuple(map(float, cuts))})
    grouped = tuple(map(tuple, groups))
    labels = _labels(column, [level for group in grouped for level in group])
    if other is not None:  # These were gaps in fitting, so they must not pass for any other level.
        fields |= {"other": int(other), "unknown": (*column.unknown, *UNKNOWN_MARKS)}
    return parse(LevelItem, fields | {"groups": grouped, "level_labels": labels})


def column_input(
    column: Column,
    conditions: Sequence[Condition] = (),
    patients: Rows | None = None,
    *,
    scored: bool = False,
) -> Input:
    """Return the input that reads a column for some conditions. It lists a rare level only if they name it.

    Where the input is `scored`, the other rare levels are accepted. For a danger sign they leave it unchecked.
    """
    fields = _described(column)
    if isinstance(column, NumericColumn):
        return parse(NumberInput, fields)
    named = match_levels(named_levels(conditions, column.name), column.levels, column.level_labels)
    shown = column.showable(patients) | np.isin(np.arange(len(column.levels)), named)
    levels = [level for level, listed in zip(column.levels, shown, strict=True) if listed]
    if len(column.levels) == 1 and level_key(column.levels[0]) in YES:  # A box that is ticked or left blank.
        return parse(LevelInput, fields | {"levels": [NO[0], *column.levels], "assumed": NO[0]})
    labels = _labels(column, levels)
    return parse(
        LevelInput, fields | {"levels": levels, "level_labels": labels, "other": scored and not shown.all()}
    )


def named_levels(conditions: Iterable[Condition], variable: str) -> list[str]:
    """Return the levels of a column that conditions name, however deep."""
    levels: list[str] = []
    for each in conditions:
        levels += each.levels if each.variable == variable else ()
        levels += named_levels((*each.count, *each.all, *each.any, *filter(None, [each.otherwise])), variable)
    return levels


def _described(column: Column) -> dict[str, Any]:
    keys = ("label", "unit", "measurement", "unknown", "decimals", "accepted")
    return {"variable": column.name} | {key: getattr(column, key) for key in keys if hasattr(column, key)}


def _labels(column: LevelColumn, levels: Iterable[str]) -> dict[str, str]:
    labels = {level_key(level): label for level, label in column.level_labels.items()}
    return {level: labels[level_key(level)] for level in levels if level_key(level) in labels}


def blank_cuts(column: NumericColumn, cuts: Sequence[float]) -> ColumnItem:
    """Return an item with these cut-offs, and no points yet."""
    return make_item(column, cuts=cuts, points=[0] * (len(cuts) + 1), missing=0, missing_rule="given")


def with_points(item: Item, points: Floats) -> Item:
    """Return an item with other points: one for each band, and last that of "not recorded"."""
    *bands, missing = points.tolist()
    if isinstance(item, HighestItem):
        scored = [each.replace(points=own) for each, own in zip(item.highest, bands, strict=False)]
        return item.replace(highest=scored, missing=missing)
    if isinstance(item, LevelItem) and item.other is not None:
        return item.replace(points=bands[:-1], other=bands[-1], missing=missing)
    return item.replace(points=bands, missing=missing)


def printed_lines(item: Item) -> list[tuple[str, float | None]]:
    """Return the text and points of each value of `column_bands`: the bands, and then "not recorded"."""
    return [*item.bands, ("not recorded", item.missing)]


def per_level(column: LevelColumn, values: Floats | None = None) -> Floats:
    """Count the rows of each level, or add up their `values`."""
    return np.bincount(column.codes + 1, values, len(column.levels) + 1)[1:].astype(np.float64)


def column_bands(item: Item, column: Column) -> Bands:
    """Return each row's band. `item.n_bands` is not recorded, and so is a value that the item refuses.

    For an expression, the column holds the number of the band.
    """
    last = np.uint8(item.n_bands)
    if isinstance(item, NumericItem) and isinstance(column, NumericColumn):
        return np.minimum(item.locate_numbers(column.values), last)
    if isinstance(item, LevelItem) and isinstance(column, LevelColumn):
        return np.minimum(item.locate_levels(column.levels), last).take(column.codes)
    if not isinstance(item, ColumnItem) and isinstance(column, NumericColumn):
        return column.values.astype(np.uint8)
    raise _wrong_kind(column)


def item_column(item: Item, columns: Sequence[Column]) -> Column:
    """Return the column that `column_bands` needs."""
    if isinstance(item, ColumnItem):
        return column_named(columns, item.variable)
    return NumericColumn(item.variable, item_bands([item], columns)[0].astype(np.float64))


def typical_band(item: Item, column: Column, weights: Floats | None = None) -> int:
    """Return the band of the commonest level, or of the median."""
    if isinstance(item, LevelItem) and isinstance(column, LevelColumn):
        return min(int(item.locate_levels(column.levels)[per_level(column, weights).argmax()]), item.n_bands)
    running = np.bincount(column_bands(item, column), weights, item.n_bands + 1)[:-1].cumsum()
    return int(np.searchsorted(running, running[-1] / 2))


def _wrong_kind(column: Column) -> InputError:
    held, needed = ("levels", "numbers") if isinstance(column, LevelColumn) else ("numbers", "levels")
    return InputError(
        f"{column.name!r} holds {held}, but its item needs {needed}. Declare the column's kind."
    )


def column_named(columns: Sequence[Column], name: str) -> Column:
    for column in columns:
        if column.name == name:
            return column
    raise InputError(
        f"There is no usable column {name!r}. {suggestion(name, (each.name for each in columns))}"
    )


def points_by_band(item: Item) -> Scores:
    """Return the points of each band, and then those of "not recorded"."""
    return item.points_of(np.arange(item.n_bands + 1, dtype=np.uint8))


def score_columns(items: Sequence[Item], columns: Sequence[Column]) -> tuple[list[Bands], Scores]:
    """Return each item's bands and each row's total, for items of any kind. A refused value is a gap."""
    bands, totals = [], np.zeros(1, np.int16)
    for item in items:
        if isinstance(item, ColumnItem):
            bands.append(column_bands(item, column_named(columns, item.variable)))
            totals = totals + item.points_of(bands[-1])
        else:
            found = item.look_up(column_values(item.inputs.values(), columns))
            bands.append(np.minimum(found.bands, np.uint8(item.n_bands)))
            totals = totals + found.points
    return bands, totals


def item_bands(items: Sequence[Item], columns: Sequence[Column]) -> list[Bands]:
    return score_columns(items, columns)[0]


def column_totals(items: Sequence[Item], columns: Sequence[Column]) -> Scores:
    return score_columns(items, columns)[1]


def column_values(inputs: Iterable[Input], columns: Sequence[Column]) -> dict[str, Floats]:
    """Read checked columns as an expression's inputs. An optional one that is absent is all gaps."""
    values, names = {}, {column.name for column in columns}
    for each in inputs:
        if each.optional and each.variable not in names:
            first = columns[0]
            n_rows = len(first.values if isinstance(first, NumericColumn) else first.codes)
            values[each.variable] = np.full(n_rows, np.nan)
            continue
        column = column_named(columns, each.variable)
        if isinstance(each, NumberInput) and isinstance(column, NumericColumn):
            values[each.variable] = each.checked(column.values)
        elif isinstance(each, LevelInput) and isinstance(column, LevelColumn):
            values[each.variable] = each.read_levels(column.levels)[column.codes]
        else:
            raise _wrong_kind(column)
    return values
