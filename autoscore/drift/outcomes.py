"""Changes in how the same patients fare: the odds at a given score, and the weight that an item deserves."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autoscore.card.cells import Floats, Mask
from autoscore.data.outcomes import Observed
from autoscore.drift.alerts import (
    FEWEST_TESTED,
    Alert,
    Calendar,
    Departure,
    Shift,
    Signal,
    likelihood_ratio_z,
    share_text,
    z_limit,
)
from autoscore.drift.stream import Stream
from autoscore.evaluate.ranks import Codes, ratio
from autoscore.evaluate.targets import ranking_targets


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


LEAST_ODDS_RATIO = 1.25
# In log odds per standard deviation of an item's points, or of the total.
_LEAST_WEIGHT_CHANGE = 0.25
# Of the rarer class: to fit the reference, and to test a weight.
_FEWEST_EVENTS = 10
_FEWEST_FOR_WEIGHTS = 30


class _Expected(NamedTuple):
    """Each visit's log odds by the reference, and the visits and the variance of events behind that."""

    log_odds: Floats
    visits: float
    information: float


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
    scored = ~misscored & ~np.isnan(stream.mended[0].score)
    expected = _expected(stream, events, events.weight * scored)
    if expected is None or np.count_nonzero(events.weight * scored * stream.judged) < FEWEST_TESTED:
        return None
    odds = _odds_signal(stream, events, expected, scored & stream.judged)
    limit, alone = z_limit([odds.shift]), _shifted_alone(stream, in_patients)
    alerts, unfollowed = list(odds.alerts(limit)), []
    if alerts and alone:
        other = _odds_signal(
            stream, events, _unshifted(stream, expected, alone, scored), scored & stream.judged
        )
        held = {(alert.period, alert.z > 0) for alert in other.alerts(limit)}
        doubted = [each for each in alerts if each.period in alone and (each.period, each.z > 0) not in held]
        alerts = [alert for alert in alerts if alert not in doubted]
        unmoved = (each for each in doubted if abs(other.shift.size[0, each.period]) < 1)
        unfollowed = list(dict.fromkeys(alone[alert.period] for alert in unmoved))
    weights = _weight_alerts(stream, events, expected, scored)
    return OutcomeCheck(
        alerts + [each for each in weights if each.variable != alone.get(each.period)], unfollowed
    )


def _shifted_alone(stream: Stream, in_patients: list[Alert]) -> dict[int, str]:
    """Return, by period, the measurement that was the only variable to shift."""
    counts = Counter(alert.period for alert in in_patients)
    measured = {variable.name for variable in stream.items if variable.values is not None}
    return {
        each.period: each.variable
        for each in in_patients
        if counts[each.period] == 1 and each.variable in measured
    }


def _unshifted(stream: Stream, expected: _Expected, alone: dict[int, str], scored: Mask) -> _Expected:
    """Take off the log odds that the shifted measurement added to each period."""
    calendar, (prediction, attributions) = stream.calendar, stream.mended
    score = prediction.score[scored]
    per_point = np.cov(score, expected.log_odds[scored], ddof=0)[0, 1] / (score.var() or 1)
    added = np.zeros(len(calendar))
    for at, variable in enumerate(stream.items):
        if periods := [period for period, name in alone.items() if name == variable.name]:
            added[periods] = np.nan_to_num(calendar.means(attributions[:, at], scored))[periods]
    return expected._replace(log_odds=expected.log_odds - per_point * added[calendar.period])


def _weight_alerts(stream: Stream, events: VisitOutcomes, expected: _Expected, scored: Mask) -> list[Alert]:
    prediction, attributions = stream.mended
    # Outcomes that arrive first are not a fair sample, so weights wait for a period's last ones.
    complete = (events.overdue(stream.calendar) == 0)[stream.calendar.period]
    weights = _Weights(stream, events, expected, events.weight * scored * complete)
    total = "total" if prediction.kind == "scorecard" else "score"
    signals = [weights.signal(total, f"The {total}", expected.log_odds, by_card=False)]
    if _trusts_card(stream):
        signals.append(weights.signal(total, f"The {total}", expected.log_odds, by_card=True))
    signals += [
        weights.signal(item.variable, item.title, attributions[:, at], by_card=False)
        for at, item in enumerate(stream.watched.card.items)
    ]
    limit = z_limit([signal.shift for signal in signals])
    # Items go together, so a change in one shows faintly in the others: only the clearest is named.
    found = sorted((alert for signal in signals for alert in signal.alerts(limit)), key=_clarity)
    return list({alert.period: alert for alert in found}.values())


def _clarity(alert: Alert) -> tuple[int, float]:
    return -alert.periods_pooled, abs(alert.z)


def _trusts_card(stream: Stream) -> bool:
    return stream.development is not None and stream.prediction.risk is not None


