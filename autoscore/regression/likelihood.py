"""The three likelihoods: logistic, proportional odds, and Cox with Efron's ties.

A higher linear predictor always means a worse outcome. Gradients are of the log-likelihood, and curvatures
are minus its second derivatives, so a Newton step is gradient over curvature. `baseline` holds the
parameters beside the predictor: an intercept, one intercept per cumulative split, or nothing for Cox.
Everything takes time in proportion to the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.outcomes import Binary, Observed, Ordinal
from autoscore.regression.design import Design, Positions


class Derivatives(NamedTuple):
    """A log-likelihood with its gradient and curvature: per row, or over the baseline and coefficients."""

    log_likelihood: float
    gradient: Floats
    curvature: Floats


def expit(log_odds: Floats) -> Floats:
    return _logit_terms(log_odds)[0]


def _logit_terms(log_odds: Floats) -> tuple[Floats, Floats]:
    """Return the risk and log(1 + odds)."""
    odds = np.exp(np.minimum(log_odds, 700))
    whole = 1 + odds
    return odds / whole, np.log(whole)


def _joined(
    value: float, gradients: tuple[Floats, Floats], own: Floats, cross: Floats, gram: Floats
) -> Derivatives:
    curvature = np.vstack([np.hstack([own, cross]), np.hstack([cross.T, gram])])
    return Derivatives(value, np.concatenate(gradients), curvature)


@dataclass(frozen=True, eq=False)
class Logistic:
    """Each row stands for `weights` patients, of whom `events` had the event; neither need be whole."""

    events: Floats
    weights: Floats

    def start(self) -> Floats:
        """Return the baseline that is best when the predictor is zero."""
        rate = np.clip(self.events.sum() / self.weights.sum(), 1e-9, 1 - 1e-9)
        return np.array([np.log(rate / (1 - rate))])

    def pooled(self, pattern: Positions, n_patterns: int) -> tuple["Logistic", Positions]:
        """Return the same likelihood over as few rows as can be, and the pattern of each."""
        events, weights = (np.bincount(pattern, each, n_patterns) for each in (self.events, self.weights))
        return Logistic(events.astype(float), weights.astype(float)), np.arange(n_patterns)

    def by_row(self, predictor: Floats, baseline: Floats) -> Derivatives:
        log_odds = predictor + baseline[0]
        risk, normaliser = _logit_terms(log_odds)
        expected = self.weights * risk
        value = (self.events * log_odds - self.weights * normaliser).sum()
        return Derivatives(value, self.events - expected, expected * (1 - risk))

    def recentred(self, predictor: Floats, baseline: Floats) -> tuple[Floats, Floats, Floats]:
        """Move the baseline by a Newton step; return it, and each row's gradient and curvature near it."""
        spared = np.exp(np.minimum(predictor + baseline[0], 30))
        spared += 1
        np.reciprocal(spared, out=spared)
        expected = self.weights * (1 - spared)
        gradient, curvature = self.events - expected, expected * spared
        step = np.clip(gradient.sum() / (curvature.sum() + 1e-9), -1, 1)
        return baseline + step, gradient - step * curvature, curvature

    def by_parameter(self, design: Design, predictor: Floats, baseline: Floats) -> Derivatives:
        value, gradient, curvature = self.by_row(predictor, baseline)
        slopes, cross, gram = design.moments(gradient, curvature)
        return _joined(
            value, (gradient.sum(keepdims=True), slopes), curvature.sum().reshape(1, 1), cross[None], gram
        )

    def risks(self, at: Floats, predictor: Floats, baseline: Floats) -> Floats:
        """Return a row of risks for each linear predictor in `at`, given the fit to these rows."""
        return expit(at + baseline[0])[:, None]


