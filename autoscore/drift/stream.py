"""A stream of visits as one card or model sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats
from autoscore.card.items import Item
from autoscore.card.names import find_columns
from autoscore.card.origin import Development, ItemSummary
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Mask
from autoscore.drift.shifts import Windows
from autoscore.drift.variables import Variable, read_variables
from autoscore.evaluate.periods import Calendar
from autoscore.evaluate.prediction import Prediction, card_prediction
from autoscore.evaluate.ranks import Codes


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
    def variables(self) -> list[Variable]:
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
