"""Changes in how the same patients fare: the odds at a given score, and the weight that an item deserves."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from autoscore.card.cells import Floats, Mask
from autoscore.data.outcomes import Observed
from autoscore.drift.alerts import (
    FEWEST_TESTED,
    Alert,
    Calendar,
    Departure,
    Shift,
    Signal,
    find_alerts,
    likelihood_ratio_z,
    share_text,
)
from autoscore.drift.stream import Stream
from autoscore.evaluate.ranks import Codes, ratio
from autoscore.evaluate.targets import ranking_targets

LEAST_ODDS_RATIO = 1.25
# In log odds per standard deviation of an item's points, or of the total.
_LEAST_WEIGHT_CHANGE = 0.25
# Of the rarer class: to fit the reference, and to test a weight.
_FEWEST_EVENTS = 10
_FEWEST_FOR_WEIGHTS = 30


@dataclass(frozen=True, eq=False)
class VisitOutcomes:
    """`observed` covers the `known` visits, and the arrays every visit.

    A visit that is not known has no weight. Nor has one censored early, for which others weigh more.
    `question` is a position among `ranking_targets`, and `risk` picks its risk from a prediction's.
    """

    observed: Observed
    known: Mask
    question: int
    title: str
    event: Mask
    weight: Floats
    risk: Callable[[Floats], Floats]

    @property
    def variable(self) -> str:
        return self.observed.outcome.variable or "outcome"

    def overdue(self, calendar: Calendar) -> Floats:
        """Return the share of each period's absent outcomes that are beyond the usual, and so are late."""
        visits, absent = calendar.sums(), calendar.sums(~self.known)
        shares = ratio(absent, visits)[absent < visits]
        usual = float(np.quantile(shares, 0.25, method="lower")) if len(shares) else 0.0
        excess = absent - usual * visits - 3 * np.sqrt(usual * (1 - usual) * visits)
        return ratio(np.maximum(excess, 0), np.maximum(absent, 1))


def events_of(observed: Observed, known: Mask, calendar: Calendar) -> VisitOutcomes:
    """Ask for the event, the split of the grades that is nearest to even, or the event by the first horizon."""
    targets = ranking_targets(observed)
    question = 0 if observed.censored else int(np.argmin([abs(each.event.mean() - 0.5) for each in targets]))
    target, weights = targets[question], np.ones(len(observed))
    if observed.censored:
        # Recent visits are censored sooner than old ones, so each period has weights of its own.
        for rows in filter(len, rows_by_period(calendar.period[known], len(calendar))):
            weights[rows] = ranking_targets(observed.take(rows))[0].weights
    event, weight = np.zeros(len(known), bool), np.zeros(len(known))
    event[known], weight[known] = target.event, weights
    title = f"{observed.outcome.title} ({target.label})" if observed.outcome.grades else target.label
    return VisitOutcomes(observed, known, question, title, event, weight, target.risk)


def rows_by_period(period: Codes, n_periods: int) -> list[Codes]:
    order = np.argsort(period, kind="stable")
    return np.split(order, np.bincount(period, minlength=n_periods).cumsum()[:-1])


class _Expected(NamedTuple):
    """Each visit's log odds by the reference, and the visits and the variance of events behind that."""

    log_odds: Floats
    visits: float
    information: float
    from_card: bool = False


class OutcomeCheck(NamedTuple):
    """The alerts, and the measurements that moved the scores while the outcomes stayed as they were."""

    alerts: list[Alert]
    unfollowed: list[str]


def check_outcomes(
    stream: Stream, events: VisitOutcomes, misscored: Mask, in_patients: list[Alert]
) -> OutcomeCheck | None:
    """Return None if the reference or the stream holds too few outcomes to judge by.

    When one measurement shifts alone, a new device explains it as well as other patients do. The odds
    must then have changed whichever it is.
    """
    scored = ~misscored & ~np.isnan(stream.mended.prediction.score)
    expected = _expected(stream, events, events.weight * scored)
    if expected is None or np.count_nonzero(events.weight * scored * stream.judged) < FEWEST_TESTED:
        return None
    counted, alone = scored & stream.judged, _shifted_alone(stream, in_patients)
    alerts, unfollowed = list(find_alerts("outcomes", [_odds_signal(stream, events, expected, counted)])), []
    if alerts and alone:
        other = _odds_signal(stream, events, _unshifted(stream, expected, alone, scored), counted)
        held = {(alert.period, alert.z > 0) for alert in find_alerts("outcomes", [other])}
        doubted = [each for each in alerts if each.period in alone and (each.period, each.z > 0) not in held]
        alerts = [alert for alert in alerts if alert not in doubted]
        unmoved = (each for each in doubted if abs(other.shift.size[0, each.period]) < 1)
        unfollowed = list(dict.fromkeys(alone[alert.period] for alert in unmoved))
    weights = _weight_alerts(stream, events, expected, scored)
    alerts += [each for each in weights if each.variable != alone.get(each.period)]
    return OutcomeCheck(alerts, unfollowed)


