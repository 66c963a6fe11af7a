"""Conditions as they are evaluated: five kinds of test, in the three-valued logic of SQL's NULL.

Every export translates these, and nothing else of a condition.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import HUGE, Floats, Mask


class Span(NamedTuple):
    """The least and the most that each patient's number can be. They differ for a limit such as <0.01."""

    least: Floats
    most: Floats

    @classmethod
    def of(cls, values: "Floats | Span") -> "Span":
        return values if isinstance(values, Span) else cls(values, values)

    @property
    def is_limit(self) -> Mask:
        return self.least < self.most


# Per input, its numbers or the positions of its levels. NaN is not recorded and inf is refused.
# To a test, both are gaps.
Values = Mapping[str, Floats | Span]

# In this order, "and" is the minimum and "or" the maximum.
FALSE, UNKNOWN, TRUE = 0, 1, 2
Truth = NDArray[np.int8]

OVER_ZERO = HUGE


def _truth(true: Mask, false: Mask) -> Truth:
    return np.asarray(UNKNOWN + true.view(np.int8) - false.view(np.int8), np.int8)


@dataclass(frozen=True)
class Value:
    """An input's number."""

    variable: str

    def span(self, values: Values) -> Span:
        """Return the least and the most that the quantity can be; NaN if it is unknown."""
        return Span(*(np.where(np.isinf(end), np.nan, end) for end in Span.of(values[self.variable])))


@dataclass(frozen=True)
class Ratio:
    """One number over another, unrounded. Over zero it is above every bound; 0/0, or a limit, is unknown."""

    numerator: str
    denominator: str

    def span(self, values: Values) -> Span:
        spans = (Value(name).span(values) for name in (self.numerator, self.denominator))
        above, below = (np.where(span.is_limit, np.nan, span.least) for span in spans)
        with np.errstate(all="ignore"):
            ratio = np.where(below == 0, np.abs(above / below), above / below).clip(-OVER_ZERO, OVER_ZERO)
        return Span(ratio, ratio)


@dataclass(frozen=True)
class Count:
    """How many tests hold: at least those that are true, and at most those that are not false."""

    tests: "tuple[Test, ...]"

    def span(self, values: Values) -> Span:
        truths = np.array([test.truth(values) for test in self.tests])
        return Span(*(held.sum(axis=0, dtype=np.float64) for held in (truths == TRUE, truths != FALSE)))


Quantity = Value | Ratio | Count


@dataclass(frozen=True)
class Within:
    """`low <= quantity < high`. Either end may be open."""

    quantity: Quantity
    low: float | None
    high: float | None

    def truth(self, values: Values) -> Truth:
        least, most = self.quantity.span(values)
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return _truth((least >= low) & (most < high), (most < low) | (least >= high))


@dataclass(frozen=True)
class Among:
    """An input's level is at one of these positions."""

    variable: str
    positions: tuple[int, ...]

    def truth(self, values: Values) -> Truth:
        positions = Span.of(values[self.variable]).least
        among = np.isin(positions, self.positions)
        return _truth(among, np.isfinite(positions) & ~among)


@dataclass(frozen=True)
class Recorded:
    """An input has a value or, if `recorded` is false, has none. This is never unknown."""

    variable: str
    recorded: bool

    def truth(self, values: Values) -> Truth:
        holds = np.isfinite(Span.of(values[self.variable]).least) == self.recorded
        return _truth(holds, ~holds)


@dataclass(frozen=True)
class AllOf:
    tests: "tuple[Test, ...]"

    def truth(self, values: Values) -> Truth:
        return reduce(np.minimum, (test.truth(values) for test in self.tests))


@dataclass(frozen=True)
class AnyOf:
    tests: "tuple[Test, ...]"

    def truth(self, values: Values) -> Truth:
        return reduce(np.maximum, (test.truth(values) for test in self.tests))


Test = Within | Among | Recorded | AllOf | AnyOf
