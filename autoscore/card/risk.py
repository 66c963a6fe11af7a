"""What a total means: the outcome, its risk, and what to do."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoscore.card.bands import AnyPoints
from autoscore.card.cells import NO, YES, number_text
from autoscore.card.schema import Frozen, Name, Text

Probability = Annotated[float, Field(ge=0, le=1)]


class Outcome(Frozen):
    """What the card predicts."""

    kind: Literal["binary", "ordinal", "survival"] = "binary"
    variable: Text = Field(default="", description="The column that holds the event or the grade.")
    label: Text = ""
    events: tuple[Name, ...] = Field(default=(), description="The values that count as the event.")
    competing: tuple[Name, ...] = Field(default=(), description="The values that are competing events.")
    grades: tuple[Name, ...] = Field(default=(), max_length=50, description="From the best to the worst.")
    follow_up: Text = Field(default="", description="The column that holds the time to event or censoring.")
    horizons: tuple[Annotated[float, Field(gt=0, le=1e15)], ...] = Field(default=(), max_length=20)
    time_unit: Text = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.kind == "ordinal") != bool(self.grades) or len(self.grades) == 1:
            raise ValueError("an ordinal outcome, and no other, lists two or more grades")
        if len(set(self.grades)) < len(self.grades):
            raise ValueError("a grade is listed twice")
        if (self.kind == "survival") != bool(self.horizons):
            raise ValueError("a survival outcome, and no other, lists horizons")
        if any(earlier >= later for earlier, later in pairwise(self.horizons)):
            raise ValueError("the horizons must rise, with no repeats")
        return self

    @property
    def title(self) -> str:
        """The label, or else an event that speaks for itself, such as Died, or else the column's name."""
        worded = all(event[0].isalpha() and event.lower() not in YES + NO for event in self.events)
        events = " or ".join(self.events) if worded else ""
        return self.label or events or self.variable.replace("_", " ") or "the outcome"

    @property
    def risk_keys(self) -> tuple[str, ...]:
        """The grade or horizon behind each risk; none for a binary outcome."""
        return self.grades or tuple(map(number_text, self.horizons))

    @property
    def risk_columns(self) -> tuple[str, ...]:
        """The names of the risks in tables: `risk`, or `risk_<grade or horizon>`."""
        return tuple(f"risk_{key}" for key in self.risk_keys) or ("risk",)

    @property
    def risk_headings(self) -> tuple[str, ...]:
        """The names of the risks as printed."""
        if self.kind == "survival":
            return tuple(f"Risk by {key} {self.time_unit}".strip() for key in self.risk_keys)
        return tuple(f"Grade {grade}" if grade.isdigit() else grade for grade in self.grades) or ("Risk",)


class RiskRow(Frozen):
    """The risk from this total up to the next row's: one number, or one per grade or horizon."""

    total: AnyPoints
    risk: Probability | tuple[Probability, ...]

    @property
    def risks(self) -> tuple[float, ...]:
        return self.risk if isinstance(self.risk, tuple) else (self.risk,)


class Threshold(Frozen):
    """The lowest total that raises an alert, and how it was chosen."""

    total: AnyPoints
    rule: Text = ""


class ActionBand(Frozen):
    """A range of totals and what to do about them, in the clinician's words."""

    lowest: AnyPoints
    highest: AnyPoints | None = Field(default=None, description="Null means no upper end.")
    name: Name
    action: Text = ""

    @property
    def text(self) -> str:
        return totals_text(self.lowest, self.highest)

    def holds(self, total: float) -> bool:
        return self.lowest <= total and (self.highest is None or total <= self.highest)


def totals_text(lowest: float, highest: float | None) -> str:
    """Print a range of totals.

    >>> totals_text(0, 0), totals_text(1, 4), totals_text(7, None), totals_text(-2, 0)
    ('0', '1-4', '7 or more', '-2 to 0')
    """
    if highest is None:
        return f"{lowest} or more"
    return str(lowest) if lowest == highest else f"{lowest}{' to ' if lowest < 0 else '-'}{highest}"


def percent(risk: float) -> str:
    """Print a risk no more finely than it is known, and never as certain.

    >>> percent(0.0002), percent(0.034), percent(0.256), percent(0.999)
    ('<0.1%', '3.4%', '26%', '>99%')
    """
    if not 0.001 <= risk <= 0.99:
        return "<0.1%" if risk < 0.001 else ">99%"
    return f"{risk:.1%}" if risk < 0.0995 else f"{risk:.0%}"


def check_risk_table(rows: Sequence[RiskRow], outcome: Outcome, min_total: float = 0) -> None:
    """Refuse a table that leaves a total without a risk, or whose risk falls as points rise."""
    if rows and rows[0].total > min_total:
        raise ValueError(f"the risk table must start at a total of {min_total}")
    for row in rows:
        if len(row.risks) != len(outcome.risk_columns):
            raise ValueError(f"the risk table needs {len(outcome.risk_columns)} risk(s) at total {row.total}")
        if outcome.kind == "ordinal" and abs(sum(row.risks) - 1) > 0.03:
            raise ValueError(f"the grades' probabilities at total {row.total} must add up to 1")
    for lower, upper in pairwise(rows):
        if lower.total >= upper.total:
            raise ValueError(f"the risk table's totals must rise, but {upper.total} follows {lower.total}")
        # Only the worst grade's probability has to rise all the way.
        rising = slice(-1, None) if outcome.kind == "ordinal" else slice(None)
        if any(a > b for a, b in zip(lower.risks[rising], upper.risks[rising], strict=True)):
            raise ValueError(f"more points must mean more risk, but risk falls at total {upper.total}")


def check_actions(bands: Sequence[ActionBand], max_total: float, step: float = 1) -> None:
    """Refuse action bands that overlap, or that leave a higher total without an action."""
    for band in bands:
        if band.highest is not None and band.highest < band.lowest:
            raise ValueError(f"action band {band.name!r} must give its lowest total first")
    for lower, upper in pairwise(bands):
        end = math.inf if lower.highest is None else lower.highest
        next_total = (end // step + 1) * step
        if not end < upper.lowest <= next_total:
            raise ValueError(
                f"action bands {lower.name!r} ({lower.text}) and {upper.name!r} ({upper.text}) "
                "must follow each other, with no gap or overlap"
            )
    if bands and bands[-1].highest is not None and bands[-1].highest < max_total:
        raise ValueError(
            f"totals above {bands[-1].highest} have no action: leave out the last band's `highest`"
        )
