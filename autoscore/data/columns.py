"""Predictor columns as the data check hands them on: read, cleaned and described."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.items import Measurement
from autoscore.card.schema import Frozen, Name, Text

# Positions of rows, or a mask over them.
Rows = NDArray[Any]


class Declared(Frozen):
    """What a user says of a column, in place of what would be recognised from its name and values."""

    kind: Literal["numeric", "levels"] | None = None
    label: Text | None = None
    unit: Text | None = None
    vital: Name | None = None
    accepted: tuple[Measurement, Measurement] | None = None
    level_labels: dict[Name, Name] = {}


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

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])


Column = NumericColumn | LevelColumn
