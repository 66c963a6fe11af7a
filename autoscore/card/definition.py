"""What a card holds, and what follows from that before any patient is scored."""

import hashlib
from collections import Counter
from functools import cached_property, reduce
from operator import or_
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, model_validator

from autoscore.card import storage
from autoscore.card.bands import MOST_POINTS, Scores, plain_number
from autoscore.card.cells import Floats
from autoscore.card.conditions import MOST_CONDITIONS, Condition, Criterion, variables_of
from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.inputs import Input
from autoscore.card.items import AnyInput, AnyItem, ColumnItem, Item, scored_names
from autoscore.card.origin import Development, Origin
from autoscore.card.risk import ActionBand, Outcome, RiskRow, Threshold, check_actions, check_risk_table
from autoscore.card.schema import NOT_EMPTY, Frozen, Name, Text

_CODES = {"__all__": {"measurement", "loinc"}}
_NOT_IN_VERSION: dict[str, Any] = {"origin": True, "development": True, "items": _CODES, "inputs": _CODES}


class Definition(Frozen):
    """The fields of a `Scorecard`, which documents them."""

    # Format 1 is a subset of format 2.
    format_version: Annotated[Literal[1, 2], AfterValidator(lambda _: storage.FORMAT_VERSION)] = 2
    name: Text = ""
    population: Text = Field(default="", description="Who the card is for.")
    applies_to: Condition | None = Field(default=None, description="Where this is false, there is no total.")
    outcome: Outcome = Outcome()
    inputs: tuple[AnyInput, ...] = Field(
        default=(), max_length=200, description="The columns that are read, but are not items."
    )
    danger_signs: tuple[Condition, ...] = Field(
        default=(), max_length=MOST_CONDITIONS, description="Each raises an alert, whatever the total."
    )
    danger_action: Name = "Urgent review"
    items: Annotated[tuple[AnyItem, ...], NOT_EMPTY] = Field(max_length=100)
    actions: tuple[ActionBand, ...] = Field(default=(), max_length=20)
    threshold: Threshold | None = None
    risk_table: tuple[RiskRow, ...] = ()
    origin: Origin = Origin()
    development: Development | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeated := [name for name, count in Counter(self.item_names).items() if count > 1]:
            raise ValueError(f"{listing(repeated)} is on the card twice")
        inputs = self.all_inputs
        bound = (item if isinstance(item, ColumnItem) else item.reading(inputs) for item in self.items)
        self.__dict__["items"] = tuple(bound)
        _ = self.signs, self.scope  # Compiling a condition checks it against its inputs.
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

    @cached_property
    def all_inputs(self) -> dict[str, Input]:
        """Every column that the card reads, by name and in order of use. One that no item reads is optional."""
        known: dict[str, Input] = {
            item.variable: item.input for item in self.items if isinstance(item, ColumnItem)
        }
        for each in self.inputs:
            if each.variable in known:
                raise ValueError(f"{each.variable!r} is declared twice: an item that is a column declares it")
            known[each.variable] = each
        scored = scored_names(self.items)
        others = variables_of([*self.danger_signs, *filter(None, [self.applies_to])])
        read = dict.fromkeys([*scored, *others])
        if unknown := [name for name in read if name not in known]:
            raise ValueError(f"the card reads {listing(unknown)}, so declare it under `inputs`")
        if unused := [name for name in known if name not in read]:
            raise ValueError(f"nothing on the card reads {listing(unused)}, so take it out of `inputs`")
        return {name: known[name] if name in scored else known[name].replace(optional=True) for name in read}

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
        return tuple(sign.criterion(self.all_inputs) for sign in self.danger_signs)

    @cached_property
    def scope(self) -> Criterion | None:
        """The words and the test of `applies_to`."""
        return self.applies_to.criterion(self.all_inputs) if self.applies_to else None

    @property
    def out_of_scope(self) -> str:
        """Why a patient whom the card does not apply to gets no total."""
        return f"the card applies only to: {self.scope.words}" if self.scope else ""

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
        totals = np.arange(self.min_total, self.max_total + self.step, self.step)
        return list(map(plain_number, totals.tolist()))

    @cached_property
    def reachable_totals(self) -> list[float]:
        """Those of `possible_totals` that the items' points can add up to."""
        reached = 1  # A bit for each total.
        for item in self.items:
            steps = (int((points - item.min_points) / self.step) for points in item.possible_points)
            reached = reduce(or_, (reached << step for step in steps))
        return [total for step, total in enumerate(self.possible_totals) if reached >> step & 1]

    @property
    def is_plain(self) -> bool:
        """Whether the card is only columns with whole points from 0, as format 1 was."""
        columns = all(isinstance(item, ColumnItem) for item in self.items)
        return (
            columns and self.step == 1 and self.min_total == 0 and not (self.danger_signs or self.applies_to)
        )

    @cached_property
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
        """Return the item that has one of `item_names`."""
        if variable not in self.item_names:
            raise InputError(f"The card has no item {variable!r}. {suggestion(variable, self.item_names)}")
        return self.items[self.item_names.index(variable)]

    def risk_of(self, totals: ArrayLike) -> Floats:
        """Return a row of risks per total, in the order of `outcome.risk_columns`. NaN gives NaN."""
        if not self.risk_table:
            raise InputError(
                "This card has no risk table. `autoscore recalibrate` fits one to your patients."
            )
        risks = np.array([*(row.risks for row in self.risk_table), [np.nan] * len(self.outcome.risk_columns)])
        starts = [row.total for row in self.risk_table]
        by_total = risks[[*(np.searchsorted(starts, self.possible_totals, side="right") - 1), -1]]
        return np.asarray(by_total.take(self._positions(totals), axis=0))

    def _positions(self, totals: ArrayLike) -> Scores:
        """Return the position of each total among `possible_totals`; -1 if there is none."""
        steps = np.minimum(np.atleast_1d(np.asarray(totals, np.float64)), self.max_total)
        steps -= self.min_total
        steps /= self.step
        return np.where(steps >= 0, steps, -1).astype(np.intp)

    def action_of(self, total: float) -> ActionBand | None:
        """Return the action band that holds a total, if any does."""
        return next((band for band in self.actions if band.holds(total)), None)
