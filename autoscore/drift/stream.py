"""A stream of visits as one card or model sees it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.bands import Bands
from autoscore.card.cells import Floats, Mask, level_key, read_numbers
from autoscore.card.inputs import Input, LevelFields, NumberFields, NumberInput
from autoscore.card.items import ColumnItem, Item, LevelItem, NumericItem
from autoscore.card.origin import PERCENTILES, Development, ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.mapping import OtherUnit, level_codes, other_unit
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.drift.alerts import Calendar, Shift, Signal, Windows
from autoscore.evaluate.prediction import Prediction, card_prediction
from autoscore.evaluate.ranks import Codes


@dataclass(frozen=True, eq=False)
class ItemValues:
    """Each visit's band on an item, and the values of its `column` unless it has an expression.

    In `bands` and `values`, numbers that came in another unit are converted back, and a limit such as <0.01
    counts as the number that it names. `values` are NaN, and `codes` -1, where nothing usable was recorded.
    `codes` index `levels`, of which only the `nameable` have enough patients to be printed.
    """

    item: Item
    as_recorded: Bands
    bands: Bands
    column: Input | None = None
    values: Floats | None = None
    other_unit: OtherUnit | None = None
    codes: Codes | None = None
    levels: list[str] = field(default_factory=list)
    nameable: Mask = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def name(self) -> str:
        return self.item.variable

    @cached_property
    def recorded(self) -> Mask:
        return self.bands < self.item.n_bands

    @cached_property
    def refused(self) -> Mask:
        return self.as_recorded > self.item.n_bands

    def has_level(self, level: str) -> Mask:
        same = [level_key(each) == level_key(level) for each in self.levels]
        return np.array([*same, False])[self.codes]

    def signal(self, name: str, shift: Shift, wording: str, level: str = "", **words: str) -> Signal:
        """`wording` is a format string, which takes the `Departure`, this `title`, the `level` and `words`."""
        sentence = partial(wording.format, title=self.item.title, level=level, **words)
        return Signal(self.name, name, shift, sentence, level)

    def summary(self, rows: Mask) -> ItemSummary:
        """Describe some rows as a card describes its development data, but without events."""
        counts = np.bincount(np.minimum(self.bands[rows], self.item.n_bands), minlength=self.item.n_bands + 1)
        fields: dict[str, Any] = {}
        if self.codes is not None:
            seen = np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)[1:]
            shown = np.flatnonzero(self.nameable & can_show(seen))
            fields["levels"] = {self.levels[code]: int(seen[code]) for code in shown}
        elif self.values is not None and can_show(len(values := self.values[rows & self.recorded])):
            values = values.clip(-1e100, 1e100)
            percentiles = np.percentile(values, PERCENTILES).tolist()
            fields |= {"mean": values.mean(), "sd": values.std(ddof=1), "percentiles": percentiles}
        return ItemSummary(variable=self.name, patients=counts.tolist(), events=[0] * len(counts), **fields)


def read_variables(card: Scorecard, table: pd.DataFrame, patients: Codes | None) -> list[ItemValues]:
    """Return the card's items in order, and then the other inputs that a mapped table has."""
    own_items = {item.variable: item for item in card.items if isinstance(item, ColumnItem)}
    inputs = {
        name: _read(card, own_items.get(name) or _one_band(wanted), table[name], patients)
        for name, wanted in card.all_inputs.items()
        if name in table
    }
    items = [inputs.get(name) for name in card.item_names]
    if len(own_items) < len(card.items):
        recorded, mended = card.tally(table), card.tally(in_proper_units(table, inputs.values()))
        for at, item in enumerate(card.items):
            if item.variable not in own_items:
                items[at] = ItemValues(item, recorded.bands[at], mended.bands[at])
    return [*filter(None, items), *(each for name, each in inputs.items() if name not in own_items)]


def _one_band(wanted: Input) -> ColumnItem:
    """Return an item without points, so that an input with no item of its own is watched like the others."""
    if isinstance(wanted, NumberInput):
        return NumericItem(**wanted.model_dump(include={*NumberFields.model_fields}), cuts=(), points=(0,))
    fields = wanted.model_dump(include={*LevelFields.model_fields})
    return LevelItem(**fields, groups=(wanted.levels,), points=(0,), other=0 if wanted.other else None)


