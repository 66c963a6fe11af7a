"""Visits put into days, weeks, months or years."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.data.privacy import FEWEST_PATIENTS
from autoscore.evaluate.names import date_precision
from autoscore.evaluate.ranks import Codes, ratio

Unit = Literal["day", "week", "month", "year"]

FEWEST_DESCRIBED, precision = FEWEST_PATIENTS, date_precision  # BRIDGE
_FEWEST_EARLY = 500
_LONGEST_SPAN_IN_DAYS: dict[Unit, int] = {"day": 35, "week": 550, "month": 2200}
_CODES = {"day": "D", "month": "M", "year": "Y"}


@dataclass(frozen=True, eq=False)
class Calendar:
    """The periods in order, and each visit's position among them. A week is labelled by its Monday.

    `covered` is the share of each period that lies between the first visit and the last.
    """

    unit: Unit
    labels: tuple[str, ...]
    period: Codes
    covered: Floats

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def whole(self) -> NDArray[np.bool_]:
        return self.covered >= 0.9

    def sums(self, values: NDArray[Any] | None = None) -> Floats:
        """Add up a value of each visit by period, or count the visits."""
        return np.bincount(self.period, values, len(self)).astype(np.float64)

    def means(self, values: NDArray[Any], counted: NDArray[Any] | None = None) -> Floats:
        """Average a value by period, leaving out NaN. `counted` is a mask or weights."""
        known = ~np.isnan(values)
        weights = known if counted is None else known * counted
        means = ratio(self.sums(np.where(known, values, 0) * weights), self.sums(weights))
        return np.where(self.sums(weights > 0) >= FEWEST_DESCRIBED, means, np.nan)

    def early(self) -> int:
        """Return how many periods make the start of the stream: a sixth, or up to half if they are small."""
        enough = int(np.searchsorted(self.sums().cumsum(), _FEWEST_EARLY)) + 1
        return max(1, len(self) // 6, min(enough, len(self) // 2))

    def span(self, first: int, last: int) -> str:
        """Name a run of periods, both ends included."""
        prefix = "" if self.unit != "week" else "the week of " if first == last else "the weeks of "
        return prefix + " to ".join(dict.fromkeys((self.labels[first], self.labels[last])))


def calendar_of(dates: NDArray[np.datetime64], unit: Unit | None = None) -> Calendar:
    """Put dates, which have no gaps, into periods. Without a unit, it is chosen from their span.

    >>> calendar_of(np.array(["2024-01-07", "2024-01-08", "2024-01-28"], "M8[D]"), "week").labels
    ('2024-01-01', '2024-01-08', '2024-01-15', '2024-01-22')
    """
    days = dates.astype("M8[D]")
    unit = unit or _usual_unit(days)
    # NumPy's weeks start on a Thursday.
    code, day = "W" if unit == "week" else _CODES[unit], np.timedelta64(1, "D")
    lead = 3 * day if unit == "week" else 0 * day
    numbers = (days + lead).astype(f"M8[{code}]").astype(np.int64)
    held = np.unique(numbers)
    # Empty periods are shown, unless a stray date would make most of them so.
    if held[-1] - held[0] < 3 * len(held):
        held = np.arange(held[0], held[-1] + 1)
    starts, stops = ((held + step).astype(f"M8[{code}]").astype("M8[D]") - lead for step in (0, 1))
    covered = (np.minimum(stops, days.max() + day) - np.maximum(starts, days.min())) / (stops - starts)
    if (days == starts[period := np.searchsorted(held, numbers)]).all():
        covered = np.ones(len(held))  # The dates only name their periods, as bare years do.
    labels = starts if unit == "week" else starts.astype(f"M8[{code}]")
    return Calendar(unit, tuple(map(str, labels)), period, covered)


def _usual_unit(days: NDArray[np.datetime64]) -> Unit:
    if (given := date_precision(days)) != "D":
        return "year" if given == "Y" else "month"
    first, last = np.percentile(days.astype(np.int64), [0.5, 99.5])
    return next((unit for unit, most in _LONGEST_SPAN_IN_DAYS.items() if last - first <= most), "year")
