"""The items of a card: their bands, as printed and as applied."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, model_validator

from autoscore.card.cells import (
    NOT_RECORDED,
    Floats,
    cell_text,
    distinct_cells,
    level_key,
    number_text,
    other_spellings,
    read_number,
    read_numbers,
)
from autoscore.card.errors import listing
from autoscore.card.schema import Frozen, Name, Text

MOST_BANDS = 250
MOST_LEVELS = 5000
MOST_POINTS = 10_000

Points = Annotated[int, Field(ge=0, le=MOST_POINTS)]
Measurement = Annotated[float, Field(ge=-1e15, le=1e15)]
# A patient's band on one item. With n bands, n means not recorded and n + 1 means refused.
Bands = NDArray[np.uint8]


class Band(NamedTuple):
    """One printed line of an item."""

    text: str
    points: int


class _Item(Frozen):
    variable: Name = Field(description="The column that the item reads.")
    label: Text = Field(default="", description="The printed name, if not the column's.")
    unit: Text = ""
    points: tuple[Points, ...] = Field(min_length=1, max_length=MOST_BANDS)
    missing: Points | None = Field(default=None, description="Points if not recorded; null gives no total.")
    missing_rule: Literal["given", "learned", "typical"] = Field(
        default="given",
        description="Whether `missing` was set by hand, learned from gaps, or is the typical patient's band.",
    )

    @property
    @abstractmethod
    def bands(self) -> tuple[Band, ...]:
        """The printed lines, without the one for "not recorded"."""

    @property
    @abstractmethod
    def band_points(self) -> tuple[int, ...]:
        """The points of each of `bands`."""

    @abstractmethod
    def locate(self, column: "pd.Series[Any]") -> Bands:
        """Return each cell's band."""

    @abstractmethod
    def refusal(self, cell: Any) -> str:
        """Say why a cell that `locate` refused cannot be scored."""

    @property
    def title(self) -> str:
        """The printed name, without the unit."""
        return self.label or self.variable

    @property
    def heading(self) -> str:
        """The printed name with its unit."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def n_bands(self) -> int:
        return len(self.band_points)

    @property
    def min_points(self) -> int:
        return min(self._possible_points())

    @property
    def max_points(self) -> int:
        return max(self._possible_points())

    def _possible_points(self) -> tuple[int, ...]:
        return self.band_points if self.missing is None else (*self.band_points, self.missing)

    def _check_points(self, needed: int, reason: str) -> None:
        if len(self.points) != needed:
            raise ValueError(
                f"{self.variable!r} {reason}, so it needs {needed} points, not {len(self.points)}"
            )
        if self.min_points:
            raise ValueError(f"{self.variable!r} needs a band of 0 points: take {self.min_points} from each")


class NumericItem(_Item):
    """A measurement cut into bands. A value on a cut-off goes to the band above.

    >>> item = NumericItem(variable="resp_rate", cuts=(21, 25), points=(0, 2, 3), decimals=0)
    >>> [band.text for band in item.bands]
    ['20 or less', '21-24', '25 or more']
    >>> item.locate(pd.Series([24.9, 25])).tolist()
    [1, 2]
    """

    kind: Literal["numeric"] = "numeric"
    cuts: tuple[Measurement, ...] = Field(description="The lowest value of each band but the first.")
    decimals: int | None = Field(default=None, ge=0, le=6, description="How finely values are recorded.")
    rounding: Literal["down", "nearest"] = Field(
        default="down", description="Where a value between two printed bands goes; halves go up."
    )
    accepted: tuple[Measurement | None, Measurement | None] = Field(
        default=(None, None), description="The lowest and highest possible value; others are refused."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(lower >= upper for lower, upper in pairwise(self.cuts)):
            raise ValueError(f"the cut-offs of {self.variable!r} must rise, with no repeats")
        self._check_points(len(self.cuts) + 1, f"has {len(self.cuts)} cut-offs")
        if self.rounding == "nearest" and self.decimals is None:
            raise ValueError(f"{self.variable!r} rounds to the nearest value, so it needs `decimals`")
        if self.limits[0] > self.limits[1]:
            raise ValueError(f"the accepted range of {self.variable!r} must give its lower end first")
        return self

    @property
    def band_points(self) -> tuple[int, ...]:
        return self.points

    @property
    def limits(self) -> tuple[float, float]:
        """The accepted range, both ends included and both finite."""
        low, high = self.accepted
        return (-1e300 if low is None else low, 1e300 if high is None else high)

    @property
    def accepted_text(self) -> str:
        """The accepted range in words, or "" if any number will do."""
        low, high = (None if end is None else number_text(end) for end in self.accepted)
        text = f"{low} to {high}" if low and high else f"{low} or more" if low else high and f"{high} or less"
        return f"{text} {self.unit}".strip() if text else ""

    @property
    def edges(self) -> tuple[float, ...]:
        """What values are compared with: a value's band is the number of edges at or below it."""
        if self.rounding == "down":
            return self.cuts
        # A shade over half a step, so that a half held inexactly in binary still goes up.
        return tuple(round(cut - 0.5001 * 10.0**-self._places, 12) for cut in self.cuts)

    @property
    def _places(self) -> int:
        return max([self.decimals or 0, *(len(number_text(cut).partition(".")[2]) for cut in self.cuts)])

    @property
    def bands(self) -> tuple[Band, ...]:
        ends = pairwise((None, *self.cuts, None))
        return tuple(Band(self._text(*pair), points) for pair, points in zip(ends, self.points, strict=True))

    def _text(self, start: float | None, stop: float | None) -> str:
        places = self._places
        stepped = self.decimals is not None and places <= 6

        def show(value: float) -> str:
            return f"{value + 0:.{places}f}" if stepped else number_text(value)

        if stop is None:
            if start is None:
                return "any recorded value"
            return show(start) if start == self.accepted[1] else f"{show(start)} or more"
        if not stepped:
            return f"under {show(stop)}" if start is None else f"{show(start)} to under {show(stop)}"
        last = round(stop - 10.0**-places, places)
        if last == (self.accepted[0] if start is None else start):
            return show(last)
        if start is None:
            return f"{show(last)} or less"
        return f"{show(start)}{' to ' if start < 0 else '-'}{show(last)}"

    def locate(self, column: "pd.Series[Any]") -> Bands:
        return self.locate_numbers(read_numbers(column))

    def locate_numbers(self, values: Floats) -> Bands:
        """Return the band of each number; NaN is not recorded."""
        values = np.ascontiguousarray(values)
        bands = np.isnan(values).view(np.uint8) * np.uint8(self.n_bands)
        for edge in self.edges:
            bands += (values >= edge).view(np.uint8)
        low, high = self.limits
        bands[(values < low) | (values > high)] = self.n_bands + 1
        return bands

    def refusal(self, cell: Any) -> str:
        if abs(read_number(cell)) > 1e300:
            return f"{self.variable} is {cell_text(cell)[:60]!r}, which is not a plain number"
        return f"{self.variable} is {cell_text(cell)[:60]}, outside the accepted range ({self.accepted_text})"


