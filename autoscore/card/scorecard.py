"""The scorecard."""

import hashlib
import warnings
from os import PathLike
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Discriminator, Field, Tag, model_validator

from autoscore.card import display, storage
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError, RefusedValueWarning, listing, suggestion
from autoscore.card.items import MOST_POINTS, Item, LevelItem, NumericItem
from autoscore.card.origin import Development, Origin
from autoscore.card.risk import ActionBand, Outcome, RiskRow, Threshold, check_actions, check_risk_table
from autoscore.card.schema import Frozen, Text
from autoscore.card.tally import Mask, Patients, Tally

MOST_ITEMS = 100


def _kind(item: Any) -> str:
    """Tell the kinds of item apart, so that a card written by hand need not name them."""
    return (
        "levels"
        if isinstance(item, LevelItem) or (isinstance(item, dict) and "groups" in item)
        else "numeric"
    )


AnyItem = Annotated[
    Annotated[NumericItem, Tag("numeric")] | Annotated[LevelItem, Tag("levels")], Discriminator(_kind)
]


class Scorecard(Frozen):
    """A point score: items to add up, and the risk and action that go with each total. It is immutable.

    >>> card = Scorecard(items=[
    ...     {"variable": "pulse", "cuts": [91, 131], "points": [0, 1, 3], "missing": 0, "accepted": [0, 350]},
    ...     {"variable": "oxygen", "groups": [["no"], ["yes"]], "points": [0, 2], "missing": 0},
    ... ])
    >>> card.total({"pulse": 131, "oxygen": True}).tolist()
    [5]
    >>> card.explain({"pulse": -999, "oxygen": "no"})["refused"].item()
    'pulse is -999, outside the accepted range (0 to 350)'
    """

    format_version: Literal[1] = 1
    name: Text = ""
    population: Text = Field(default="", description="Who the card is for.")
    outcome: Outcome = Outcome()
    items: tuple[AnyItem, ...] = Field(min_length=1, max_length=MOST_ITEMS)
    actions: tuple[ActionBand, ...] = Field(default=(), max_length=20)
    threshold: Threshold | None = None
    risk_table: tuple[RiskRow, ...] = ()
    origin: Origin = Origin()
    development: Development | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeated := sorted({name for name in self.variables if self.variables.count(name) > 1}):
            raise ValueError(f"{listing(repeated)} is on the card twice")
        if self.max_total > MOST_POINTS:
            raise ValueError(f"the highest total is {self.max_total:,}; the limit is {MOST_POINTS:,}")
        check_risk_table(self.risk_table, self.outcome)
        check_actions(self.actions, self.max_total)
        if self.development:
            shape = [(each.variable, len(each.patients), len(each.events)) for each in self.development.items]
            if shape != [(item.variable, item.n_bands + 1, item.n_bands + 1) for item in self.items]:
                raise ValueError(
                    "`development` describes other bands than the card has: edit with `autoscore tune`, "
                    "which also refits the risk table"
                )
        return self

    @property
    def variables(self) -> list[str]:
        """The names of the columns that the card reads."""
        return [item.variable for item in self.items]

    @property
    def max_total(self) -> int:
        return sum(item.max_points for item in self.items)

    @property
    def title(self) -> str:
        named = self.outcome.label or self.outcome.variable
        return self.name or (f"Risk score: {self.outcome.title}" if named else "Risk score")

    @property
    def version(self) -> str:
        """A short code that changes with anything printed on the card or applied by it."""
        content = self.model_dump_json(exclude={"origin", "development"}, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:8]

    def item(self, variable: str) -> Item:
        """Return the item that reads a column."""
        if variable not in self.variables:
            raise InputError(f"The card has no item {variable!r}. {suggestion(variable, self.variables)}")
        return self.items[self.variables.index(variable)]

    def points(self, patients: Patients) -> pd.DataFrame:
        """Return each item's points. A refused value gets none, with a warning that names it."""
        tally = self._warned_tally(patients)
        points = {
            variable: _whole_numbers(tally.item_points(position), tally.item_unscored(position))
            for position, variable in enumerate(self.variables)
        }
        return pd.DataFrame(points, index=tally.index)

    def total(self, patients: Patients) -> "pd.Series[int]":
        """Return each patient's total. A row with a refused value gets none, with a warning that names it."""
        tally = self._warned_tally(patients)
        return pd.Series(_whole_numbers(tally.sums, tally.unscored), index=tally.index, name="total")

    def risk(self, patients: Patients) -> "pd.Series[float] | pd.DataFrame":
        """Return each patient's risk: a Series, or a column per grade or horizon."""
        tally = self._warned_tally(patients)
        risks = self.risk_of(np.where(tally.unscored, np.nan, tally.sums))
        table = pd.DataFrame(risks, index=tally.index, columns=self.outcome.risk_columns)
        return table["risk"] if self.outcome.kind == "binary" else table

    def explain(self, patients: Patients) -> pd.DataFrame:
        """Return `total`, risk and `action`, the items `not_recorded`, and why a row was `refused`.

        `lowest_total` and `highest_total` bound the total once the gaps are filled.
        """
        tally = self.tally(patients)
        sums, unscored = tally.sums, tally.unscored
        columns: dict[str, Any] = {"total": _whole_numbers(sums, unscored)}
        if self.risk_table:
            risks = self.risk_of(np.where(unscored, np.nan, sums))
            columns.update(zip(self.outcome.risk_columns, risks.T, strict=True))
        if self.actions:
            names = [band.name if (band := self.action_of(at)) else "" for at in range(self.max_total + 1)]
            columns["action"] = np.where(unscored, "", np.array(names, object)[sums])
        refused = np.any([tally.item_refused(position) for position in range(len(self.items))], axis=0)
        lowest, highest = tally.possible_totals()
        columns |= {
            "not_recorded": tally.missing_names(),
            "lowest_total": _whole_numbers(lowest, refused),
            "highest_total": _whole_numbers(highest, refused),
            "refused": tally.reasons(),
        }
        return pd.DataFrame(columns, index=tally.index)

    def tally(self, patients: Patients) -> Tally:
        """Look patients up on every item, for code that evaluates the card."""
        return Tally(self.items, patients)

    def risk_of(self, totals: ArrayLike) -> Floats:
        """Return a row of risks per total, in the order of `outcome.risk_columns`. NaN gives NaN."""
        if not self.risk_table:
            raise InputError(
                "This card has no risk table. `autoscore recalibrate` fits one to your patients."
            )
        totals = np.atleast_1d(np.asarray(totals, np.float64))
        risks = np.array([*(row.risks for row in self.risk_table), [np.nan] * len(self.outcome.risk_columns)])
        starts = [row.total for row in self.risk_table]
        by_total = risks[[*(np.searchsorted(starts, range(self.max_total + 1), side="right") - 1), -1]]
        known = np.where(totals >= 0, np.minimum(totals, self.max_total), -1)
        found: Floats = by_total.take(known.astype(np.intp), axis=0)
        return found

    def action_of(self, total: float) -> ActionBand | None:
        """Return the action band that holds a total, if any does."""
        return next((band for band in self.actions if band.holds(total)), None)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the card as JSON, whole or not at all. Only another card is ever replaced."""
        storage.save(self, path)

    def to_json(self) -> str:
        """Return the text that `save` writes."""
        return storage.to_json(self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a card that was saved, or written by hand."""
        return storage.load(cls, path)

    def _warned_tally(self, patients: Patients) -> Tally:
        tally = self.tally(patients)
        if refusal := tally.first_refusal():
            count = sum(tally.refused_counts.values())
            message = (
                f"{refusal}. {count:,} value(s) refused: such rows get no total. `card.explain` lists them."
            )
            warnings.warn(message, RefusedValueWarning, stacklevel=3)
        return tally

    def __str__(self) -> str:
        return display.as_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return display.as_html(self)


def _whole_numbers(values: NDArray[np.int16], absent: Mask) -> Any:
    return pd.arrays.IntegerArray(values.astype(np.int64), absent.copy())
