"""How an alert is raised: visits are put in periods, and a share or a mean is tested in each.

Each period is tested alone and pooled with the periods before it, so that small periods still add up to
evidence. Arrays of results have a row for each of `WIDTHS` and a column for each period.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import floor, log10
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autoscore.card.cells import Floats, Mask
from autoscore.data.privacy import can_show
from autoscore.evaluate.names import date_precision
from autoscore.evaluate.ranks import Codes, ratio

Unit = Literal["day", "week", "month", "year"]
Kind = Literal["patients", "outcomes", "recording"]
KINDS: dict[Kind, str] = {
    "recording": "The recording changed",
    "patients": "The patients changed",
    "outcomes": "The same patients now fare differently",
}

_FEWEST_EARLY = 500
_LONGEST_SPAN_IN_DAYS: dict[Unit, int] = {"day": 35, "week": 550, "month": 2200}
_CODES = {"day": "D", "month": "M", "year": "Y"}
WIDTHS = (1, 2, 4, 8)
# The least shift worth an alert, in standard deviations of the reference or, for a share, as Cohen's h.
LEAST_SHIFT = 0.15
# The chance that a steady stream passes any test of one family, before sizes are looked at.
FALSE_ALARM = 0.01
FEWEST_TESTED = 20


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
        return np.where(can_show(self.sums(weights > 0)), means, np.nan)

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


class Reference(NamedTuple):
    """A share or mean in the reference, and the number of visits behind it."""

    mean: float
    visits: float
    sd: float = 0.0


@dataclass(frozen=True, eq=False)
class Shift:
    """How far each window is from the reference. A `size` of 1 or -1 is the least worth an alert."""

    observed: Floats
    expected: Floats
    size: Floats
    z: Floats

    def windows(self, limit: float, least_size: float = 1.0) -> Codes:
        """Return the shortest window in which each period is shifted, as a row of the arrays, or -1."""
        with np.errstate(invalid="ignore"):
            # A period must show half of its window's shift itself, so that a past spike does not linger.
            shown = self.size[0] * np.sign(self.size) >= np.abs(self.size) / 2
            found = (np.abs(self.z) >= limit) & (np.abs(self.size) >= least_size) & shown
        return np.where(found.any(axis=0), found.argmax(axis=0), -1)


def z_limit(shifts: Sequence[Shift]) -> float:
    """Return the z that allows for every test of a family: all its signals, periods and windows."""
    tests = 0
    for shift in shifts:
        periods = np.flatnonzero(~np.isnan(shift.size[0]))
        # A window that reaches back past the first period repeats a shorter one.
        tests += sum(int((periods - periods[:1] >= width // 2).sum()) for width in WIDTHS)
    return -NormalDist().inv_cdf(FALSE_ALARM / 2 / max(tests, 1))


def trailing(by_period: Floats) -> Floats:
    """Add up each period with those before it, for each width.

    >>> trailing(np.array([1.0, 2.0, 3.0]))[1].tolist()
    [1.0, 3.0, 5.0]
    """
    return np.stack([np.convolve(by_period, np.ones(width))[: len(by_period)] for width in WIDTHS])


class Windows:
    """The tests, for one stream of visits.

    Visits of one patient are alike, so variances grow by Kish's design effect. The card does not say how
    often its development patients came back: unless `early` rows are the reference, it is taken that they
    did so as often as in the whole stream.
    """

    def __init__(self, calendar: Calendar, patients: Codes | None, early: Mask | None = None) -> None:
        self.calendar, self._patients = calendar, patients
        self._others = np.zeros((len(WIDTHS), len(calendar)))
        self._others_in_reference = self._others_in_all = 0.0
        if patients is not None:
            self._others = _other_visits_by_window(calendar, patients)
            self._others_in_all = _other_visits(patients)
            self._others_in_reference = _other_visits(patients if early is None else patients[early])

    def sums(self, values: NDArray[Any]) -> Floats:
        return trailing(self.calendar.sums(values))

    def design_effects(self, values: NDArray[Any], counted: Mask) -> tuple[Floats, float]:
        """Return how many times repeat visits widen the variance of each window, and of the reference."""
        likeness = 0.0
        if self._patients is not None and self._others_in_all:
            values = np.where(counted, values, 0.0)
            means = self.calendar.sums(values) / np.maximum(self.calendar.sums(counted), 1)
            residuals = (values - means[self.calendar.period]) * counted
            if (spread := np.square(residuals).sum()) > 1e-12:
                effect = np.square(np.bincount(self._patients, residuals)).sum() / spread
                likeness = float(np.clip((effect - 1) / self._others_in_all, 0, 1))
            else:
                likeness = 1.0
        return 1 + likeness * self._others, 1 + likeness * self._others_in_reference

    def share(self, hit: Mask, counted: Mask, reference: Reference) -> Shift:
        """Test the share of the counted visits that are hit."""
        visits = self.sums(counted)
        share = ratio(self.sums(hit & counted), visits)
        own, theirs = self.design_effects(hit, counted)
        z = likelihood_ratio_z(share, visits / own, reference.mean, reference.visits / theirs)
        size = 2 * (np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(reference.mean)))
        return _tested(share, reference, size, z, visits)

    def mean(self, values: Floats, counted: Mask, reference: Reference) -> Shift:
        """Test the mean of the counted visits. The wider of the two spreads is used, so outliers do no harm."""
        counted = counted & ~np.isnan(values)
        apart = np.where(counted, values - reference.mean, 0).clip(-1e100, 1e100)
        visits = self.sums(counted)
        shift = ratio(self.sums(apart), visits)
        variance = np.maximum(ratio(self.sums(apart**2), visits) - shift**2, reference.sd**2)
        own, theirs = self.design_effects(apart, counted)
        error = ratio(variance * own, visits) + ratio(reference.sd**2 * theirs, reference.visits)
        size = ratio(shift, reference.sd or np.sqrt(variance))
        return _tested(reference.mean + shift, reference, size, ratio(shift, np.sqrt(error)), visits)


def _tested(observed: Floats, reference: Reference, size: Floats, z: Floats, visits: Floats) -> Shift:
    enough = (visits >= FEWEST_TESTED) & (reference.visits >= FEWEST_TESTED)
    expected = np.full_like(observed, reference.mean)
    return Shift(observed, expected, size / LEAST_SHIFT, np.where(enough, z, np.nan))


def likelihood_ratio_z(share: Floats, visits: Floats, other: ArrayLike, other_visits: ArrayLike) -> Floats:
    """Compare two shares by the signed root of the G statistic, which holds up for rare things."""
    shares, sizes = (share, np.asarray(other)), (visits, np.asarray(other_visits))
    pooled = ratio(shares[0] * sizes[0] + shares[1] * sizes[1], sizes[0] + sizes[1])
    deviance = np.zeros_like(share)
    with np.errstate(divide="ignore", invalid="ignore"):
        for part, size in zip(shares, sizes, strict=True):
            for own, common in ((part, pooled), (1 - part, 1 - pooled)):
                deviance = deviance + np.where(own > 0, 2 * size * own * np.log(own / common), 0)
    z: Floats = np.sign(share - shares[1]) * np.sqrt(np.maximum(deviance, 0))
    return z


def _other_visits(patients: Codes) -> float:
    """Return how many other visits a visit's patient has, on average."""
    return float(np.square(np.bincount(patients).astype(np.float64)).sum() / max(len(patients), 1) - 1)


