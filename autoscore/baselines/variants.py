"""Other views of the predictors, to show what a black box owes to them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoscore.baselines.published import published
from autoscore.card.errors import InputError
from autoscore.card.inputs import NumberInput
from autoscore.card.names import find_columns, name_key
from autoscore.card.units import convert
from autoscore.data.columns import Column, Declared, NumericColumn
from autoscore.data.vitals import MIXED, find_vitals


class Variant(NamedTuple):
    """What is added to a model's name and label, and the columns that it is given."""

    name: str = ""
    label: str = ""
    view: Callable[[Sequence[Column]], Sequence[Column]] = list


def growing_sets(sets: Mapping[str, Sequence[str]], columns: Sequence[Column]) -> Iterator[Variant]:
    """Yield each set of predictors joined to those before it."""
    names, chosen = [column.name for column in columns], set[str]()
    for name, members in sets.items():
        if not members:
            raise InputError(f"The feature set {name!r} is empty. List its columns.")
        source = f"For the feature set {name!r}, the list of usable predictors"
        chosen = chosen | {names[at] for at in find_columns(names, members, source)}
        yield Variant(f"_{name_key(name)}", f" (up to {name})", partial(_only, chosen))


def _only(names: set[str], columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.name in names]


def news2_points(columns: Sequence[Column], table: pd.DataFrame, declared: Mapping[str, Declared]) -> Variant:
    """Return the view in which NEWS2's five measurements are replaced by their points, on SpO2 scale 1."""
    found = find_vitals(table, declared)
    items = {
        str(vital.column): (item, vital.unit)
        for item in published("news2").card.items
        if isinstance(item.inputs[item.variable], NumberInput)
        and (vital := found.get(item.variable))
        and vital.unit != MIXED
    }
    if not any(column.name in items for column in columns):
        raise InputError("`news2_points` needs one of NEWS2's vital signs among the predictors. Remove it.")

    def coded(column: Column) -> Column:
        if column.name not in items or not isinstance(column, NumericColumn):
            return column
        item, unit = items[column.name]
        values = dict.fromkeys(item.inputs, np.full(len(column.values), np.nan))
        values[item.variable] = convert(column.values, unit, item.inputs[item.variable].unit)
        found = item.look_up(values)
        points = np.where(found.bands < item.n_bands, found.points, np.nan)
        return NumericColumn(column.name, points, column.label)

    return Variant("_news2_points", " (vital signs as NEWS2 points)", lambda given: list(map(coded, given)))
