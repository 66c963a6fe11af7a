"""The items that have an expression: a ratio, a count of conditions, and the highest of several."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, PrivateAttr, model_validator

from autoscore.card.bands import (
    AnyPoints,
    BandedItem,
    Bands,
    Cuts,
    ListedItem,
    Lookup,
    bands_between,
    range_texts,
)
from autoscore.card.cells import Mask
from autoscore.card.conditions import MOST_CONDITIONS, Condition, just_under, number_inputs, variables_of
from autoscore.card.inputs import Decimals, Input, Inputs
from autoscore.card.logic import FALSE, TRUE, Count, Ratio, Span, Test, Values
from autoscore.card.schema import NOT_EMPTY, Name

NONE_OF_THESE = "none of these"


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

    def _refused(self, values: Values, undecided: Mask | bool) -> Mask:
        """Return the rows with a refused input, or with a limit where the points are `undecided`."""
        spans = [Span.of(values[name]) for name in self.variables]
        return np.asarray(
            np.any([np.isinf(span.least) | (span.is_limit & undecided) for span in spans], axis=0)
        )


class RatioItem(_ExpressionItem, ListedItem):
    """One measurement over another, such as the shock index, cut into bands."""

    kind: Literal["ratio"] = "ratio"
    ratio: tuple[Name, Name] = Field(description="The numerator and the denominator.")
    cuts: Cuts
    decimals: Decimals = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._check_cuts(self.cuts)

    def _check_inputs(self) -> None:
        number_inputs(list(self.inputs.values()))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.ratio

    @property
    def quantity(self) -> Ratio:
        return Ratio(*self.ratio)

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
        return np.asarray(np.all([end == 0 for name in self.ratio for end in Span.of(values[name])], axis=0))

    def look_up(self, values: Values) -> Lookup:
        bands = bands_between(self.edges, self.quantity.span(values)[0])
        bands[self._refused(values, True) | self.is_undefined(values)] = self.n_bands + 1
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

    @cached_property
    def tests(self) -> tuple[Test, ...]:
        """The conditions, as they are evaluated."""
        return tuple(condition.test(self.inputs, in_item=True) for condition in self.conditions)

    @property
    def texts(self) -> list[str]:
        """The conditions, as they are printed."""
        return [condition.words(self.inputs) for condition in self.conditions]

    def _check_inputs(self) -> None:
        _ = self.tests  # Compiling a condition checks it against its inputs.

    @property
    def possible_points(self) -> tuple[float, ...]:
        """A gap scores `missing` only where that lies within what the conditions allow."""
        low, high = min(self.band_points), max(self.band_points)
        return tuple(points for points in super().possible_points if low <= points <= high)

    def look_up(self, values: Values) -> Lookup:
        bands, worst = self._possible_bands(values)
        lowest, highest = self.points_of(bands), self.points_of(worst)
        bands[lowest != highest] = self.n_bands
        bands[self._refused(values, lowest != highest)] = self.n_bands + 1
        points = lowest if self.missing is None else np.maximum(lowest, np.minimum(highest, self.missing))
        return Lookup(bands, points, lowest, highest)


class CountItem(_ConditionsItem, ListedItem):
    """How many conditions hold, cut into bands. A checklist has a point for each."""

    kind: Literal["count"] = "count"
    count: Annotated[tuple[Condition, ...], NOT_EMPTY] = Field(max_length=MOST_CONDITIONS)
    cuts: tuple[PositiveInt, ...] = Field(description="The lowest count of each band but the first.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if max(self.cuts, default=0) > len(self.count):
            raise ValueError(
                f"{self.variable!r} counts {len(self.count)} conditions, so no cut-off is higher"
            )
        if any(fewer > more for fewer, more in pairwise(self.points)):
            raise ValueError(f"the points of {self.variable!r} must not fall as the count rises")
        return self._check_cuts(self.cuts)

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
