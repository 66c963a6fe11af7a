"""The columns that a card reads. Each cell is read once, by its input: as a value, a gap or a refusal."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from autoscore.card import cells as rules
from autoscore.card.cells import HUGE, UNREADABLE, Floats, cell_text, distinct_cells, level_key, number_text
from autoscore.card.description import Description, description_of, read_durations
from autoscore.card.errors import InputError, listing
from autoscore.card.logic import Span
from autoscore.card.schema import Frozen, Name, Text
from autoscore.card.units import convert, unit_key

MOST_LEVELS = 5000
OTHER_LEVEL = -1

Measurement = Annotated[float, Field(ge=-1e15, le=1e15)]
Decimals = Annotated[int | None, Field(ge=0, le=6, description="How finely values are recorded.")]


class Mark(NamedTuple):
    """How a limit is written, and what is added to its number to give the last value within it."""

    prefix: str
    suffix: str
    below: bool
    shift: float


class Named(Frozen):
    """A variable, and how it is printed."""

    variable: Name = Field(description="The column; or the name of an item that has an expression.")
    label: Text = Field(default="", description="The printed name, if not the variable's.")
    unit: Text = ""

    @property
    def title(self) -> str:
        """The printed name, without the unit."""
        return self.label or self.variable

    @property
    def heading(self) -> str:
        """The printed name with its unit."""
        return f"{self.title} ({self.unit})" if self.unit else self.title


class _ColumnFields(Named):
    unknown: tuple[Name, ...] = Field(default=(), description="Further cells that mean not recorded, as 999.")
    measurement: Text = Field(default="", description="What is measured, as a key such as heart_rate.")
    loinc: Text = ""


class NumberFields(_ColumnFields):
    """How a column of numbers is read, whether it is an item or only an input."""

    decimals: Decimals = None
    rounding: Literal["down", "nearest"] = Field(
        default="down", description="Where a value between two printed bands goes; halves go up."
    )
    accepted: tuple[Measurement | None, Measurement | None] = Field(
        default=(None, None), description="The lowest and highest possible value; others are refused."
    )

    @model_validator(mode="after")
    def _check_numbers(self) -> Self:
        if self.rounding == "nearest" and self.decimals is None:
            raise ValueError(f"{self.variable!r} rounds to the nearest value, so it needs `decimals`")
        if self.limits[0] > self.limits[1]:
            raise ValueError(f"the accepted range of {self.variable!r} must give its lower end first")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        """The accepted range, both ends included and both finite."""
        low, high = self.accepted
        return (-HUGE if low is None else low, HUGE if high is None else high)

    @property
    def accepted_text(self) -> str:
        """The accepted range in words, or "" if any number will do."""
        low, high = ("" if end is None else number_text(end) for end in self.accepted)
        if not (low or high):
            return ""
        text = f"{low} to {high}" if low and high else f"{low} or more" if low else f"{high} or less"
        return f"{text} {self.unit}".strip()

    @cached_property
    def unknown_codes(self) -> tuple[float, ...]:
        """The numbers that mean not recorded."""
        return tuple(filter(math.isfinite, map(rules.read_number, self.unknown)))

    @property
    def gaps(self) -> tuple[str, ...]:
        """The texts that mean not recorded."""
        words = (level_key(text) for text in self.unknown if math.isinf(rules.read_number(text)))
        return (*rules.GAPS, *words)

    @property
    def marks(self) -> list[Mark]:
        """The ways to write a limit. The first that fits a cell counts."""
        before = [Mark(mark, "", "<" in side, self._shift(side)) for mark, side in rules.LIMIT_MARKS.items()]
        return [*before, Mark("", "+", False, 0)]

    def _shift(self, side: str) -> float:
        """Step past the number itself for < and >, so that ">89" in whole years is 90 or more."""
        hair, step = 1e-7, 0 if self.decimals is None else 10.0**-self.decimals
        under, over = (0.6 * step, 0.6 * step) if self.rounding == "nearest" else (hair, step + hair)
        return round({"<": -under, ">": over}.get(side, 0), 9)

    def _cell_span(self, cell: Any) -> tuple[float, float]:
        """Read a cell that is not a plain number."""
        key = level_key(cell)
        side, number = rules.split_limit(cell)
        if key in self.gaps or not side:
            number = math.nan if key in self.gaps else rules.NUMBER_WORDS.get(key, number)
            return number, number
        (low, high), end = self.limits, number + self._shift(side)
        least, most = (low, min(end, high)) if "<" in side else (max(end, low), high)
        return (least, most) if least <= most else (end, end)

    def _unchecked_span(self, column: "pd.Series[Any]") -> Span:
        """Read a column, leaving in the numbers that are outside the accepted range."""
        if column.dtype.kind in "iuf":
            numbers = rules.read_numbers(column)
            if None in self.accepted and np.isinf(numbers).any():
                numbers = np.nan_to_num(numbers, nan=np.nan, posinf=HUGE, neginf=-HUGE)
            return Span.of(self._without_codes(numbers))
        codes, cells = distinct_cells(column)
        least = np.append(self._without_codes(rules.numbers_in(cells)), math.nan)
        most = least.copy()
        for at in np.flatnonzero(np.isinf(least)):
            least[at], most[at] = self._cell_span(cells[at])
        return Span(least[codes], most[codes]) if (least < most).any() else Span.of(least[codes])

    def _without_codes(self, numbers: Floats) -> Floats:
        return np.where(np.isin(numbers, self.unknown_codes), np.nan, numbers) if self.unknown else numbers


class NumberInput(NumberFields):
    """A column of numbers.

    >>> NumberInput(variable="pulse", accepted=(0, 350)).read(pd.Series(["72", "?", "-999", "200+"])).tolist()
    [72.0, nan, inf, 200.0]
    """

    kind: Literal["numeric"] = "numeric"
    optional: bool = Field(default=False, description="Whether the column may be absent.")

    def presented(self, column: "pd.Series[Any]", unit: str = "") -> "pd.Series[Any]":
        """Return a column in this input's unit, from `unit` or else from the one that its file states."""
        described, name = description_of(column), column.name
        column, unit = described.in_numbers(column), unit or described.unit
        if self.unit and column.dtype.kind == "m":
            return pd.Series(read_durations(column, self.unit)[0], column.index)
        if not (unit and self.unit) or unit_key(unit) == unit_key(self.unit):
            return column
        try:
            return with_numbers(
                column, lambda values: convert(self._without_codes(values), unit, self.unit, self.measurement)
            )
        except InputError as error:
            raise InputError(
                f"{name!r} is in {unit}, but the card reads {self.unit}. {error} If that is not its unit, give "
                f"`units` {self.variable}=UNIT."
            ) from None

    def span(self, column: "pd.Series[Any]") -> Span:
        """Return the ends of each cell: NaN if it is not recorded, and inf if it is refused."""
        least, most = self._unchecked_span(column)
        checked = self.checked(least)
        return Span(checked, checked if least is most else self.checked(most))

    def read(self, column: "pd.Series[Any]") -> Floats:
        """Return one number for each cell of `span`: for a limit, the end that it names."""
        least, most = self.span(column)
        return least if least is most else np.where(least == self.limits[0], most, least)

    def checked(self, numbers: Floats) -> Floats:
        """Return numbers with inf in place of those outside the accepted range."""
        low, high = self.limits
        return np.where((numbers < low) | (numbers > high), UNREADABLE, numbers)

    def refusal(self, cell: Any) -> str:
        """Say why a cell was refused."""
        text, (least, most) = _shown(cell), self._cell_span(cell)
        if least < most:
            return f"{self.variable} is {text!r}, {rules.SPANS_A_CUT}"
        if abs(least) > HUGE:
            return f"{self.variable} is {text!r}, which is not a plain number"
        return f"{self.variable} is {text}, outside the accepted range ({self.accepted_text})"


