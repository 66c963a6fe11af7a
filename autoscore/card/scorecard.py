"""The scorecard."""

import hashlib
import warnings
from collections import Counter
from functools import cached_property
from os import PathLike
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, field_validator, model_validator

from autoscore.card import display, storage
from autoscore.card.bands import MOST_POINTS, Scores, plain_number
from autoscore.card.cells import Floats, Mask
from autoscore.card.conditions import MOST_CONDITIONS, Condition, Criterion
from autoscore.card.errors import InputError, RefusedValueWarning, listing, suggestion
from autoscore.card.inputs import Input
from autoscore.card.items import AnyInput, AnyItem, ColumnItem, Item, resolve_inputs, scored_names
from autoscore.card.origin import Development, Origin
from autoscore.card.risk import ActionBand, Outcome, RiskRow, Threshold, check_actions, check_risk_table
from autoscore.card.schema import NOT_EMPTY, Frozen, Name, Text
from autoscore.card.tables import Patients
from autoscore.card.tally import Tally, Texts, nullable, out_of_scope

MOST_ITEMS = 100
MOST_INPUTS = 200

_CODES = {"__all__": {"measurement", "loinc"}}
_NOT_IN_VERSION: dict[str, Any] = {"origin": True, "development": True, "items": _CODES, "inputs": _CODES}


