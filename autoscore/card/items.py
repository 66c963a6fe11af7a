"""The five kinds of item: a column of numbers or of levels, a ratio, a count, and the highest condition."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Discriminator, Field, PositiveInt, PrivateAttr, Tag, model_validator

from autoscore.card.bands import (
    MOST_BANDS,
    MOST_POINTS,
    AnyPoints,
    BandedItem,
    Bands,
    Cuts,
    ListedPoints,
    Lookup,
    Points,
    bands_between,
    range_texts,
)
from autoscore.card.cells import Floats, Mask, distinct_cells, read_numbers
from autoscore.card.conditions import MOST_CONDITIONS, Condition, just_under, number_inputs, variables_of
from autoscore.card.inputs import (
    MOST_LEVELS,
    Accepted,
    Decimals,
    Input,
    Inputs,
    LevelInput,
    LevelLabels,
    Measurement,
    NumberInput,
    Rounding,
    finite_limits,
    labelled,
    places_of,
    rounded_edge,
)
from autoscore.card.logic import FALSE, TRUE, Count, Ratio, Test, Values
from autoscore.card.schema import NOT_EMPTY, Name, Text

# BRIDGE: these are in card.bands and card.inputs
__all__ = ["MOST_BANDS", "MOST_LEVELS", "MOST_POINTS", "Bands", "Lookup", "Measurement", "Points"]

NONE_OF_THESE = "none of these"


class NumericItem(BandedItem, ListedPoints):
    """A measurement cut into bands. A value on a cut-off goes to the band above.

    >>> item = NumericItem(variable="resp_rate", cuts=(21, 25), points=(0, 2, 3), decimals=0)
    >>> [band.text for band in item.bands]
    ['20 or less', '21-24', '25 or more']
    >>> item.locate(pd.Series([24.9, 25])).tolist()
    [1, 2]
    """

    kind: Literal["numeric"] = "numeric"
    cuts: Cuts
    decimals: Decimals = None
    rounding: Rounding = "down"
    accepted: Accepted = (None, None)
    measurement: Text = Field(default="", description="What is measured, as a key such as heart_rate.")
    loinc: Text = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_cuts(self.cuts)
        self.input.check()
        return self._check_zero()

    @property
    def input(self) -> NumberInput:
        """The column that the item reads."""
        shared = NumberInput.model_fields.keys() & self.__dict__.keys()
        return NumberInput.model_construct(**{field: getattr(self, field) for field in shared})

    @property
    def inputs(self) -> dict[str, Input]:
        return {self.variable: self.input}

    @property
    def band_points(self) -> tuple[float, ...]:
        return self.points

    @property
    def band_texts(self) -> Sequence[str]:
        return range_texts(self.cuts, self.decimals, self.accepted)

    @property
    def limits(self) -> tuple[float, float]:
        """The accepted range, both ends included and both finite."""
        return finite_limits(self.accepted)

    @property
    def accepted_text(self) -> str:
        """The accepted range in words, or "" if any number will do."""
        return self.input.accepted_text

    @property
    def edges(self) -> tuple[float, ...]:
        """What values are compared with: a value's band is the number of edges at or below it."""
        if self.rounding == "down":
            return self.cuts
        places = places_of(self.decimals, *self.cuts)
        return tuple(rounded_edge(cut, places) for cut in self.cuts)

    def look_up(self, values: Values) -> Lookup:
        return self.with_points(self.locate_numbers(values[self.variable]))

    def locate(self, column: "pd.Series[Any]") -> Bands:
        """Return each cell's band."""
        return self.locate_numbers(read_numbers(column))

    def locate_numbers(self, values: Floats) -> Bands:
        """Return the band of each number; NaN is not recorded."""
        values = np.ascontiguousarray(values)
        bands = bands_between(self.edges, values)
        low, high = self.limits
        bands[(values < low) | (values > high)] = self.n_bands + 1
        return bands

    def refusal(self, cell: Any) -> str:
        """Say why a cell that `locate` refused cannot be scored."""
        return self.input.refusal(cell)