class LevelItem(_Item):
    """A category whose levels are grouped into bands.

    >>> item = LevelItem(variable="oxygen", groups=(("no",), ("yes",)), points=(0, 2))
    >>> item.locate(pd.Series([True, " No", "1.0", None, "mask"])).tolist()
    [1, 0, 1, 2, 3]
    """

    kind: Literal["levels"] = "levels"
    groups: tuple[Annotated[tuple[Name, ...], Field(min_length=1)], ...] = Field(
        description="The levels of each band."
    )
    other: Points | None = Field(default=None, description="Points for any other level; null refuses them.")
    level_labels: dict[Name, Name] = Field(default={}, description="What coded levels stand for.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_points(len(self.groups), f"has {len(self.groups)} groups of levels")
        if len(self.levels) > MOST_LEVELS:
            raise ValueError(f"{self.variable!r} has over {MOST_LEVELS:,} levels; pool the rare ones")
        seen = {""}
        for level in self.levels:
            if level_key(level) in seen:
                raise ValueError(f"level {level!r} of {self.variable!r} is blank or listed twice")
            seen.add(level_key(level))
        if strays := sorted(set(self.level_labels) - set(self.levels)):
            raise ValueError(f"{self.variable!r} labels {listing(strays)}, which is not among its levels")
        return self

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(level for group in self.groups for level in group)

    @property
    def band_points(self) -> tuple[int, ...]:
        return self.points if self.other is None else (*self.points, self.other)

    def level_text(self, level: str) -> str:
        """Return a level as printed: a code comes with its meaning."""
        return f"{self.level_labels[level]} ({level})" if level in self.level_labels else level

    @property
    def bands(self) -> tuple[Band, ...]:
        joiner = "; " if any("," in self.level_text(level) for level in self.levels) else ", "
        texts = [joiner.join(map(self.level_text, group)) for group in self.groups]
        return tuple(map(Band, [*texts, "any other"], self.band_points))

    @property
    def spellings(self) -> dict[str, int]:
        """The band of each accepted spelling, trimmed and in lower case; `n_bands` is not recorded.

        Anything else goes to the "any other" band, or is refused where there is none.
        """
        own = {level_key(level): band for band, group in enumerate(self.groups) for level in group}
        labelled = {
            level_key(text): own[level_key(level)]
            for level, label in self.level_labels.items()
            for text in (label, self.level_text(level))
        }
        return {**dict.fromkeys(NOT_RECORDED, self.n_bands), **other_spellings(own), **labelled, **own}

    def locate(self, column: "pd.Series[Any]") -> Bands:
        codes, cells = distinct_cells(column)
        return self.locate_levels(cells)[codes]

    def locate_levels(self, levels: Sequence[Any]) -> Bands:
        """Return the band of each level, and then that of a gap, so that code -1 finds it."""
        spellings = self.spellings
        unknown = self.n_bands + 1 if self.other is None else self.n_bands - 1
        bands = [spellings.get(level_key(level), unknown) for level in levels]
        return np.array([*bands, self.n_bands], np.uint8)

    def refusal(self, cell: Any) -> str:
        return f"{self.variable} is {cell_text(cell)[:60]!r}, which is not one of {listing(self.levels)}"


Item = NumericItem | LevelItem
