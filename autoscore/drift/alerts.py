"""How an alert is raised: visits are put in periods, and a share or a mean is tested in each.

Each period is tested alone and pooled with the periods before it, so that small periods still add up to
evidence. Arrays of results have a row for each of `WIDTHS` and a column for each period.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import floor, log10
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from autoscore.card.cells import Floats, Mask
from autoscore.card.errors import InputError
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

MOST_PERIODS = 4000
_FEWEST_EARLY = 500
_LONGEST_SPAN_IN_DAYS: dict[Unit, int] = {"day": 35, "week": 550, "month": 2200}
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

    def visits_of(self, periods: Iterable[int]) -> Mask:
        return np.isin(np.arange(len(self)), list(periods))[self.period]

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
    dtype, day = f"M8[{unit[0].upper()}]", np.timedelta64(1, "D")
    lead = 3 * day if unit == "week" else 0 * day
    numbers = (days + lead).astype(dtype).astype(np.int64)
    held = np.unique(numbers)
    # Empty periods are shown, unless a stray date would make most of them so.
    if held[-1] - held[0] < 3 * len(held):
        held = np.arange(held[0], held[-1] + 1)
    starts, stops = ((held + step).astype(dtype).astype("M8[D]") - lead for step in (0, 1))
    covered = (np.minimum(stops, days.max() + day) - np.maximum(starts, days.min())) / (stops - starts)
    period = np.searchsorted(held, numbers)
    if (days == starts[period]).all():
        covered = np.ones(len(held))  # The dates only name their periods, as bare years do.
    if len(held) > MOST_PERIODS:
        raise InputError(f"That is {len(held):,} {unit}s; the limit is {MOST_PERIODS:,}. Change `by`.")
    labels = starts if unit == "week" else starts.astype(dtype)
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


class Shift(NamedTuple):
    """How far each window is from the reference. A `size` of 1 or -1 is the least worth an alert."""

    observed: Floats
    expected: Floats
    size: Floats
    z: Floats

    def only(self, windows: Mask) -> "Shift":
        """Leave the other windows untested."""
        return self._replace(z=np.where(windows, self.z, np.nan))


def _running_sum(by_period: Floats, width: int) -> Floats:
    return np.convolve(by_period, np.ones(width))[: len(by_period)]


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
        """Add up a value of each visit by window."""
        by_period = self.calendar.sums(values)
        return np.stack([_running_sum(by_period, width) for width in WIDTHS])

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
        return _tested(share, reference, cohens_h(share, reference.mean), z, visits)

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
    return Shift(observed, expected, size / LEAST_SHIFT, z).only(enough)


def cohens_h(share: Any, other: Any) -> Any:
    """Return the difference of two shares, on a scale like that of standard deviations."""
    return 2 * (np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(other)))


def likelihood_ratio_z(share: Floats, visits: Floats, other: Any, other_visits: Any) -> Floats:
    """Compare two shares by the signed root of the G statistic, which holds up for rare things."""
    pooled = ratio(share * visits + other * other_visits, visits + other_visits).clip(0, 1)
    deviance = 2 * sum(
        size * (rel_entr(part, pooled) + rel_entr(1 - part, 1 - pooled))
        for part, size in ((share, visits), (other, other_visits))
    )
    return np.asarray(np.sign(share - other) * np.sqrt(np.maximum(deviance, 0)))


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
    within = np.zeros((len(WIDTHS), len(calendar)))
    for row, width in enumerate(WIDTHS):
        for gap in range(width):
            within[row] += _running_sum(pairs[gap], width - gap)
        within[row] /= np.maximum(_running_sum(calendar.sums(), width), 1)
    return within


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
    """What a signal showed in one window, and the words for it."""

    observed: float
    expected: float
    size: float

    def moved(self, show: Callable[[float], str]) -> str:
        verb = "rose" if self.observed > self.expected else "fell"
        return f"{verb} from {show(self.expected)} to {show(self.observed)}"

    @property
    def share(self) -> str:
        return share_text(self.observed)

    @property
    def share_moved(self) -> str:
        return self.moved(share_text)

    @property
    def mean_moved(self) -> str:
        """Two means, finely enough to show two figures of their difference.

        >>> Departure(36.912, 36.75, 1.5).mean_moved
        'rose from 36.75 to 36.91'
        """
        places = np.clip(1 - floor(log10(abs(self.observed - self.expected) or 1)), 0, 8)
        return self.moved(lambda mean: f"{mean:,.{places}f}")


class Signal(NamedTuple):
    """Something that is tested in every period, and the sentence for when it has shifted."""

    variable: str
    name: str
    shift: Shift
    sentence: Callable[[Departure], str]
    level: str = ""


def find_alerts(
    kind: Kind, signals: Sequence[Signal], least_size: float = 1.0, beside: Sequence[Signal] = ()
) -> Iterator[Alert]:
    """Yield an alert for each signal and period that has shifted, from the shortest window that shows it.

    The chance of a false alarm is shared among these signals and those tested `beside` them.
    """
    limit = _z_limit([*signals, *beside])
    for variable, name, (observed, expected, size, z), sentence, level in signals:
        with np.errstate(invalid="ignore"):
            # A period must show half of its window's shift itself, so that a past spike does not linger.
            current = size[0] * np.sign(size) >= np.abs(size) / 2
            shifted = (np.abs(z) >= limit) & (np.abs(size) >= least_size) & current
        for period in np.flatnonzero(shifted.any(axis=0)).tolist():
            window = shifted[:, period].argmax()
            seen = Departure(*(float(each[window, period]) for each in (observed, expected, size)))
            figures = seen.observed, seen.expected, float(z[window, period]), min(WIDTHS[window], period + 1)
            yield Alert(period, variable, kind, name, sentence(seen), *figures, level)


def _z_limit(family: Sequence[Signal]) -> float:
    """Return the z that allows for every test of a family: all its signals, periods and windows."""
    tests = 0
    for signal in family:
        periods = np.flatnonzero(~np.isnan(signal.shift.size[0]))
        # A window that reaches back past the first period repeats a shorter one.
        tests += sum(int((periods - periods[:1] >= width // 2).sum()) for width in WIDTHS)
    return -NormalDist().inv_cdf(FALSE_ALARM / 2 / max(tests, 1))


def share_text(share: float) -> str:
    """Print a share of visits, which unlike a risk can be none or all.

    >>> share_text(0), share_text(0.034), share_text(0.256), share_text(1)
    ('0%', '3.4%', '26%', '100%')
    """
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"