@dataclass(frozen=True, eq=False)
class ProportionalOdds:
    """P(grade >= j) = expit(baseline[j - 1] + predictor), over the grades that anybody has."""

    grade: Positions  # Among the grades that are `present`.
    weights: Floats
    present: NDArray[np.bool_]

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.grade, self.weights, int(self.present.sum())).astype(float)

    def start(self) -> Floats:
        below = self.counts.cumsum()[:-1]
        return np.asarray(np.log((self.counts.sum() - below) / below))

    def pooled(self, pattern: Positions, n_patterns: int) -> tuple["ProportionalOdds", Positions]:
        weights = np.bincount(pattern * len(self.counts) + self.grade, self.weights).astype(float)
        cells = np.flatnonzero(weights)
        patterns, grade = np.divmod(cells, len(self.counts))
        return ProportionalOdds(grade, weights[cells], self.present), patterns

    def _sides(self, predictor: Floats, baseline: Floats) -> tuple[float, Floats, Floats, Floats, Floats]:
        # A grade's probability is P(at least it) x P(at most it) x a factor that the baseline alone decides.
        short, reach_cost = _logit_terms(-predictor - np.append(np.inf, baseline)[self.grade])
        over, stop_cost = _logit_terms(predictor + np.append(baseline, -np.inf)[self.grade])
        with np.errstate(invalid="ignore", divide="ignore"):
            spacing = self.counts[1:-1] @ np.log(-np.expm1(np.diff(baseline)))
        value = spacing - (self.weights * (reach_cost + stop_cost)).sum()
        up, down = self.weights * short, self.weights * over
        return value, up, down, up * (1 - short), down * (1 - over)

    def by_row(self, predictor: Floats, baseline: Floats) -> Derivatives:
        value, up, down, up_curvature, down_curvature = self._sides(predictor, baseline)
        return Derivatives(value, up - down, up_curvature + down_curvature)

    def by_parameter(self, design: Design, predictor: Floats, baseline: Floats) -> Derivatives:
        value, up, down, up_curvature, down_curvature = self._sides(predictor, baseline)
        slopes, _, gram = design.moments(up - down, up_curvature + down_curvature)
        n_grades = len(self.counts)

        cross = design.group_sums(up_curvature, self.grade, n_grades)[1:]
        cross += design.group_sums(down_curvature, self.grade, n_grades)[:-1]
        own_slopes, own = self._by_baseline(baseline, up, down, up_curvature, down_curvature)
        return _joined(value, (own_slopes, slopes), own, cross, gram)

    def _by_baseline(
        self, baseline: Floats, up: Floats, down: Floats, up_curvature: Floats, down_curvature: Floats
    ) -> tuple[Floats, Floats]:
        n_grades = len(self.counts)

        def per_split(upper: Floats, lower: Floats) -> Floats:
            sums = [np.bincount(self.grade, each, n_grades).astype(float) for each in (upper, lower)]
            return np.asarray(sums[0][1:] + sums[1][:-1])

        gaps = -np.diff(np.eye(n_grades - 1), axis=0)
        pull = 1 / np.expm1(np.clip(gaps @ baseline, 1e-12, 700))
        push = self.counts[1:-1] * pull
        own = np.diag(per_split(up_curvature, down_curvature)) + (gaps.T * push * (1 + pull)) @ gaps
        return per_split(up, -down) + push @ gaps, own

    def recentred(self, predictor: Floats, baseline: Floats) -> tuple[Floats, Floats, Floats]:
        _, up, down, up_curvature, down_curvature = self._sides(predictor, baseline)
        slopes, own = self._by_baseline(baseline, up, down, up_curvature, down_curvature)
        step = np.linalg.solve(own + 1e-9 * np.eye(len(own)), slopes).clip(-1, 1)
        while (np.diff(baseline + step) >= 0).any():
            step /= 2
        shift = np.concatenate([[0], step, [0]])
        gradient = up - down - up_curvature * shift[self.grade] - down_curvature * shift[1:][self.grade]
        return baseline + step, gradient, up_curvature + down_curvature

    def risks(self, at: Floats, predictor: Floats, baseline: Floats) -> Floats:
        at_least = expit(at[:, None] + baseline)
        risks = np.zeros((len(at), len(self.present)))
        risks[:, self.present] = -np.diff(at_least, axis=1, prepend=1, append=0)
        return risks


class _RiskSets(NamedTuple):
    log_likelihood: float
    hazard: Floats  # Per row, weighted.
    expected: Floats  # Per row: its expected number of events.
    shares: Floats  # Per event: the baseline hazard that it adds.
    at_risk: Floats  # Per event: the sum of hazards that it is set against.


