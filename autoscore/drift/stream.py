"""A stream of visits as one card or model sees it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats, cell_text, distinct_cells, level_key, read_numbers
from autoscore.card.items import Bands, Item, LevelItem, NumericItem
from autoscore.card.names import find_columns
from autoscore.card.origin import PERCENTILES, Development, ItemSummary
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Mask
from autoscore.data.mapping import OtherUnit, other_unit
from autoscore.drift.alerts import Windows
from autoscore.evaluate.periods import FEWEST_DESCRIBED, Calendar
from autoscore.evaluate.prediction import Prediction, card_prediction
from autoscore.evaluate.ranks import Codes


@dataclass(frozen=True, eq=False)
class ItemValues:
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


def read_variables(items: Sequence[Item], table: pd.DataFrame) -> list[ItemValues]:
    positions = find_columns(table.columns, [item.variable for item in items])
    return [
        _numbers(item, table.iloc[:, at])
        if isinstance(item, NumericItem)
        else _levels(item, table.iloc[:, at])
        for item, at in zip(items, positions, strict=True)
    ]


def _numbers(item: NumericItem, column: "pd.Series[Any]") -> ItemValues:
    values = read_numbers(column)
    as_recorded = bands = item.locate_numbers(values)
    if other := other_unit(item, values):
        values = np.where(other.rows, other.converted, values)
        bands = item.locate_numbers(values)
    return ItemValues(item, as_recorded, bands, np.where(bands < item.n_bands, values, np.nan), other)


def _levels(item: LevelItem, column: "pd.Series[Any]") -> ItemValues:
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
    return ItemValues(item, bands[codes], bands[codes], codes=recoded[codes], levels=levels)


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


class Watched(NamedTuple):
    """A card or a model. `items` say how its columns are read, and `attribute` gives a column for each.

    `centred` attributions already have their mean taken off. `threshold` is the lowest score that alerts.
    """

    title: str
    items: Sequence[Item]
    predict: Callable[[pd.DataFrame], Prediction]
    attribute: Callable[[pd.DataFrame], Floats]
    outcome: Outcome
    centred: bool = True
    threshold: float | None = None
    development: Development | None = None

    def __repr__(self) -> str:
        return f"{self.title}, from {', '.join(item.variable for item in self.items)}"


def watch_card(card: Scorecard) -> Watched:
    """An item's exact attribution is its points minus their mean, which the stream takes off."""

    def points(table: pd.DataFrame) -> Floats:
        tally = card.tally(table)
        return np.column_stack([tally.item_points(at) for at in range(len(card.items))]).astype(np.float64)

    threshold = card.threshold.total if card.threshold else None
    return Watched(
        card.title,
        card.items,
        lambda table: card_prediction(card, table),
        points,
        card.outcome,
        centred=False,
        threshold=threshold,
        development=card.development,
    )


@dataclass(frozen=True, eq=False)
class Stream:
    """Dated visits, and their reference: the development data, or else the first `baseline` periods."""

    watched: Watched
    table: pd.DataFrame
    calendar: Calendar
    patients: Codes | None = None
    baseline: int = 0

    @cached_property
    def variables(self) -> list[ItemValues]:
        return read_variables(self.watched.items, self.table)

    @property
    def development(self) -> Development | None:
        """The development summary, if that is the reference."""
        return None if self.baseline else self.watched.development

    @cached_property
    def n_early(self) -> int:
        return self.baseline or self.calendar.early()

    @cached_property
    def early(self) -> Mask:
        """The start of the stream. It is the reference for whatever a card does not store."""
        return self.calendar.period < self.n_early

    @cached_property
    def judged(self) -> Mask:
        """The visits that are compared with the reference."""
        return self.calendar.period >= self.baseline

    @cached_property
    def summaries(self) -> Sequence[ItemSummary]:
        if self.development:
            return self.development.items
        return [variable.summary(self.early) for variable in self.variables]

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.calendar, self.patients, None if self.development else self.early)

    @cached_property
    def prediction(self) -> Prediction:
        """What the card said of the visits as they were recorded."""
        return self.watched.predict(self.table)

    @cached_property
    def attributions(self) -> Floats:
        return self._attribute(self.table)

    @cached_property
    def mended(self) -> tuple[Prediction, Floats]:
        """The prediction and attributions had every value come in its proper unit."""
        if not any(variable.other_unit for variable in self.variables):
            return self.prediction, self.attributions
        positions = find_columns(self.table.columns, [variable.name for variable in self.variables])
        columns = {
            variable.name: variable.values if variable.other_unit else self.table.iloc[:, at].array
            for variable, at in zip(self.variables, positions, strict=True)
        }
        table = pd.DataFrame(columns)
        return self.watched.predict(table), self._attribute(table)

    def _attribute(self, table: pd.DataFrame) -> Floats:
        attributions = self.watched.attribute(table)
        if self.watched.centred:
            return attributions
        means = [
            np.dot([*item.band_points, item.missing or 0], summary.patients) / max(sum(summary.patients), 1)
            for item, summary in zip(self.watched.items, self.summaries, strict=True)
        ]
        return attributions - np.array(means, np.float64)
