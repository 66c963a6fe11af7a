"""Predictor columns as the data check hands them on, and a quick look at a sample of their values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from autoscore.card.cells import NO, YES, Floats, Mask, cell_text, level_key, level_spellings
from autoscore.card.inputs import Measurement
from autoscore.card.schema import Frozen, Name, Text
from autoscore.card.units import catalogue
from autoscore.data.privacy import can_show, patients_by_group

# Positions of rows, or a mask over them.
Rows = NDArray[Any]

SAMPLE = 600
# What files hold in place of a value that was not recorded.
_HIGH_SENTINELS = (99, 777, 888, 998, 999, 999.9, 9998, 9999, 99999, 999999)
SENTINELS = (-99999, -9999, -999, -99, -88, -77, -9, -8, -7, -1, *_HIGH_SENTINELS)
# These are also taken for codes where they form a pile, or stand beside a flag.
CODES = frozenset([0, 9, 77, 88, 97, 98, 99.9, 555, 666, 997, 8888, *SENTINELS])
FLAG_CODES = CODES - {0} | {8}
_SCALES = 10.0 ** np.arange(5)[:, None]


class Declared(Frozen):
    """What a user says of a column, in place of what would be recognised from its name and values."""

    kind: Literal["numeric", "levels"] | None = None
    label: Text | None = None
    unit: Text | None = None
    # A key of the catalogue, or "none". `vital` says the same, and is the older spelling.
    measurement: Name | None = None
    vital: Name | None = None
    accepted: tuple[Measurement, Measurement] | None = None
    level_labels: dict[Name, Name] = {}
    # Further cells that mean "not recorded". An empty list says that there are none to be guessed either.
    unknown: tuple[Annotated[Name, BeforeValidator(cell_text)], ...] | None = None

    @property
    def holds(self) -> str | None:
        """The measurement that is declared, under either key."""
        return self.measurement or self.vital


@dataclass(frozen=True, eq=False)
class NumericColumn:
    """A measurement. Gaps and impossible values are NaN; `values` may be a view of the user's table."""

    name: str
    values: Floats
    label: str = ""
    unit: str = ""
    decimals: int | None = None
    accepted: tuple[float | None, float | None] = (None, None)
    # A key of the catalogue, or "". The unit of a test may still be unknown.
    measurement: str = ""
    # The lowest and highest cut-off, both allowed, that no limit such as "<0.01" or "90+" spans.
    cut_range: tuple[float, float] = (-math.inf, math.inf)
    # Cells that mean "not recorded" in this column alone, here and on a card.
    unknown: tuple[str, ...] = ()
    # The numbers that are gaps in fitting. Unless they are also `unknown`, a card never takes them for gaps.
    sentinels: tuple[float, ...] = ()

    def take(self, rows: Rows) -> Self:
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class LevelColumn:
    """A category or a flag. `codes` index `levels`, and are -1 in gaps."""

    name: str
    codes: NDArray[np.int16]
    levels: tuple[str, ...]
    label: str = ""
    unit: str = ""
    level_labels: dict[str, str] = field(default_factory=dict)
    measurement: str = ""
    unknown: tuple[str, ...] = ()
    # The levels that the user wrote in a declaration.
    named: tuple[str, ...] = ()

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])

    def showable(self, patients: Rows | None = None) -> Mask:
        """Say which levels a card may hold: those of ten patients or more, the user's words, and ours."""
        scales = (word for known in catalogue().values() for word in known.levels)
        public = {*YES, *NO, "female", "male", *scales, *map(level_key, self.named)}
        common = can_show(patients_by_group(self.codes, len(self.levels), patients))
        return np.where(common, True, [level_key(level) in public for level in self.levels])


Column = NumericColumn | LevelColumn


def meaning_among(meanings: Mapping[str, str]) -> Callable[[Any], str | None]:
    """Return a function that gives a cell's meaning, matching it to the listed values as a card would.

    >>> meaning = meaning_among({"1": "admitted", "Home": "discharged"})
    >>> meaning("1.0"), meaning(" HOME"), meaning("2")
    ('admitted', 'discharged', None)
    """
    by_position = dict(enumerate(meanings.values()))
    spellings = level_spellings(list(meanings))
    return lambda cell: by_position.get(spellings.get(level_key(cell), -1))


def stride(rows: int, size: int = SAMPLE) -> slice:
    """Return evenly spread rows. The step is odd, so as not to fall in with pairs of rows."""
    return slice(None, None, rows // size | 1)


@dataclass(frozen=True, eq=False)
class Glance:
    """A column's exact ends, with a sorted sample and the number of different values in it."""

    low: float
    high: float
    sample: Floats
    distinct: int

    @property
    def decimals(self) -> int | None:
        """The decimals to which nearly all values are recorded; None if they are not rounded."""
        scaled = self.sample * _SCALES
        inexact = (np.abs(scaled - np.rint(scaled)) > 1e-7).sum(axis=1).tolist()
        tiny = max(-self.low, self.high) < 1e-4
        fitting = (places for places, count in enumerate(inexact) if count <= len(self.sample) // 50)
        return None if tiny else next(fitting, None)

    @property
    def whole(self) -> bool:
        return self.low % 1 == self.high % 1 == 0 and bool((self.sample == np.rint(self.sample)).all())


def glance_at(values: Floats) -> Glance:
    sample = values[stride(len(values))]
    sample = sample[np.isfinite(sample)]
    if len(sample) < min(SAMPLE // 6, len(values) // 2):
        sample = values[np.isfinite(values)]
        sample = sample[stride(len(sample))]
    sample = np.sort(sample)
    distinct = int(np.count_nonzero(sample[1:] != sample[:-1])) + bool(len(sample))
    low, high = (float(end.reduce(values, initial=np.nan)) for end in (np.fmin, np.fmax))
    return Glance(low, high, sample, distinct)
