"""What every kind of item shares: bands, their printed ranges, and their points."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from autoscore.card.cells import Floats, number_text
from autoscore.card.inputs import Input, Measurement, Named, places_of
from autoscore.card.logic import Values

MOST_BANDS = 250
MOST_POINTS = 10_000


def _whole_or_half(points: float) -> float:
    if abs(points) > MOST_POINTS or points % 0.5:
        raise ValueError(f"points are whole or halves, and at most {MOST_POINTS:,} either side of 0")
    return plain_number(points)


def plain_number(points: float) -> float:
    """Return whole points as an int, so that they are printed and saved without a decimal."""
    return float(points) if points % 1 else int(points)


# A derived card has `Points`. A published or typed-in one may have halves and negatives.
Points = Annotated[int, Field(ge=0, le=MOST_POINTS)]
AnyPoints = Annotated[int | float, AfterValidator(_whole_or_half)]
Cuts = Annotated[tuple[Measurement, ...], Field(description="The lowest value of each band but the first.")]

# A patient's band on one item. With n bands, n means not recorded and n + 1 means refused.
Bands = NDArray[np.uint8]
# Points per patient: int16 where all are whole, else float64.
Scores = NDArray[Any]


class Band(NamedTuple):
    """One printed line of an item."""

    text: str
    points: float


class Lookup(NamedTuple):
    """Each patient's band and points on one item, and the points possible once the gaps are filled.

    The points count a refused value as not recorded, and a gap without a rule as few as it can.
    """

    bands: Bands
    points: Scores
    lowest: Scores
    highest: Scores


class BandedItem(Named):
    """An item: its bands, and what a gap scores."""

    missing: AnyPoints | None = Field(
        default=None, description="Points if not recorded; null gives no total."
    )
    missing_rule: Literal["given", "learned", "typical"] = Field(
        default="given",
        description="`missing` was set by hand, learned from gaps, or is the typical patient's.",
    )

    @property
    @abstractmethod
    def band_texts(self) -> Sequence[str]:
        """The printed words of each band."""

    @property
    @abstractmethod
    def band_points(self) -> tuple[float, ...]:
        """The points of each band."""

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Input]:
        """The columns that the item reads, by name."""

    @abstractmethod
    def look_up(self, values: Values) -> Lookup:
        """Band and score patients, given the values that each of `inputs` has read."""

    @property
    def bands(self) -> tuple[Band, ...]:
        """The printed lines, without the one for "not recorded"."""
        return tuple(map(Band, self.band_texts, self.band_points))

    @property
    def n_bands(self) -> int:
        return len(self.band_points)

    @property
    def possible_points(self) -> tuple[float, ...]:
        return self.band_points if self.missing is None else (*self.band_points, self.missing)

    @property
    def min_points(self) -> float:
        return min(self.possible_points)

    @property
    def max_points(self) -> float:
        return max(self.possible_points)

    @cached_property
    def has_halves(self) -> bool:
        return any(points % 1 for points in (*self.band_points, self.missing or 0))

    def points_of(self, bands: Bands) -> Scores:
        """Return the points of bands, where a gap is all or nothing, as it is in a single column."""
        return self._by_band(self.missing or 0).take(bands)

    def with_points(self, bands: Bands) -> Lookup:
        """Return what follows from bands, where a gap is all or nothing."""
        lowest, highest = (self._by_band(end).take(bands) for end in (self.min_points, self.max_points))
        return Lookup(bands, self.points_of(bands), lowest, highest)

    def _by_band(self, gap: float) -> Scores:
        return np.array([*self.band_points, gap, gap], np.float64 if self.has_halves else np.int16)


class _Points(Named):
    points: tuple[AnyPoints, ...] = Field(max_length=MOST_BANDS)


# The order of an item's bases gives the order of its fields, which is part of a card's version.
class ListedItem(BandedItem, _Points):
    """An item that lists the points of its bands."""

    @property
    def band_points(self) -> tuple[float, ...]:
        return self.points

    def _check_points(self, needed: int, reason: str) -> Self:
        if len(self.points) != needed:
            raise ValueError(
                f"{self.variable!r} {reason}, so it needs {needed} points, not {len(self.points)}"
            )
        if 0 not in self.possible_points:
            raise ValueError(f"{self.variable!r} needs a band of 0 points: take {self.min_points} from each")
        return self

    def _check_cuts(self, cuts: Sequence[float]) -> Self:
        if any(lower >= upper for lower, upper in pairwise(cuts)):
            raise ValueError(f"the cut-offs of {self.variable!r} must rise, with no repeats")
        return self._check_points(len(cuts) + 1, f"has {len(cuts)} cut-offs")


def bands_between(edges: Sequence[float], values: Floats) -> Bands:
    """Return the number of edges at or below each value, and one past the last band for NaN."""
    bands = np.isnan(values).view(np.uint8) * np.uint8(len(edges) + 1)
    for edge in edges:
        bands += (values >= edge).view(np.uint8)
    return bands


def range_texts(
    cuts: Sequence[float], decimals: int | None, accepted: tuple[float | None, float | None] = (None, None)
) -> list[str]:
    """Return the printed range of each band.

    >>> range_texts([38.1, 39.1], 1), range_texts([2], None)
    (['38.0 or less', '38.1-39.0', '39.1 or more'], ['under 2', '2 or more'])
    """
    places = places_of(decimals, *cuts)
    stepped = decimals is not None and places <= 6

    def show(value: float) -> str:
        return f"{value + 0:.{places}f}" if stepped else number_text(value)

    def text(start: float | None, stop: float | None) -> str:
        if stop is None:
            if start is None:
                return "any recorded value"
            return show(start) if start == accepted[1] else f"{show(start)} or more"
        if not stepped:
            return f"under {show(stop)}" if start is None else f"{show(start)} to under {show(stop)}"
        last = round(stop - 10.0**-places, places)
        if start is None and last == accepted[0] == 0 and places:  # It holds results such as "<0.01".
            return f"under {show(stop)}"
        if last == (accepted[0] if start is None else start):
            return show(last)
        if start is None:
            return f"{show(last)} or less"
        return f"{show(start)}{' to ' if start < 0 else '-'}{show(last)}"

    return [text(start, stop) for start, stop in pairwise((None, *cuts, None))]
