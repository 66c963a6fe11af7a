"""The columns that a card reads. Each cell is read once, by its input: as a value, a gap or a refusal."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from autoscore.card.cells import (
    UNREADABLE,
    Floats,
    cell_text,
    distinct_cells,
    level_key,
    level_spellings,
    match_levels,
    number_text,
    read_number,
    read_numbers,
)
from autoscore.card.errors import listing
from autoscore.card.schema import Frozen, Name, Text

MOST_LEVELS = 5000
OTHER_LEVEL = -1

Measurement = Annotated[float, Field(ge=-1e15, le=1e15)]
Decimals = Annotated[int | None, Field(ge=0, le=6, description="How finely values are recorded.")]
Rounding = Annotated[
    Literal["down", "nearest"],
    Field(description="Where a value between two printed bands goes; halves go up."),
]
Accepted = Annotated[
    tuple[Measurement | None, Measurement | None],
    Field(description="The lowest and highest possible value; others are refused."),
]
LevelLabels = Annotated[dict[Name, Name], Field(description="What coded levels stand for.")]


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


class _Input(Named):
    optional: bool = Field(default=False, description="Whether the column may be absent.")
    measurement: Text = Field(default="", description="What is measured, as a key such as heart_rate.")
    loinc: Text = ""


class NumberInput(_Input):
    """A column of numbers.

    >>> NumberInput(variable="pulse", accepted=(0, 350)).read(pd.Series(["72", "", "-999"])).tolist()
    [72.0, nan, inf]
    """

    kind: Literal["numeric"] = "numeric"
    decimals: Decimals = None
    rounding: Rounding = "down"
    accepted: Accepted = (None, None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self.check()

    def check(self) -> Self:
        """Raise a ValueError if the fields contradict each other."""
        if self.rounding == "nearest" and self.decimals is None:
            raise ValueError(f"{self.variable!r} rounds to the nearest value, so it needs `decimals`")
        if self.limits[0] > self.limits[1]:
            raise ValueError(f"the accepted range of {self.variable!r} must give its lower end first")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        """The accepted range, both ends included and both finite."""
        return finite_limits(self.accepted)

    @property
    def accepted_text(self) -> str:
        """The accepted range in words, or "" if any number will do."""
        low, high = ("" if end is None else number_text(end) for end in self.accepted)
        if not (low or high):
            return ""
        text = f"{low} to {high}" if low and high else f"{low} or more" if low else f"{high} or less"
        return f"{text} {self.unit}".strip()

    def read(self, column: "pd.Series[Any]") -> Floats:
        """Return each cell's number: NaN if it is not recorded, and inf if it is refused."""
        return self.checked(read_numbers(column))

    def checked(self, numbers: Floats) -> Floats:
        """Return numbers with inf in place of those outside the accepted range."""
        low, high = self.limits
        return np.where((numbers < low) | (numbers > high), UNREADABLE, numbers)

    def refusal(self, cell: Any) -> str:
        """Say why a cell was refused."""
        if abs(read_number(cell)) > 1e300:
            return f"{self.variable} is {cell_text(cell)[:60]!r}, which is not a plain number"
        return f"{self.variable} is {cell_text(cell)[:60]}, outside the accepted range ({self.accepted_text})"


class LevelInput(_Input):
    """A column of levels. Its value is the level's position.

    >>> LevelInput(variable="oxygen", levels=("no", "yes")).read(pd.Series([True, None, "mask"])).tolist()
    [1.0, nan, inf]
    """

    kind: Literal["levels"] = "levels"
    levels: tuple[Name, ...] = Field(min_length=1)
    level_labels: LevelLabels = {}
    other: bool = Field(default=False, description="Whether a level that is not listed is accepted.")
    assumed: Name | None = Field(default=None, description="The level that a blank stands for.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self.check()

    def check(self) -> Self:
        """Raise a ValueError if the fields contradict each other."""
        if len(self.levels) > MOST_LEVELS:
            raise ValueError(f"{self.variable!r} has over {MOST_LEVELS:,} levels; pool the rare ones")
        seen = {""}
        for level in self.levels:
            if level_key(level) in seen:
                raise ValueError(f"level {level!r} of {self.variable!r} is blank or listed twice")
            seen.add(level_key(level))
        if strays := sorted(set(self.level_labels) - set(self.levels)):
            raise ValueError(f"{self.variable!r} labels {listing(strays)}, which is not among its levels")
        if self.assumed is not None and self.assumed not in self.levels:
            raise ValueError(f"{self.variable!r} assumes {self.assumed!r}, which is not among its levels")
        return self

    def level_text(self, level: str) -> str:
        """Return a level as printed: a code comes with its meaning."""
        return labelled(level, self.level_labels)

    @property
    def spellings(self) -> dict[str, int]:
        """The position of each accepted spelling, trimmed and in lower case; `len(levels)` is not recorded."""
        return level_spellings(self.levels, self.level_labels)

    def read(self, column: "pd.Series[Any]") -> Floats:
        """Return each cell's position: NaN if it is not recorded, and inf if it is refused."""
        codes, cells = distinct_cells(column)
        return self.read_levels(cells)[codes]

    def read_levels(self, cells: Sequence[Any]) -> Floats:
        """Return the value of each cell, and then that of a gap, so that code -1 finds it."""
        positions = match_levels(cells, self.levels, self.level_labels)
        if self.other:
            positions[np.isinf(positions)] = OTHER_LEVEL
        return np.append(positions, math.nan)

    def refusal(self, cell: Any) -> str:
        """Say why a cell was refused."""
        return f"{self.variable} is {cell_text(cell)[:60]!r}, which is not one of {listing(self.levels)}"


Input = NumberInput | LevelInput
Inputs = Mapping[str, Input]


def finite_limits(accepted: tuple[float | None, float | None]) -> tuple[float, float]:
    low, high = accepted
    return (-1e300 if low is None else low, 1e300 if high is None else high)


def labelled(level: str, labels: Mapping[str, str]) -> str:
    return f"{labels[level]} ({level})" if level in labels else level


def places_of(decimals: int | None, *cuts: float) -> int:
    """Return the decimal places that show a recorded value, and each of `cuts`, in full."""
    return max([decimals or 0, *(len(number_text(float(cut)).partition(".")[2]) for cut in cuts)])


def rounded_edge(cut: float, places: int) -> float:
    """Return the lowest value that rounds to `cut`.

    It is a shade over half a step below, so that a half held inexactly in binary still goes up.
    """
    return round(cut - 0.5001 * 10.0**-places, 12)