def _other_visits_by_window(calendar: Calendar, patients: Codes) -> Floats:
    cells, visits = np.unique(patients.astype(np.int64) * len(calendar) + calendar.period, return_counts=True)
    patient, period = np.divmod(cells, len(calendar))
    # Ordered pairs of one patient's visits, by the periods between them and the period of the later.
    pairs = np.zeros((WIDTHS[-1], len(calendar)))
    np.add.at(pairs[0], period, visits * (visits - 1))
    for lag in range(1, WIDTHS[-1]):
        apart = period[lag:] - period[:-lag]
        near = (patient[lag:] == patient[:-lag]) & (apart < WIDTHS[-1])
        np.add.at(pairs, (apart[near], period[lag:][near]), 2 * (visits[lag:] * visits[:-lag])[near])
    within = [
        np.sum(
            [np.convolve(pairs[gap], np.ones(width - gap))[: len(calendar)] for gap in range(width)], axis=0
        )
        for width in WIDTHS
    ]
    others: Floats = np.stack(within) / np.maximum(trailing(calendar.sums()), 1)
    return others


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


class Departure(NamedTuple):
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
    sentence: Callable[[Departure], str]
    level: str = ""

    def alerts(self, limit: float, least_size: float = 1.0) -> Iterator[Alert]:
        shift, windows = self.shift, self.shift.windows(limit, least_size)
        for period in np.flatnonzero(windows >= 0).tolist():
            at = windows[period], period
            reading = Departure(float(shift.observed[at]), float(shift.expected[at]), float(shift.size[at]))
            pooled = min(WIDTHS[windows[period]], period + 1)
            head = period, self.variable, self.kind, self.name
            yield Alert(*head, self.sentence(reading), *reading[:2], float(shift.z[at]), pooled, self.level)


def share_text(share: float) -> str:
    """Print a share of visits, which unlike a risk can be none or all.

    >>> share_text(0), share_text(0.034), share_text(0.256), share_text(1)
    ('0%', '3.4%', '26%', '100%')
    """
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def from_to(reading: Departure, show: Callable[[float], str] = share_text) -> str:
    """Say which way something moved, and how far.

    >>> from_to(Departure(0.3, 0.2, 1.5))
    'rose from 20% to 30%'
    """
    verb = "rose" if reading.observed > reading.expected else "fell"
    return f"{verb} from {show(reading.expected)} to {show(reading.observed)}"


def mean_from_to(reading: Departure) -> str:
    """Print two means finely enough to show two figures of their difference.

    >>> mean_from_to(Departure(36.912, 36.75, 1.5))
    'rose from 36.75 to 36.91'
    """
    places = min(max(1 - floor(log10(abs(reading.observed - reading.expected) or 1)), 0), 8)
    return from_to(reading, f"{{:,.{places}f}}".format)
