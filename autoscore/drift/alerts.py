"""One change in one period, and how it is put in words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import floor, log10
from typing import Literal, NamedTuple

import numpy as np

from autoscore.drift.shifts import WIDTHS, Shift

Kind = Literal["patients", "outcomes", "recording"]
KINDS: dict[Kind, str] = {
    "recording": "The recording changed",
    "patients": "The patients changed",
    "outcomes": "The same patients now fare differently",
}


class Alert(NamedTuple):
    """A row of alerts.csv, but that `period` is a position in the calendar."""

    period: int
    variable: str
    kind: Kind
    signal: str
    detail: str
    observed: float
    expected: float
    z: float
    periods_pooled: int
    level: str = ""


class Reading(NamedTuple):
    """What a signal showed in one window."""

    observed: float
    expected: float
    size: float


@dataclass(frozen=True, eq=False)
class Signal:
    """Something that is tested in every period, and the sentence for when it has shifted."""

    variable: str
    kind: Kind
    name: str
    shift: Shift
    sentence: Callable[[Reading], str]
    level: str = ""

    def alerts(self, limit: float, least_size: float = 1.0) -> Iterator[Alert]:
        shift, windows = self.shift, self.shift.windows(limit, least_size)
        for period in np.flatnonzero(windows >= 0).tolist():
            at = windows[period], period
            reading = Reading(float(shift.observed[at]), float(shift.expected[at]), float(shift.size[at]))
            pooled = min(WIDTHS[windows[period]], period + 1)
            head = period, self.variable, self.kind, self.name
            yield Alert(*head, self.sentence(reading), *reading[:2], float(shift.z[at]), pooled, self.level)


def share_text(share: float) -> str:
    """Print a share of visits, which unlike a risk can be none or all.

    >>> share_text(0), share_text(0.034), share_text(0.256), share_text(1)
    ('0%', '3.4%', '26%', '100%')
    """
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def from_to(reading: Reading, show: Callable[[float], str] = share_text) -> str:
    """Say which way something moved, and how far.

    >>> from_to(Reading(0.3, 0.2, 1.5))
    'rose from 20% to 30%'
    """
    verb = "rose" if reading.observed > reading.expected else "fell"
    return f"{verb} from {show(reading.expected)} to {show(reading.observed)}"


def mean_from_to(reading: Reading) -> str:
    """Print two means finely enough to show two figures of their difference.

    >>> mean_from_to(Reading(36.912, 36.75, 1.5))
    'rose from 36.75 to 36.91'
    """
    places = min(max(1 - floor(log10(abs(reading.observed - reading.expected) or 1)), 0), 8)
    return from_to(reading, f"{{:,.{places}f}}".format)