class Scorecard(Frozen):
    """A point score: items to add up, and the risk and action that go with each total. It is immutable.

    Parameters
    ----------
    name, population : str
        The title, and who the card is for.
    outcome : Outcome or dict
        What the card predicts.
    inputs : sequence of dict
        The columns that expressions read, other than those that are items themselves.
    items : sequence of dict
        Each is a column of numbers or levels, a `ratio`, a `count` of conditions, or the `highest` of them.
    danger_signs : sequence of dict
        Conditions that raise an alert whatever the total. They change no total or risk.
    danger_action : str
        The action for a patient who has a danger sign.
    applies_to : dict, optional
        A condition. A patient for whom it is false gets no total.
    actions, threshold, risk_table
        What to do at each total, the lowest total that alerts, and the risk at each total.
    origin, development
        How the card was made, and summaries of the patients that it was made on.

    Examples
    --------
    >>> card = Scorecard(items=[
    ...     {"variable": "pulse", "cuts": [91, 131], "points": [0, 1, 3], "missing": 0, "accepted": [0, 350]},
    ...     {"variable": "oxygen", "groups": [["no"], ["yes"]], "points": [0, 2], "missing": 0},
    ... ], danger_signs=[{"variable": "pulse", "at_most": 40}])
    >>> card.total({"pulse": 131, "oxygen": True}).tolist()
    [5]
    >>> card.explain({"pulse": 30, "oxygen": "no"})[["total", "alert", "danger_signs"]]
       total  alert      danger_signs
    0      0   True  pulse 40 or less
    >>> card.explain({"pulse": -999, "oxygen": "no"})["refused"].item()
    'pulse is -999, outside the accepted range (0 to 350)'
    """

    format_version: Literal[1, 2] = 2
    name: Text = ""
    population: Text = Field(default="", description="Who the card is for.")
    applies_to: Condition | None = Field(default=None, description="Where this is false, there is no total.")
    outcome: Outcome = Outcome()
    inputs: tuple[AnyInput, ...] = Field(
        default=(), max_length=MOST_INPUTS, description="The columns that are read, but are not items."
    )
    danger_signs: tuple[Condition, ...] = Field(
        default=(), max_length=MOST_CONDITIONS, description="Each raises an alert, whatever the total."
    )
    danger_action: Name = "Urgent review"
    items: Annotated[tuple[AnyItem, ...], NOT_EMPTY] = Field(max_length=MOST_ITEMS)
    actions: tuple[ActionBand, ...] = Field(default=(), max_length=20)
    threshold: Threshold | None = None
    risk_table: tuple[RiskRow, ...] = ()
    origin: Origin = Origin()
    development: Development | None = None

    @field_validator("format_version")
    @classmethod
    def _upgrade(cls, _: int) -> int:
        """Format 1 is a subset of format 2."""
        return storage.FORMAT_VERSION

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeated := [name for name, count in Counter(self.item_names).items() if count > 1]:
            raise ValueError(f"{listing(repeated)} is on the card twice")
        inputs = self.all_inputs
        self.__dict__["items"] = tuple(
            item if isinstance(item, ColumnItem) else item.reading(inputs) for item in self.items
        )
        for condition in self._alerts_and_scope:
            condition.test(inputs)
        if self.max_total > MOST_POINTS:
            raise ValueError(f"the highest total is {self.max_total:,}; the limit is {MOST_POINTS:,}")
        if self.min_total < -MOST_POINTS:
            raise ValueError(f"the lowest total is {self.min_total:,}; the limit is {-MOST_POINTS:,}")
        check_risk_table(self.risk_table, self.outcome, self.min_total)
        check_actions(self.actions, self.max_total, self.step)
        if self.development:
            shape = [(each.variable, len(each.patients), len(each.events)) for each in self.development.items]
            if shape != [(item.variable, item.n_bands + 1, item.n_bands + 1) for item in self.items]:
                raise ValueError(
                    "`development` describes other bands than the card has: edit with `autoscore tune`, "
                    "which also refits the risk table"
                )
        return self

    @property
    def _alerts_and_scope(self) -> tuple[Condition, ...]:
        return (*self.danger_signs, self.applies_to) if self.applies_to else self.danger_signs

    @cached_property
    def all_inputs(self) -> dict[str, Input]:
        """Every column that the card reads, by name. One that no item reads is optional."""
        return resolve_inputs(self.items, self.inputs, self._alerts_and_scope)

    @property
    def variables(self) -> list[str]:
        """The names of the columns that a table must have."""
        optional = {each.variable for each in self.inputs if each.optional}
        return [name for name in scored_names(self.items) if name not in optional]

    @property
    def item_names(self) -> list[str]:
        """The name of each item: its column's, unless it has an expression."""
        return [item.variable for item in self.items]

    @cached_property
    def signs(self) -> tuple[Criterion, ...]:
        """The danger signs, each with its words and its test."""
        return tuple(Criterion.of(sign, self.all_inputs) for sign in self.danger_signs)

    @cached_property
    def scope(self) -> Criterion | None:
        """The words and the test of `applies_to`."""
        return Criterion.of(self.applies_to, self.all_inputs) if self.applies_to else None

    @property
    def out_of_scope(self) -> str:
        """Why a patient whom the card does not apply to gets no total."""
        return out_of_scope(self.scope) if self.scope else ""

    @cached_property
    def min_total(self) -> float:
        """The lowest total: 0, unless some points are negative."""
        return plain_number(sum(item.min_points for item in self.items))

    @cached_property
    def max_total(self) -> float:
        """The highest total."""
        return plain_number(sum(item.max_points for item in self.items))

    @cached_property
    def step(self) -> float:
        """The gap between one total and the next: 1, or 0.5 if some points are halves."""
        return 0.5 if any(item.has_halves for item in self.items) else 1

    @cached_property
    def possible_totals(self) -> list[float]:
        """Every step from the lowest total to the highest."""
        step = self.step
        return [
            plain_number(total) for total in np.arange(self.min_total, self.max_total + step, step).tolist()
        ]

    @property
    def is_plain(self) -> bool:
        """Whether the card is only columns with whole points from 0, as format 1 was."""
        columns = all(isinstance(item, ColumnItem) for item in self.items)
        return columns and self.step == 1 and self.min_total == 0 and not self._alerts_and_scope

    @property
    def title(self) -> str:
        """The name, or else one made from the outcome."""
        named = self.outcome.label or self.outcome.variable
        return self.name or (f"Risk score: {self.outcome.title}" if named else "Risk score")

    @property
    def version(self) -> str:
        """A short code that changes with anything printed on the card or applied by it."""
        content = self.model_dump_json(exclude=_NOT_IN_VERSION, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:8]

    def item(self, variable: str) -> Item:
        """Return one item.

        Parameters
        ----------
        variable : str
            One of `item_names`.
        """
        if variable not in self.item_names:
            raise InputError(f"The card has no item {variable!r}. {suggestion(variable, self.item_names)}")
        return self.items[self.item_names.index(variable)]

    def points(self, patients: Patients) -> pd.DataFrame:
        """Return each item's points. A refused value gets none, with a warning that names it.

        Parameters
        ----------
        patients : DataFrame or dict
            A table, or one patient's values. Columns are matched by name.
        """
        tally = self._warned_tally(patients)
        points = {
            name: nullable(tally.item_points(position), tally.item_unscored(position) | tally.outside)
            for position, name in enumerate(self.item_names)
        }
        return pd.DataFrame(points, index=tally.index)

    def total(self, patients: Patients) -> "pd.Series[Any]":
        """Return each patient's total. A row with a refused value gets none, with a warning that names it.

        Parameters
        ----------
        patients : DataFrame or dict
            A table, or one patient's values. Columns are matched by name.
        """
        tally = self._warned_tally(patients)
        return pd.Series(nullable(tally.sums, tally.unscored), index=tally.index, name="total")

    def risk(self, patients: Patients) -> "pd.Series[float] | pd.DataFrame":
        """Return each patient's risk: a Series, or a column per grade or horizon.

        Parameters
        ----------
        patients : DataFrame or dict
            A table, or one patient's values. Columns are matched by name.
        """
        tally = self._warned_tally(patients)
        risks = self.risk_of(np.where(tally.unscored, np.nan, tally.sums))
        table = pd.DataFrame(risks, index=tally.index, columns=self.outcome.risk_columns)
        return table["risk"] if self.outcome.kind == "binary" else table

    def explain(self, patients: Patients) -> pd.DataFrame:
        """Return each patient's result, and what stands behind it.

        Parameters
        ----------
        patients : DataFrame or dict
            A table, or one patient's values. Columns are matched by name.

        Returns
        -------
        DataFrame
            `total`, the risks and `action`; `alert`, the `danger_signs` present, and the inputs lacking for
            `unchecked_signs`; the items `not_recorded`, and the `lowest_total` and `highest_total` once they
            are filled; and why a row was `refused`.
        """
        tally = self.tally(patients)
        sums, unscored, refused = tally.sums, tally.unscored, tally.refused
        columns: dict[str, Any] = {"total": nullable(sums, unscored)}
        if self.risk_table:
            risks = self.risk_of(np.where(unscored, np.nan, sums))
            columns.update(zip(self.outcome.risk_columns, risks.T, strict=True))
        if self.actions or self.danger_signs:
            columns["action"] = self._action_names(np.where(unscored, np.nan, sums), tally.danger)
        lowest, highest = tally.possible_totals()
        columns |= {
            "alert": self.alerts(tally),
            "danger_signs": tally.sign_words(),
            "unchecked_signs": tally.unchecked_names(),
            "not_recorded": tally.missing_names(),
            "lowest_total": nullable(lowest, refused),
            "highest_total": nullable(highest, refused),
            "refused": tally.reasons(),
        }
        return pd.DataFrame(columns, index=tally.index)

    def tally(self, patients: Patients) -> Tally:
        """Look patients up on every item, for code that evaluates the card.

        Parameters
        ----------
        patients : DataFrame or dict
            A table, or one patient's values. Columns are matched by name.
        """
        return Tally(self.items, self.all_inputs, patients, self.signs, self.scope)

    def alerts(self, tally: Tally) -> pd.arrays.BooleanArray:
        """Return who has a danger sign or reaches the threshold; blank where that cannot be told.

        Parameters
        ----------
        tally : Tally
            What `tally` returned.
        """
        danger, unscored = tally.danger, tally.unscored
        alert = danger | (~unscored & (tally.sums >= self.threshold.total)) if self.threshold else danger
        never_alerts = not (self.threshold or self.danger_signs)
        return pd.arrays.BooleanArray(alert, (unscored & ~danger) | never_alerts)

    def risk_of(self, totals: ArrayLike) -> Floats:
        """Return a row of risks per total, in the order of `outcome.risk_columns`.

        Parameters
        ----------
        totals : array-like
            NaN gives NaN.
        """
        if not self.risk_table:
            raise InputError(
                "This card has no risk table. `autoscore recalibrate` fits one to your patients."
            )
        risks = np.array([*(row.risks for row in self.risk_table), [np.nan] * len(self.outcome.risk_columns)])
        starts = [row.total for row in self.risk_table]
        by_total = risks[[*(np.searchsorted(starts, self.possible_totals, side="right") - 1), -1]]
        found: Floats = by_total.take(self._positions(totals), axis=0)
        return found

    def _positions(self, totals: ArrayLike) -> Scores:
        """Return the position of each total among `possible_totals`; -1 if there is none."""
        steps = np.minimum(np.atleast_1d(np.asarray(totals, np.float64)), self.max_total)
        steps -= self.min_total
        steps /= self.step
        return np.where(steps >= 0, steps, -1).astype(np.intp)

    def action_of(self, total: float) -> ActionBand | None:
        """Return the action band that holds a total, if any does.

        Parameters
        ----------
        total : float
        """
        return next((band for band in self.actions if band.holds(total)), None)

    def _action_names(self, totals: Floats, danger: Mask) -> Texts:
        """Name each patient's action. With a danger sign it is never a routine one."""
        names = []
        for band in [*map(self.action_of, self.possible_totals), None]:
            usual = band.name if band else ""
            urgent = band and self.threshold and band.lowest >= self.threshold.total
            names.append((usual, usual if urgent else self.danger_action))
        return np.array(names, object)[self._positions(totals), danger.view(np.uint8)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the card as JSON, whole or not at all.

        Parameters
        ----------
        path : str or path
            A file that is there already is replaced only if it is another card.
        """
        storage.save(self, path)

    def to_json(self) -> str:
        """Return the text that `save` writes."""
        return storage.to_json(self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a card that was saved, or written by hand.

        Parameters
        ----------
        path : str or path
            A JSON file, of this format or an earlier one.
        """
        return storage.load(cls, path)

    def _warned_tally(self, patients: Patients) -> Tally:
        tally = self.tally(patients)
        if refusal := tally.first_refusal():
            count = sum(tally.refused_counts.values()) + int(tally.outside.sum())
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