class LevelItem(BandedItem, ListedPoints):
    """A category whose levels are grouped into bands.

    >>> item = LevelItem(variable="oxygen", groups=(("no",), ("yes",)), points=(0, 2))
    >>> item.locate(pd.Series([True, " No", "1.0", None, "mask"])).tolist()
    [1, 0, 1, 2, 3]
    """

    kind: Literal["levels"] = "levels"
    groups: tuple[Annotated[tuple[Name, ...], Field(min_length=1)], ...] = Field(
        description="The levels of each band."
    )
    other: AnyPoints | None = Field(
        default=None, description="Points for any other level; null refuses them."
    )
    level_labels: LevelLabels = {}
    measurement: Text = Field(default="", description="What is measured, as a key such as acvpu.")
    loinc: Text = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_count(len(self.groups), f"has {len(self.groups)} groups of levels")
        self.input.check()
        return self._check_zero()

    @property
    def input(self) -> LevelInput:
        """The column that the item reads."""
        shared = LevelInput.model_fields.keys() & self.__dict__.keys()
        fields = {field: getattr(self, field) for field in shared}
        fields.update(levels=self.levels, other=self.other is not None)
        return LevelInput.model_construct(**fields)

    @property
    def inputs(self) -> dict[str, Input]:
        return {self.variable: self.input}

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(level for group in self.groups for level in group)

    @property
    def band_points(self) -> tuple[float, ...]:
        return self.points if self.other is None else (*self.points, self.other)

    def level_text(self, level: str) -> str:
        """Return a level as printed: a code comes with its meaning."""
        return labelled(level, self.level_labels)

    @property
    def band_texts(self) -> Sequence[str]:
        joiner = "; " if any("," in self.level_text(level) for level in self.levels) else ", "
        texts = [joiner.join(map(self.level_text, group)) for group in self.groups]
        return texts if self.other is None else [*texts, "any other"]

    @property
    def spellings(self) -> dict[str, int]:
        """The band of each accepted spelling, trimmed and in lower case; `n_bands` is not recorded.

        Anything else goes to the "any other" band, or is refused where there is none.
        """
        bands = [*self._level_bands, self.n_bands]
        return {spelling: bands[position] for spelling, position in self.input.spellings.items()}

    @property
    def _level_bands(self) -> list[int]:
        return [band for band, group in enumerate(self.groups) for _ in group]

    def look_up(self, values: Values) -> Lookup:
        return self.with_points(self._locate_positions(values[self.variable]))

    def locate(self, column: "pd.Series[Any]") -> Bands:
        """Return each cell's band."""
        codes, cells = distinct_cells(column)
        return self.locate_levels(cells)[codes]

    def locate_levels(self, levels: Sequence[Any]) -> Bands:
        """Return the band of each level, and then that of a gap, so that code -1 finds it."""
        return self._locate_positions(self.input.read_levels(levels))

    def _locate_positions(self, positions: Floats) -> Bands:
        # An unlisted level has position -1, which finds the last band.
        bands = np.array([*self._level_bands, self.n_bands, self.n_bands + 1, self.n_bands - 1], np.uint8)
        gap = len(bands) - 3
        return bands[np.nan_to_num(positions, nan=gap, posinf=gap + 1).astype(np.intp)]

    def refusal(self, cell: Any) -> str:
        """Say why a cell that `locate` refused cannot be scored."""
        return self.input.refusal(cell)


class _ExpressionItem(BandedItem):
    """An item that reads inputs declared elsewhere on its card."""

    _inputs: dict[str, Input] | None = PrivateAttr(default=None)

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The names of the inputs that it reads."""

    @property
    def inputs(self) -> dict[str, Input]:
        if self._inputs is None:
            raise ValueError(f"{self.variable!r} is on no card: give it its inputs with `reading`")
        return self._inputs

    def reading(self, inputs: Inputs) -> Self:
        """Return a copy that knows its inputs. A card does this for each of its items."""
        item = self.model_copy()
        item._inputs = {name: inputs[name] for name in self.variables}
        item._check_inputs()
        return item

    def replace(self, **changes: Any) -> Self:
        item = super().replace(**changes)
        known = self._inputs or {}
        return item.reading(known) if set(item.variables) <= set(known) else item

    @abstractmethod
    def _check_inputs(self) -> None:
        """Raise a ValueError if the expression does not suit its inputs."""

    def _refused(self, values: Values) -> Mask:
        return np.asarray(np.any([np.isinf(values[name]) for name in self.variables], axis=0))


class RatioItem(_ExpressionItem, ListedPoints):
    """One measurement over another, such as the shock index, cut into bands."""

    kind: Literal["ratio"] = "ratio"
    ratio: tuple[Name, Name] = Field(description="The numerator and the denominator.")
    cuts: Cuts
    decimals: Decimals = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_cuts(self.cuts)
        return self._check_zero()

    def _check_inputs(self) -> None:
        number_inputs(list(self.inputs.values()))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.ratio

    @property
    def quantity(self) -> Ratio:
        return Ratio(*self.ratio)

    @property
    def band_points(self) -> tuple[float, ...]:
        return self.points

    @property
    def band_texts(self) -> Sequence[str]:
        return range_texts(self.cuts, self.decimals)

    @property
    def edges(self) -> tuple[float, ...]:
        """What the ratio is compared with: its band is the number of edges at or below it."""
        return tuple(map(just_under, self.cuts))

    @property
    def undefined(self) -> str:
        """Why a row is refused where both measurements are 0."""
        return f"{self.variable} is 0 divided by 0"

    def is_undefined(self, values: Values) -> Mask:
        return np.asarray((values[self.ratio[0]] == 0) & (values[self.ratio[1]] == 0))

    def look_up(self, values: Values) -> Lookup:
        bands = bands_between(self.edges, self.quantity.span(values)[0])
        bands[self._refused(values) | self.is_undefined(values)] = self.n_bands + 1
        return self.with_points(bands)


class _ConditionsItem(_ExpressionItem):
    """An item of several conditions. One that is unknown never wipes out those that are known."""

    @property
    @abstractmethod
    def conditions(self) -> Sequence[Condition]: ...

    @abstractmethod
    def _possible_bands(self, values: Values) -> tuple[Bands, Bands]:
        """Return each patient's band if no unknown condition holds, and if all of them do."""

    @property
    def variables(self) -> tuple[str, ...]:
        return variables_of(self.conditions)

    @property
    def tests(self) -> tuple[Test, ...]:
        """The conditions, as they are evaluated."""
        return tuple(condition.test(self.inputs, in_item=True) for condition in self.conditions)

    @property
    def texts(self) -> list[str]:
        """The conditions, as they are printed."""
        return [condition.words(self.inputs) for condition in self.conditions]

    def _check_inputs(self) -> None:
        for condition in self.conditions:
            condition.test(self.inputs)

    def _possible_points(self) -> tuple[float, ...]:
        return self.band_points

    def look_up(self, values: Values) -> Lookup:
        bands, worst = self._possible_bands(values)
        lowest, highest = self.points_of(bands), self.points_of(worst)
        bands[lowest != highest] = self.n_bands
        bands[self._refused(values)] = self.n_bands + 1
        points = lowest if self.missing is None else np.maximum(lowest, np.minimum(highest, self.missing))
        return Lookup(bands, points, lowest, highest)