class LevelFields(_ColumnFields):
    """What a column of levels has, whether it is an item or only an input."""

    level_labels: dict[Name, Name] = Field(default={}, description="What coded levels stand for.")

    def level_text(self, level: str) -> str:
        """Return a level as printed: a code comes with its meaning."""
        return f"{self.level_labels[level]} ({level})" if level in self.level_labels else level

    def _check_levels(self, levels: Sequence[str]) -> None:
        if len(levels) > MOST_LEVELS:
            raise ValueError(f"{self.variable!r} has over {MOST_LEVELS:,} levels; pool the rare ones")
        seen = {""}
        for level in levels:
            if level_key(level) in seen:
                raise ValueError(f"level {level!r} of {self.variable!r} is blank or listed twice")
            seen.add(level_key(level))
        if strays := sorted(set(self.level_labels) - set(levels)):
            raise ValueError(f"{self.variable!r} labels {listing(strays)}, which is not among its levels")


class LevelInput(LevelFields):
    """A column of levels. Its value is the level's position.

    >>> LevelInput(variable="oxygen", levels=("no", "yes")).read(pd.Series([True, None, "mask"])).tolist()
    [1.0, nan, inf]
    """

    kind: Literal["levels"] = "levels"
    optional: bool = Field(default=False, description="Whether the column may be absent.")
    levels: tuple[Name, ...] = Field(min_length=1)
    other: bool = Field(default=False, description="Whether a level that is not listed is accepted.")
    assumed: Name | None = Field(default=None, description="The level that a blank stands for.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_levels(self.levels)
        if self.assumed is not None and self.assumed not in self.levels:
            raise ValueError(f"{self.variable!r} assumes {self.assumed!r}, which is not among its levels")
        return self

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The position of each accepted spelling, trimmed and in lower case; `len(levels)` is not recorded."""
        # Where any other level is accepted, "unknown" is one of them unless the card says otherwise.
        gaps = rules.NOT_RECORDED if self.other else rules.GAPS
        return rules.level_spellings(self.levels, self.level_labels, gaps + self.unknown)

    def presented(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return a labelled SPSS or Stata column as its labels or its codes, whichever this input knows better."""
        described = description_of(column)
        if not described.codes:
            return column

        def listed(cell: Any) -> bool:
            return self.spellings.get(level_key(cell), len(self.levels)) < len(self.levels)

        by_label, by_code = sum(map(listed, described.codes)), sum(map(listed, described.codes.values()))
        # One match may be chance, as where 1 means "Non" and the card reads it as yes.
        if by_code <= by_label or by_code < min(2, len(self.levels), len(described.codes)):
            return described.in_labels(column)
        # A code that the card lacks keeps its label, which may say "Unknown".
        codes = {label: code for label, code in described.codes.items() if listed(code)}
        return Description(codes=codes).in_codes(described.in_labels(column))

    def span(self, column: "pd.Series[Any]") -> Span:
        return Span.of(self.read(column))

    def read(self, column: "pd.Series[Any]") -> Floats:
        """Return each cell's position: NaN if it is not recorded, and inf if it is refused."""
        codes, cells = distinct_cells(column)
        return self.read_levels(cells)[codes]

    def read_levels(self, cells: Sequence[Any]) -> Floats:
        """Return the value of each cell, and then that of a gap, so that code -1 finds it."""
        positions = rules.spelled_positions([*cells, ""], self.spellings, len(self.levels))
        return np.where(np.isinf(positions), OTHER_LEVEL, positions) if self.other else positions

    def refusal(self, cell: Any) -> str:
        """Say why a cell was refused."""
        return f"{self.variable} is {_shown(cell)!r}, which is not one of {listing(self.levels)}"


Input = NumberInput | LevelInput
Inputs = Mapping[str, Input]


def _shown(cell: Any) -> str:
    return str(cell) if isinstance(cell, bool | np.bool_) else cell_text(cell)[:60]


def with_numbers(column: "pd.Series[Any]", change: Callable[[Floats], Floats]) -> "pd.Series[Any]":
    """Change each number of a column, and that of each limit. Other text stays, to be refused in its own words."""
    if column.dtype.kind in "iuf":
        return pd.Series(change(rules.read_numbers(column)), column.index)
    codes, cells = distinct_cells(column)
    sides, numbers = zip(*map(rules.split_limit, [*cells, None]), strict=True)
    changed = list(change(np.array(numbers)))
    for at, side in enumerate(sides):
        if math.isinf(numbers[at]):
            changed[at] = cells[at]
        elif side and math.isfinite(changed[at]):
            # ">" would skip a whole step of the card's decimals, which another unit does not share.
            mark = ">=" if side == ">" and changed[at] != numbers[at] else side
            changed[at] = mark + number_text(changed[at])
    return pd.Series(np.array(changed, object)[codes], column.index, object).infer_objects()


def places_of(decimals: int | None, *cuts: float) -> int:
    """Return the decimal places that show a recorded value, and each of `cuts`, in full."""
    return max([decimals or 0, *(len(number_text(float(cut)).partition(".")[2]) for cut in cuts)])


def rounded_edge(cut: float, places: int) -> float:
    """Return the lowest value that rounds to `cut`.

    It is a shade over half a step below, so that a half held inexactly in binary still goes up.
    """
    return round(cut - 0.5001 * 10.0**-places, 12)