def _read(card: Scorecard, item: ColumnItem, cells: "pd.Series[Any]", patients: Codes | None) -> ItemValues:
    column = card.all_inputs[item.variable]
    if isinstance(item, LevelItem):
        codes, levels = level_codes(item.input, cells)
        bands = item.locate_levels(levels)[codes]
        nameable = can_show(patients_by_group(codes, len(levels), patients))
        return ItemValues(item, bands, bands, column, codes=codes, levels=levels, nameable=nameable)
    values = item.input.read(cells)
    as_recorded = bands = item.locate(cells)
    if other := other_unit(card, item.input, read_numbers(cells)):
        values = np.where(other.rows, other.converted, values)
        bands = np.where(other.rows, item.locate_numbers(values), bands)
    values = np.where(bands < item.n_bands, values, np.nan)
    return ItemValues(item, as_recorded, bands, column, values, other)


def in_proper_units(table: pd.DataFrame, variables: Iterable[ItemValues]) -> pd.DataFrame:
    """Return the table as it would be had every value come in the card's unit."""
    return table.assign(**{each.name: each.values for each in variables if each.other_unit})


def stored_summaries(card: Scorecard) -> dict[str, ItemSummary]:
    return {each.variable: each for each in card.development.items} if card.development else {}


class Watched(NamedTuple):
    """What `monitor` watches: a card, or a model with a card of no points that says how to read its columns.

    `attribute` gives a column for each item: a card's points, or a model's SHAP values.
    """

    title: str
    card: Scorecard
    predict: Callable[[pd.DataFrame], Prediction]
    attribute: Callable[[pd.DataFrame], Floats]

    def __repr__(self) -> str:
        return f"{self.title}, from {', '.join(self.card.item_names)}"


def watch_card(card: Scorecard) -> Watched:
    def points(table: pd.DataFrame) -> Floats:
        tally = card.tally(table)
        return np.column_stack([tally.item_points(at) for at in range(len(card.items))]).astype(np.float64)

    return Watched(card.title, card, lambda table: card_prediction(card, table), points)


@dataclass(frozen=True, eq=False)
class Stream:
    """Dated visits, and their reference: the development data, or else the first `baseline` periods."""

    watched: Watched
    table: pd.DataFrame
    calendar: Calendar
    patients: Codes | None
    baseline: int
    # The period of each visit that the card does not apply to. These visits are not in `table`.
    outside: Codes

    @cached_property
    def variables(self) -> list[ItemValues]:
        return read_variables(self.watched.card, self.table, self.patients)

    @property
    def items(self) -> list[ItemValues]:
        """The variables that score, in the order of the attributions."""
        return self.variables[: len(self.watched.card.items)]

    @property
    def development(self) -> Development | None:
        """The development summary, if that is the reference."""
        return None if self.baseline else self.watched.card.development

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
    def references(self) -> dict[ItemValues, ItemSummary]:
        """Each variable's reference. A card does not summarise the inputs of its signs and expressions."""
        stored = stored_summaries(self.watched.card) if self.development else {}
        of_items = {item: stored.get(item.name) for item in self.items}
        return {each: of_items.get(each) or each.summary(self.early) for each in self.variables}

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.calendar, self.patients, None if self.development else self.early)

    @property
    def score_name(self) -> str:
        return "total" if self.prediction.kind == "scorecard" else "score"

    @cached_property
    def prediction(self) -> Prediction:
        """What the card said of the visits as they were recorded."""
        return self.watched.predict(self.table)

    @cached_property
    def attributions(self) -> Floats:
        """An item's exact attribution is its points minus their mean in the reference. SHAP values are centred."""
        means = []
        for each in self.items:
            visits = self.references[each].patients
            means.append(
                np.dot([*each.item.band_points, each.item.missing or 0], visits) / max(sum(visits), 1)
            )
        return self.watched.attribute(self.table) - np.array(means, np.float64)

    @cached_property
    def mended(self) -> "Stream":
        """The same visits, had every value come in its proper unit."""
        if not any(variable.other_unit for variable in self.variables):
            return self
        return replace(self, table=in_proper_units(self.table, self.variables))
