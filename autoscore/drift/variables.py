"""One variable of a stream of visits, and what it was like in the reference."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats, cell_text, distinct_cells, level_key, read_numbers
from autoscore.card.items import Bands, Item, LevelItem, NumericItem
from autoscore.card.names import find_columns
from autoscore.card.origin import PERCENTILES, ItemSummary
from autoscore.card.tally import Mask
from autoscore.drift.units import OtherUnit, other_unit
from autoscore.evaluate.periods import FEWEST_DESCRIBED
from autoscore.evaluate.ranks import Codes


@dataclass(frozen=True, eq=False)
class Variable:
    """An item's column. In `bands` and `values`, numbers that came in another unit are converted back.

    `values` are NaN, and `codes` -1, where nothing usable was recorded. `codes` index `levels`.
    """

    item: Item
    as_recorded: Bands
    bands: Bands
    values: Floats | None = None
    other_unit: OtherUnit | None = None
    codes: Codes | None = None
    levels: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.item.variable

    @cached_property
    def recorded(self) -> Mask:
        return self.bands < self.item.n_bands

    @cached_property
    def refused(self) -> Mask:
        return self.as_recorded > self.item.n_bands

    def summary(self, rows: Mask) -> ItemSummary:
        """Describe some rows as a card describes its development data, but without events."""
        counts = np.bincount(np.minimum(self.bands[rows], self.item.n_bands), minlength=self.item.n_bands + 1)
        fields: dict[str, Any] = {}
        if self.codes is not None:
            seen = np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)[1:].tolist()
            pairs = zip(self.levels, seen, strict=True)
            fields["levels"] = {level: count for level, count in pairs if count >= FEWEST_DESCRIBED}
        elif self.values is not None and len(values := self.values[rows & self.recorded]) >= FEWEST_DESCRIBED:
            values = values.clip(-1e100, 1e100)
            percentiles = np.percentile(values, PERCENTILES).tolist()
            fields |= {"mean": values.mean(), "sd": values.std(ddof=1), "percentiles": percentiles}
        return ItemSummary(variable=self.name, patients=counts.tolist(), events=[0] * len(counts), **fields)


def read_variables(items: Sequence[Item], table: pd.DataFrame) -> list[Variable]:
    positions = find_columns(table.columns, [item.variable for item in items])
    return [
        _numbers(item, table.iloc[:, at])
        if isinstance(item, NumericItem)
        else _levels(item, table.iloc[:, at])
        for item, at in zip(items, positions, strict=True)
    ]


def _numbers(item: NumericItem, column: "pd.Series[Any]") -> Variable:
    values = read_numbers(column)
    as_recorded = bands = item.locate_numbers(values)
    if other := other_unit(item, values):
        values = np.where(other.rows, other.converted, values)
        bands = item.locate_numbers(values)
    return Variable(item, as_recorded, bands, np.where(bands < item.n_bands, values, np.nan), other)


def _levels(item: LevelItem, column: "pd.Series[Any]") -> Variable:
    codes, cells = distinct_cells(column)
    bands, names = item.locate_levels(cells), _level_names(item)
    positions: dict[str, int] = {}
    levels: list[str] = []
    recoded = np.full(len(cells) + 1, -1)
    for code in np.flatnonzero(bands[:-1] != item.n_bands):
        level = names.get(level_key(cells[code])) or cell_text(cells[code])[:60]
        recoded[code] = positions.setdefault(level_key(level), len(positions))
        if len(positions) > len(levels):
            levels.append(level)
    return Variable(item, bands[codes], bands[codes], codes=recoded[codes], levels=levels)


def _level_names(item: LevelItem) -> dict[str, str]:
    """Return the card's name for each spelling that it accepts, so that Yes and 1 stay one level."""
    apart = item.model_copy(
        update={"groups": tuple((level,) for level in item.levels), "points": (0,) * len(item.levels)}
    )
    levels = item.levels
    return {spelling: levels[at] for spelling, at in apart.spellings.items() if at < len(levels)}


def level_counts(summary: ItemSummary) -> Counter[str]:
    """Return a summary's patients per level, keyed as levels are compared."""
    return Counter({level_key(level): count for level, count in summary.levels.items()})