def _shifted_alone(stream: Stream, in_patients: list[Alert]) -> dict[int, str]:
    """Return, by period, the measurement that was the only variable to shift."""
    counts = Counter(alert.period for alert in in_patients)
    measured = {variable.name for variable in stream.items if variable.values is not None}
    return {period: name for period, name, *_ in in_patients if counts[period] == 1 and name in measured}


def _unshifted(stream: Stream, expected: _Expected, alone: dict[int, str], scored: Mask) -> _Expected:
    """Take off the log odds that the shifted measurement added to each period."""
    calendar, attributions = stream.calendar, stream.mended.attributions
    score = stream.mended.prediction.score[scored]
    per_point = np.cov(score, expected.log_odds[scored], ddof=0)[0, 1] / (score.var() or 1)
    added = np.zeros(len(calendar))
    for at, variable in enumerate(stream.items):
        if periods := [period for period, name in alone.items() if name == variable.name]:
            added[periods] = np.nan_to_num(calendar.means(attributions[:, at], scored))[periods]
    return expected._replace(log_odds=expected.log_odds - per_point * added[calendar.period])


def _expected(stream: Stream, events: VisitOutcomes, weight: Floats) -> _Expected | None:
    prediction, development = stream.mended.prediction, stream.development
    score = np.nan_to_num(prediction.score)
    if prediction.risk is not None:
        score = logit(np.nan_to_num(events.risk(prediction.risk)).clip(1e-6, 1 - 1e-6))
        if development:
            information = development.patients * float(_variance(score).mean())
            return _Expected(score, development.patients, information, from_card=True)
    weight = weight * stream.early
    rows = weight > 0
    if min(events.event[rows].sum(), (~events.event[rows]).sum()) < _FEWEST_EVENTS:
        return None
    log_odds = _regress(score, events.event, weight)
    return _Expected(log_odds, int(rows.sum()), float(_variance(log_odds[rows]).sum()))


def _variance(log_odds: Floats) -> Floats:
    return np.asarray(expit(log_odds) * expit(-log_odds))


def _regress(score: Floats, event: Mask, weight: Floats) -> Floats:
    """Return every visit's log odds, by a logistic regression on the visits that have weight."""
    # The solver loads numba, which a card that has its own risks never needs.
    from autoscore.regression.likelihood import Logistic
    from autoscore.regression.solver import regress

    rows = weight > 0
    standard = (score - score[rows].mean()) / (score[rows].std() or 1)
    fit = regress([standard[rows]], Logistic((weight * event)[rows], weight[rows]), ridge=0.01)
    log_odds: Floats = np.clip(fit.baseline[0] + fit.coefficients[0] * standard, -14, 14)
    return log_odds


def _odds_signal(stream: Stream, events: VisitOutcomes, expected: _Expected, counted: Mask) -> Signal:
    """Test events against those expected. A change must hold whatever the late outcomes turn out to be."""
    windows, risk = stream.windows, expit(expected.log_odds)
    weight = events.weight * counted
    arrived = stream.calendar.sums(weight) > 0
    late = (counted & ~events.known) * (events.overdue(stream.calendar) * arrived)[stream.calendar.period]
    visits, seen = windows.sums(weight + late), windows.sums(weight * events.event)
    due = ratio(windows.sums((weight + late) * risk), visits)
    rate = np.clip(due, ratio(seen, visits), ratio(seen + windows.sums(late), visits)).clip(0, 1)
    # Events vary less than their overall rate suggests, as far as the score accounts for them.
    spread = due * (1 - due)
    variance = windows.sums((weight**2 + late) * risk * (1 - risk))
    own, theirs = windows.design_effects(weight * (events.event - risk), weight > 0)
    sharpness = ratio(spread * visits, windows.sums((weight + late) * risk * (1 - risk)))
    reference_visits = np.minimum(
        ratio(expected.information * sharpness**2, spread), expected.visits * sharpness
    )
    z = likelihood_ratio_z(rate, ratio(spread * visits**2, variance * own), due, reference_visits / theirs)
    smoothed = (rate * visits + due / 2) / (visits + 0.5)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = sharpness * np.log(smoothed * (1 - due) / (due * (1 - smoothed)))

    def sentence(seen: Departure) -> str:
        return (
            f"{events.title}: {seen.share} of visits, where the scores led one to expect "
            f"{share_text(seen.expected)}; about {LEAST_ODDS_RATIO**seen.size:.2g} times the odds."
        )

    return Signal(
        events.variable, "odds", Shift(rate, due, log_ratio / np.log(LEAST_ODDS_RATIO), z), sentence
    )