class Cox:
    """Cox's partial likelihood. Ties follow Efron, and weights follow R's `coxph`."""

    # Cells in one block of event times by coefficients, which bounds the memory of a Newton step.
    _BLOCK = 2**18

    def __init__(self, time: Floats, event: NDArray[np.bool_], weights: Floats, horizons: Floats) -> None:
        self.weights, self.horizons = weights, horizons
        self.event = event & (weights > 0)
        self.times, tie, ties = np.unique(time[self.event], return_inverse=True, return_counts=True)
        order = np.argsort(time)
        # How many event times each row is at risk for.
        self.reach = np.empty(len(time), np.intp)
        self.reach[order] = np.searchsorted(self.times, time[order], side="right")
        self._order = order
        self._tie = np.repeat(np.arange(len(ties)), ties)
        self._fraction = (np.arange(len(tie)) - (ties.cumsum() - ties)[self._tie]) / ties[self._tie]
        self._tie_weight = (np.bincount(tie, weights[self.event], len(ties)) / ties)[self._tie]

    def start(self) -> Floats:
        return np.empty(0)

    def pooled(self, pattern: Positions, n_patterns: int) -> tuple["Cox", Positions]:
        """Return the rows in order of time, as `by_parameter` needs them."""
        return self._sorted, pattern[self._order]

    @cached_property
    def _sorted(self) -> "Cox":
        twin = object.__new__(Cox)
        rows = {name: getattr(self, name)[self._order] for name in ("weights", "event", "reach")}
        twin.__dict__.update(self.__dict__, **rows, _order=np.arange(len(self._order)))
        return twin

    def _per_time(self, per_event: Floats) -> Floats:
        """Sum over ties. The result is indexed by `reach`, so it starts with a zero."""
        return np.bincount(self._tie + 1, per_event, len(self.times) + 1).astype(float, copy=False)

    def _risk_sets(self, predictor: Floats) -> _RiskSets:
        predictor = np.clip(predictor, -300, 300)
        hazard = self.weights * np.exp(predictor)
        leaving = np.bincount(self.reach, hazard, len(self.times) + 1)[1:]
        dying = np.bincount(self.reach, hazard * self.event, len(self.times) + 1)[1:]
        at_risk = leaving[::-1].cumsum()[::-1][self._tie] - self._fraction * dying[self._tie]
        shares = self._tie_weight / at_risk
        exposure = self._per_time(shares).cumsum()[self.reach]
        exposure -= self.event * self._per_time(shares * self._fraction)[self.reach]
        value = (self.weights * self.event * predictor).sum() - (self._tie_weight * np.log(at_risk)).sum()
        return _RiskSets(value, hazard, hazard * exposure, shares, at_risk)

    def by_row(self, predictor: Floats, baseline: Floats) -> Derivatives:
        """The curvature is the expected number of events, which slightly overstates the true one."""
        sets = self._risk_sets(predictor)
        return Derivatives(sets.log_likelihood, self.weights * self.event - sets.expected, sets.expected)

    def recentred(self, predictor: Floats, baseline: Floats) -> tuple[Floats, Floats, Floats]:
        return (baseline, *self.by_row(predictor, baseline)[1:])

    def by_parameter(self, design: Design, predictor: Floats, baseline: Floats) -> Derivatives:
        sets = self._risk_sets(predictor)
        slopes, _, gram = design.moments(self.weights * self.event - sets.expected, sets.expected)
        return Derivatives(sets.log_likelihood, slopes, gram - self._mean_products(design, sets))

    def _mean_products(self, design: Design, sets: _RiskSets) -> Floats:
        """Sum, over events, the outer product of the risk set's mean row; from the last time backwards."""
        scale = sets.shares / sets.at_risk
        whole, mixed, tied = (self._per_time(scale * self._fraction**power)[:, None] for power in range(3))
        products, later = np.zeros((design.size, design.size)), np.zeros(design.size)
        step = self._BLOCK // (design.size + 1) + 1
        for stop in range(len(self.times) + 1, 1, -step):
            start = max(stop - step, 1)
            first, last = map(int, np.searchsorted(self.reach, [start, stop]))
            hazard, groups = sets.hazard[first:last], self.reach[first:last] - start
            at_risk = (
                design.group_sums(hazard, groups, stop - start, first)[::-1].cumsum(axis=0)[::-1] + later
            )
            later = at_risk[0]
            products += at_risk.T @ (whole[start:stop] * at_risk)
            if tied[start:stop].any():
                dying = design.group_sums(hazard * self.event[first:last], groups, stop - start, first)
                cross = at_risk.T @ (mixed[start:stop] * dying)
                products += dying.T @ (tied[start:stop] * dying) - cross - cross.T
        return products

    def risks(self, at: Floats, predictor: Floats, baseline: Floats) -> Floats:
        cumulative = self._per_time(self._risk_sets(predictor).shares).cumsum()
        by_horizon = cumulative[np.searchsorted(self.times, self.horizons, side="right")]
        return np.asarray(-np.expm1(-np.outer(np.exp(np.minimum(at, 300)), by_horizon)))


Likelihood = Logistic | ProportionalOdds | Cox


def likelihood_of(observed: Observed, weights: Floats | None = None) -> Likelihood:
    """Return the likelihood that suits the kind of outcome. Keep it for as many fits as use these rows."""
    weights = np.ones(len(observed)) if weights is None else np.asarray(weights, np.float64)
    if isinstance(observed, Binary):
        return Logistic(weights * observed.event, weights)
    if isinstance(observed, Ordinal):
        present = np.bincount(observed.grade, weights, len(observed.outcome.grades)) > 0
        if present.sum() < 2:
            raise InputError("Every patient has the same grade, so there is nothing to predict.")
        return ProportionalOdds(np.maximum(present.cumsum() - 1, 0)[observed.grade], weights, present)
    return Cox(observed.time, observed.event, weights, np.array(observed.outcome.horizons))