class CountItem(_ConditionsItem, ListedPoints):
    """How many conditions hold, cut into bands. A checklist has a point for each."""

    kind: Literal["count"] = "count"
    count: Annotated[tuple[Condition, ...], NOT_EMPTY] = Field(max_length=MOST_CONDITIONS)
    cuts: tuple[PositiveInt, ...] = Field(description="The lowest count of each band but the first.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_cuts(self.cuts)
        if max(self.cuts, default=0) > len(self.count):
            raise ValueError(
                f"{self.variable!r} counts {len(self.count)} conditions, so no cut-off is higher"
            )
        if any(fewer > more for fewer, more in pairwise(self.points)):
            raise ValueError(f"the points of {self.variable!r} must not fall as the count rises")
        return self._check_zero()

    @property
    def conditions(self) -> Sequence[Condition]:
        return self.count

    @property
    def edges(self) -> tuple[float, ...]:
        return self.cuts

    @property
    def is_checklist(self) -> bool:
        """Whether each condition simply scores a point."""
        return self.points == tuple(range(len(self.count) + 1))

    @property
    def band_points(self) -> tuple[float, ...]:
        return self.points

    @property
    def band_texts(self) -> Sequence[str]:
        return range_texts(self.cuts, 0, (0, len(self.count)))

    def _possible_bands(self, values: Values) -> tuple[Bands, Bands]:
        fewest, most = Count(self.tests).span(values)
        return bands_between(self.cuts, fewest), bands_between(self.cuts, most)


class ScoredCondition(Condition):
    """A condition, and the points that it earns."""

    points: AnyPoints


class HighestItem(_ConditionsItem):
    """Conditions with points. Of those that hold, the one with most points counts."""

    kind: Literal["highest"] = "highest"
    highest: Annotated[tuple[ScoredCondition, ...], NOT_EMPTY] = Field(max_length=MOST_CONDITIONS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(self.band_points) < 0:
            raise ValueError(f"{self.variable!r} scores its highest condition, so none can be negative")
        return self

    @property
    def conditions(self) -> Sequence[Condition]:
        return self.highest

    @property
    def points(self) -> tuple[float, ...]:
        return self.band_points

    @property
    def band_points(self) -> tuple[float, ...]:
        return (*(condition.points for condition in self.highest), 0)

    @property
    def band_texts(self) -> Sequence[str]:
        return [*self.texts, NONE_OF_THESE]

    def _possible_bands(self, values: Values) -> tuple[Bands, Bands]:
        truths = [test.truth(values) for test in self.tests]
        certain, possible = np.full((2, len(truths[0])), len(truths), np.uint8)
        # The last one written stays: that with most points, and the first of equals.
        for band in sorted(range(len(truths)), key=lambda band: (self.highest[band].points, -band)):
            certain[truths[band] == TRUE] = band
            possible[truths[band] != FALSE] = band
        return certain, possible


ColumnItem = NumericItem | LevelItem
ExpressionItem = RatioItem | CountItem | HighestItem
Item = ColumnItem | ExpressionItem


_KIND_OF_KEY = {
    "groups": "levels",
    "levels": "levels",
    "ratio": "ratio",
    "count": "count",
    "highest": "highest",
}


def _kind(fields: Any) -> str:
    """Tell the kinds of item, or of input, apart, so that a card written by hand need not name them."""
    if isinstance(fields, dict):
        return next((kind for key, kind in _KIND_OF_KEY.items() if key in fields), "numeric")
    return str(getattr(fields, "kind", "numeric"))


AnyItem = Annotated[
    Annotated[NumericItem, Tag("numeric")]
    | Annotated[LevelItem, Tag("levels")]
    | Annotated[RatioItem, Tag("ratio")]
    | Annotated[CountItem, Tag("count")]
    | Annotated[HighestItem, Tag("highest")],
    Discriminator(_kind),
]
AnyInput = Annotated[
    Annotated[NumberInput, Tag("numeric")] | Annotated[LevelInput, Tag("levels")], Discriminator(_kind)
]
