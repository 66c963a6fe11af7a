"""What happened to each patient, for the three kinds of outcome."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from autoscore.card.risk import Outcome
from autoscore.card.values import Floats
from autoscore.data.columns import Rows


@dataclass(frozen=True, eq=False)
class Binary:
    """Whether each patient had the event."""

    event: NDArray[np.bool_]
    outcome: Outcome = field(default_factory=Outcome)

    def __len__(self) -> int:
        return len(self.event)

    @property
    def strata(self) -> NDArray[np.int8]:
        """The classes that a split keeps in proportion."""
        return self.event.view(np.int8)

    def take(self, rows: Rows) -> Self:
        return replace(self, event=self.event[rows])


@dataclass(frozen=True, eq=False)
class Ordinal:
    """Each patient's grade, as a position in `outcome.grades`: 0 is the best."""

    grade: NDArray[np.int8]
    outcome: Outcome

    def __len__(self) -> int:
        return len(self.grade)

    @property
    def event(self) -> NDArray[np.bool_]:
        """Whether the patient had the worst grade, wherever events are counted."""
        worst: NDArray[np.bool_] = self.grade == len(self.outcome.grades) - 1
        return worst

    @property
    def strata(self) -> NDArray[np.int8]:
        return self.grade

    def take(self, rows: Rows) -> Self:
        return replace(self, grade=self.grade[rows])


@dataclass(frozen=True, eq=False)
class Survival:
    """Each patient's follow-up time, and whether it ended in the event."""

    time: Floats
    event: NDArray[np.bool_]
    outcome: Outcome

    def __len__(self) -> int:
        return len(self.time)

    @property
    def strata(self) -> NDArray[np.int8]:
        return self.event.view(np.int8)

    def take(self, rows: Rows) -> Self:
        return replace(self, time=self.time[rows], event=self.event[rows])


Observed = Binary | Ordinal | Survival
