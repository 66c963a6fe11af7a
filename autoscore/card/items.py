"""The items that are one column, of numbers or of levels; and every kind of item under one name."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Discriminator, Field, Tag, model_validator

from autoscore.card.bands import AnyPoints, Bands, Cuts, ListedItem, Lookup, bands_between, range_texts
from autoscore.card.cells import Floats, distinct_cells
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import (
    Input,
    LevelFields,
    LevelInput,
    NumberFields,
    NumberInput,
    places_of,
    rounded_edge,
)
from autoscore.card.logic import Span, Values
from autoscore.card.schema import Name


# These hold the fields that come before an input's.
class _CutItem(ListedItem):
    kind: Literal["numeric"] = "numeric"
    cuts: Cuts


class _GroupedItem(ListedItem):
    kind: Literal["levels"] = "levels"
    groups: tuple[Annotated[tuple[Name, ...], Field(min_length=1)], ...] = Field(
        description="The levels of each band."
    )
    other: AnyPoints | None = Field(default=None, description="Points for any other level; null refuses it.")


class NumericItem(NumberFields, _CutItem):
    """A measurement cut into bands. A value on a cut-off goes to the band above.

    >>> item = NumericItem(variable="resp_rate", cuts=(21, 25), points=(0, 2, 3), decimals=0)
    >>> [band.text for band in item.bands]
    ['20 or less', '21-24', '25 or more']
    >>> item.locate(pd.Series([24.9, 25])).tolist()
    [1, 2]
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._check_cuts(self.cuts)

    @cached_property
    def input(self) -> NumberInput:
        """The column that the item reads."""
        return NumberInput(**{field: getattr(self, field) for field in NumberFields.model_fields})

    @property
    def inputs(self) -> dict[str, Input]:
        return {self.variable: self.input}

    @property
    def band_texts(self) -> Sequence[str]:
        return range_texts(self.cuts, self.decimals, self.accepted)

    @property
    def edges(self) -> tuple[float, ...]:
        """What values are compared with: a value's band is the number of edges at or below it."""
        if self.rounding == "down":
            return self.cuts
        places = places_of(self.decimals, *self.cuts)
        return tuple(rounded_edge(cut, places) for cut in self.cuts)

    def look_up(self, values: Values) -> Lookup:
        return self.with_points(self._locate_span(Span.of(values[self.variable])))

    def locate(self, column: "pd.Series[Any]") -> Bands:
        """Return each cell's band."""
        return self._locate_span(self._unchecked_span(column))

    def _locate_span(self, span: Span) -> Bands:
        bands = self.locate_numbers(span.least)
        if span.most is not span.least:
            bands[bands != self.locate_numbers(span.most)] = self.n_bands + 1
        return bands

    def locate_numbers(self, values: Floats) -> Bands:
        """Return the band of each number; NaN is not recorded."""
        values = np.ascontiguousarray(values)
        bands = bands_between(self.edges, values)
        low, high = self.limits
        bands[(values < low) | (values > high)] = self.n_bands + 1
        return bands


class LevelItem(LevelFields, _GroupedItem):
    """A category whose levels are grouped into bands.

    >>> item = LevelItem(variable="oxygen", groups=(("no",), ("yes",)), points=(0, 2))
    >>> item.locate(pd.Series([True, " No", "1.0", None, "mask"])).tolist()
    [1, 0, 1, 2, 3]
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_levels(self.levels)
        return self._check_points(len(self.groups), f"has {len(self.groups)} groups of levels")

    @cached_property
    def input(self) -> LevelInput:
        """The column that the item reads."""
        shared = {field: getattr(self, field) for field in LevelFields.model_fields}
        return LevelInput.model_construct(**shared, levels=self.levels, other=self.other is not None)

    @property
    def inputs(self) -> dict[str, Input]:
        return {self.variable: self.input}

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(level for group in self.groups for level in group)

    @property
    def band_points(self) -> tuple[float, ...]:
        return self.points if self.other is None else (*self.points, self.other)

    @property
    def band_texts(self) -> Sequence[str]:
        joiner = "; " if any("," in self.level_text(level) for level in self.levels) else ", "
        texts = [joiner.join(map(self.level_text, group)) for group in self.groups]
        return texts if self.other is None else [*texts, "any other"]

    def look_up(self, values: Values) -> Lookup:
        return self.with_points(self._locate_positions(Span.of(values[self.variable]).least))

    def locate(self, column: "pd.Series[Any]") -> Bands:
        """Return each cell's band."""
        codes, cells = distinct_cells(column)
        return self.locate_levels(cells)[codes]

    def locate_levels(self, levels: Sequence[Any]) -> Bands:
        """Return the band of each level, and then that of a gap, so that code -1 finds it."""
        return self._locate_positions(self.input.read_levels(levels))

    def _locate_positions(self, positions: Floats) -> Bands:
        own = [band for band, group in enumerate(self.groups) for _ in group]
        # An unlisted level has position -1, which finds the last band.
        bands = np.array([*own, self.n_bands, self.n_bands + 1, self.n_bands - 1], np.uint8)
        gap = len(own)
        return bands[np.where(np.isnan(positions), gap, positions.clip(max=gap + 1)).astype(np.intp)]


ColumnItem = NumericItem | LevelItem
ExpressionItem = RatioItem | CountItem | HighestItem
Item = ColumnItem | ExpressionItem


_KIND_OF_KEY = {"groups": "levels"} | {kind: kind for kind in ("levels", "ratio", "count", "highest")}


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


def scored_names(items: Sequence[Item]) -> list[str]:
    """Return the inputs that items read, in order."""
    read = ((item.variable,) if isinstance(item, ColumnItem) else item.variables for item in items)
    return list(dict.fromkeys(name for names in read for name in names))