def _expected(stream: Stream, events: VisitOutcomes, weight: Floats) -> _Expected | None:
    prediction, development = stream.mended[0], stream.development
    score = np.nan_to_num(prediction.score)
    if prediction.risk is not None:
        risk = np.nan_to_num(events.risk(prediction.risk)).clip(1e-6, 1 - 1e-6)
        score = np.log(risk / (1 - risk))
    if development and _trusts_card(stream):
        return _Expected(score, development.patients, development.patients * float(_variance(score).mean()))
    weight = weight * stream.early
    rows = weight > 0
    if min(events.event[rows].sum(), (~events.event[rows]).sum()) < _FEWEST_EVENTS:
        return None
    log_odds = _regress(score, events.event, weight)
    return _Expected(log_odds, int(rows.sum()), float(_variance(log_odds[rows]).sum()))


def _risk(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _variance(log_odds: Floats) -> Floats:
    risk = _risk(log_odds)
    return risk * (1 - risk)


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
    windows, risk = stream.windows, _risk(expected.log_odds)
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
    shift = Shift(rate, due, log_ratio / np.log(LEAST_ODDS_RATIO), z)

    def sentence(seen: Departure) -> str:
        return (
            f"{events.title}: {share_text(seen.observed)} of visits, where the scores led one to expect "
            f"{share_text(seen.expected)}; about {LEAST_ODDS_RATIO**seen.size:.2g} times the odds."
        )

    return Signal(events.variable, "outcomes", "odds", shift, sentence)


class _Weights:
    """Score tests of whether something says more or less of the outcome than it did.

    Each period gets its own intercept first, so that a change in the odds alone does not show here.
    """

    def __init__(self, stream: Stream, events: VisitOutcomes, expected: _Expected, weight: Floats) -> None:
        self.stream, self.events, self.expected, self.weight = stream, events, expected, weight
        calendar, intercepts = stream.calendar, np.zeros(len(stream.calendar))
        # There may be thousands of periods, so their intercepts take each Newton step together.
        for _ in range(8):
            risk = _risk(expected.log_odds + intercepts[calendar.period])
            self.residual, self.variance = weight * (events.event - risk), weight * risk * (1 - risk)
            intercepts += (calendar.sums(self.residual) / (calendar.sums(self.variance) + 1e-3)).clip(-1, 1)

    def signal(self, variable: str, title: str, values: Floats, *, by_card: bool) -> Signal:
        """Compare with the card's own slope, or else with the start of the stream."""
        stream, windows, calendar = self.stream, self.stream.windows, self.stream.calendar
        centres = calendar.sums(values * self.variance) / np.maximum(calendar.sums(self.variance), 1e-12)
        centred = values - centres[calendar.period]
        squares = self.variance * centred**2
        spread = float(np.sqrt(squares.sum() / max(self.variance.sum(), 1e-12)))
        centred = centred / (spread or 1)
        score, curvature = self.residual * centred, self.variance * centred**2
        own, theirs = windows.design_effects(score, self.weight > 0)
        tested = stream.judged if by_card else ~stream.early
        information = windows.sums(curvature * tested)
        noise = np.maximum(windows.sums(score**2 * tested), windows.sums(curvature * self.weight * tested))
        slope, error = ratio(windows.sums(score * tested), information), ratio(noise * own, information**2)
        before, error_before = (
            (0.0, 1 / self.expected.information) if by_card else self._start(score, curvature)
        )
        # Every card ranks its own development patients a little too well, which is no drift. So against the
        # card, half of the slope must have gone, and certainly more than a quarter.
        beyond = np.sign(slope - before) * np.maximum(np.abs(slope - before) - by_card * spread / 4, 0)
        z = beyond / np.sqrt(error + theirs * error_before + 1e-12)
        counted = tested & (self.weight > 0)
        rarer = np.minimum(
            *(windows.sums(counted & side) for side in (self.events.event, ~self.events.event))
        )
        size = (slope - before) / max(_LEAST_WEIGHT_CHANGE, by_card * spread / 2)
        shift = Shift(
            slope, np.full_like(slope, before), size, np.where(rarer >= _FEWEST_FOR_WEIGHTS, z, np.nan)
        )

        def sentence(seen: Departure) -> str:
            return (
                f"{title} says {'more' if seen.size > 0 else 'less'} about {self.events.title} than it did."
            )

        return Signal(variable, "outcomes", "weight", shift, sentence)

    def _start(self, score: Floats, curvature: Floats) -> tuple[float, float]:
        early = self.stream.early & (self.weight > 0)
        information, events = curvature[early].sum(), self.events.event[early].sum()
        if min(events, early.sum() - events) < _FEWEST_FOR_WEIGHTS or information < 1e-9:
            return 0.0, np.inf
        noise = max(np.square(score[early]).sum(), (curvature * self.weight)[early].sum())
        return float(score[early].sum() / information), float(noise / information**2)