def _weight_alerts(stream: Stream, events: VisitOutcomes, expected: _Expected, scored: Mask) -> list[Alert]:
    """Name the item, or the total, that says more or less of the outcome than it did."""
    # Outcomes that arrive first are not a fair sample, so weights wait for a period's last ones.
    complete = (events.overdue(stream.calendar) == 0)[stream.calendar.period]
    tests, total = _SlopeTests(stream, events, expected, events.weight * scored * complete), stream.score_name
    family = [tests.signal(total, f"The {total}", expected.log_odds)]
    if expected.from_card:
        family.append(tests.signal(total, f"The {total}", expected.log_odds, by_card=True))
    for item, attribution in zip(stream.watched.card.items, stream.mended.attributions.T, strict=True):
        family.append(tests.signal(item.variable, item.title, attribution))
    # Items go together, so a change in one shows faintly in the others: only the clearest is named.
    found = sorted(find_alerts("outcomes", family), key=lambda alert: (-alert.periods_pooled, abs(alert.z)))
    return list({alert.period: alert for alert in found}.values())


class _SlopeTests:
    """Score tests of the slope that is left once each period has an intercept of its own."""

    def __init__(self, stream: Stream, events: VisitOutcomes, expected: _Expected, weight: Floats) -> None:
        self.stream, self.events, self.expected, self.weight = stream, events, expected, weight
        calendar, intercepts = stream.calendar, np.zeros(len(stream.calendar))
        # There may be thousands of periods, and the solver loads numba, so these take their Newton steps together.
        for _ in range(8):
            risk = expit(expected.log_odds + intercepts[calendar.period])
            self.residual, self.variance = weight * (events.event - risk), weight * risk * (1 - risk)
            intercepts += (calendar.sums(self.residual) / (calendar.sums(self.variance) + 1e-3)).clip(-1, 1)

    def signal(self, variable: str, title: str, values: Floats, *, by_card: bool = False) -> Signal:
        """Compare with the card's own slope, or else with the start of the stream."""
        stream, windows, calendar = self.stream, self.stream.windows, self.stream.calendar
        centres = calendar.sums(values * self.variance) / np.maximum(calendar.sums(self.variance), 1e-12)
        centred = values - centres[calendar.period]
        spread = float(np.sqrt((self.variance * centred**2).sum() / max(self.variance.sum(), 1e-12)))
        standard, tested = centred / (spread or 1), stream.judged if by_card else ~stream.early
        slope, error = self._slope(standard, lambda each: windows.sums(each * tested))
        if by_card:
            # Every card ranks its own development patients a little too well, which is no drift. So half of
            # the slope must have gone, and certainly more than a quarter.
            before, error_before, allowed = 0.0, 1 / self.expected.information, spread / 4
        else:
            before, error_before = self._slope(standard, lambda each: each[stream.early].sum())
            allowed = 0
        own, theirs = windows.design_effects(self.residual * standard, self.weight > 0)
        beyond = np.sign(slope - before) * np.maximum(np.abs(slope - before) - allowed, 0)
        z = beyond / np.sqrt(own * error + theirs * error_before + 1e-12)
        size = (slope - before) / max(_LEAST_WEIGHT_CHANGE, 2 * allowed)

        def sentence(seen: Departure) -> str:
            return (
                f"{title} says {'more' if seen.size > 0 else 'less'} about {self.events.title} than it did."
            )

        return Signal(variable, "weight", Shift(slope, np.full_like(slope, before), size, z), sentence)

    def _slope(self, values: Floats, sums: Callable[[Any], Any]) -> tuple[Any, Any]:
        """Return the slope within what `sums` adds up, and its variance, which is infinite with few events."""
        score, curvature, event = self.residual * values, self.variance * values**2, self.events.event
        information, noise = sums(curvature), np.maximum(sums(score**2), sums(curvature * self.weight))
        rarer = np.minimum(sums(event & (self.weight > 0)), sums(~event & (self.weight > 0)))
        enough = (rarer >= _FEWEST_FOR_WEIGHTS) & (information > 1e-9)
        return ratio(sums(score), information), np.where(enough, ratio(noise, information**2), np.inf)
