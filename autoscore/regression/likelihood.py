"""The three likelihoods: logistic, proportional odds, and Cox with Efron's ties.

A higher linear predictor always means a worse outcome. The score is the log-likelihood's first derivative and
the information is minus its second, so a Newton step is score over information. `baseline` holds the parameters
beside the predictor: an intercept, one intercept per division of the grades, or nothing for Cox.

`Logistic` documents the methods that all three share. Each takes time in proportion to the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.outcomes import Binary, Observed, Ordinal, Survival
from autoscore.regression.design import Design, Positions


class Derivatives(NamedTuple):
    """A log-likelihood with its score and information: per row, or over the baseline and coefficients."""

    log_likelihood: float
    score: Floats
    information: Floats


# Each row's score along one direction, given as a change in the baseline and in each row's predictor.
# Directions are taken one at a time, so that no matrix of rows by coefficients is ever held.
RowScores = Callable[[Floats, Floats], Floats]


def expit(log_odds: Floats) -> Floats:
    return _logit_terms(log_odds)[0]


def _logit_terms(log_odds: Floats) -> tuple[Floats, Floats]:
    """Return the risk and log(1 + odds)."""
    odds = np.exp(np.minimum(log_odds, 700))
    whole = 1 + odds
    return odds / whole, np.log(whole)


def _symmetric(of_baseline: Floats, cross: Floats, of_coefficients: Floats) -> Floats:
    """Join the blocks of an information matrix."""
    return np.vstack([np.hstack([of_baseline, cross]), np.hstack([cross.T, of_coefficients])])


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
        """Return the derivatives with respect to each row's predictor."""
        log_odds = predictor + baseline[0]
        risk, normaliser = _logit_terms(log_odds)
        expected = self.weights * risk
        value = (self.events * log_odds - self.weights * normaliser).sum()
        return Derivatives(value, self.events - expected, expected * (1 - risk))

    def recentred(self, predictor: Floats, baseline: Floats) -> tuple[Floats, Floats, Floats]:
        """Move the baseline by a Newton step; return it, and each row's score and information near it."""
        no_event = np.exp(np.minimum(predictor + baseline[0], 30))
        no_event += 1
        np.reciprocal(no_event, out=no_event)
        expected = self.weights * (1 - no_event)
        score, information = self.events - expected, expected * no_event
        step = np.clip(score.sum() / (information.sum() + 1e-9), -1, 1)
        return baseline + step, score - step * information, information

    def by_parameter(self, design: Design, predictor: Floats, baseline: Floats) -> Derivatives:
        """Return the derivatives with respect to the baseline and then the design's coefficients."""
        value, score, information = self.by_row(predictor, baseline)
        scores, cross, products = design.moments(score, information)
        matrix = _symmetric(information.sum().reshape(1, 1), cross[None], products)
        return Derivatives(value, np.append(score.sum(), scores), matrix)

    def row_scores(self, predictor: Floats, baseline: Floats) -> RowScores:
        """Return the scores that robust errors add up by patient."""
        residuals = self.by_row(predictor, baseline).score
        return lambda of_baseline, along: residuals * (of_baseline + along)

    def risks(self, at: Floats, predictor: Floats, baseline: Floats) -> Floats:
        """Return a row of risks for each linear predictor in `at`, given the fit to these rows."""
        return expit(at + baseline[0])[:, None]


class _Thresholds(NamedTuple):
    """Each row's derivatives from the thresholds on either side of its grade."""

    log_likelihood: float
    lower_score: Floats
    upper_score: Floats
    lower_information: Floats
    upper_information: Floats

    @property
    def by_row(self) -> Derivatives:
        information = self.lower_information + self.upper_information
        return Derivatives(self.log_likelihood, self.lower_score + self.upper_score, information)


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

    def _thresholds(self, predictor: Floats, baseline: Floats) -> _Thresholds:
        # A grade's probability is P(at least it) x P(at most it) x a factor that the baseline alone decides.
        better, lower_loss = _logit_terms(-predictor - np.append(np.inf, baseline)[self.grade])
        worse, upper_loss = _logit_terms(predictor + np.append(baseline, -np.inf)[self.grade])
        with np.errstate(invalid="ignore", divide="ignore"):
            spacing = self.counts[1:-1] @ np.log(-np.expm1(np.diff(baseline)))
        value = spacing - (self.weights * (lower_loss + upper_loss)).sum()
        lower, upper = self.weights * better, self.weights * worse
        return _Thresholds(value, lower, -upper, lower * (1 - better), upper * (1 - worse))

    def _by_baseline(self, baseline: Floats, rows: _Thresholds) -> tuple[Floats, Floats]:
        """Return the score and the information of the baseline."""
        n_grades = len(self.counts)

        def per_threshold(lower: Floats, upper: Floats) -> Floats:
            above, below = (np.bincount(self.grade, each, n_grades) for each in (lower, upper))
            return np.asarray(above[1:] + below[:-1], np.float64)

        # Each middle grade's factor depends on the distance between its two thresholds.
        distances = -np.diff(np.eye(n_grades - 1), axis=0)
        per_patient = 1 / np.expm1(np.clip(distances @ baseline, 1e-12, 700))
        distance_score = self.counts[1:-1] * per_patient
        score = per_threshold(rows.lower_score, rows.upper_score) + distance_score @ distances
        information = np.diag(per_threshold(rows.lower_information, rows.upper_information))
        return score, information + (distances.T * distance_score * (1 + per_patient)) @ distances

    def by_row(self, predictor: Floats, baseline: Floats) -> Derivatives:
        return self._thresholds(predictor, baseline).by_row

    def recentred(self, predictor: Floats, baseline: Floats) -> tuple[Floats, Floats, Floats]:
        rows = self._thresholds(predictor, baseline)
        score, information = self._by_baseline(baseline, rows)
        step = np.linalg.solve(information + 1e-9 * np.eye(len(score)), score).clip(-1, 1)
        while (np.diff(baseline + step) >= 0).any():
            step /= 2
        shift = np.concatenate([[0], step, [0]])
        _, score, information = rows.by_row
        score -= rows.lower_information * shift[self.grade]
        score -= rows.upper_information * shift[1:][self.grade]
        return baseline + step, score, information

    def by_parameter(self, design: Design, predictor: Floats, baseline: Floats) -> Derivatives:
        rows, n_grades = self._thresholds(predictor, baseline), len(self.counts)
        value, score, information = rows.by_row
        scores, _, products = design.moments(score, information)
        cross = design.group_sums(rows.lower_information, self.grade, n_grades)[1:]
        cross += design.group_sums(rows.upper_information, self.grade, n_grades)[:-1]
        baseline_score, baseline_information = self._by_baseline(baseline, rows)
        matrix = _symmetric(baseline_information, cross, products)
        return Derivatives(value, np.append(baseline_score, scores), matrix)

    def row_scores(self, predictor: Floats, baseline: Floats) -> RowScores:
        grade, thresholds = self.grade, np.r_[np.inf, baseline, -np.inf]
        at_least, worse = expit(predictor + thresholds[grade]), expit(predictor + thresholds[grade + 1])
        scale = self.weights / np.maximum(at_least - worse, 1e-300)
        lower, upper = scale * at_least * (1 - at_least), scale * worse * (1 - worse)

        def scores(of_baseline: Floats, along: Floats) -> Floats:
            shift = np.r_[0, of_baseline, 0]
            return np.asarray(lower * (shift[grade] + along) - upper * (shift[grade + 1] + along))

        return scores

    def risks(self, at: Floats, predictor: Floats, baseline: Floats) -> Floats:
        at_least = expit(at[:, None] + baseline)
        risks = np.zeros((len(at), len(self.present)))
        risks[:, self.present] = -np.diff(at_least, axis=1, prepend=1, append=0)
        return risks


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Who was at risk of each event. By Efron's rule, rows with tied events leave the set in equal parts."""

    times: Floats  # The distinct times of events, rising.
    # Per row:
    event: NDArray[np.bool_]
    times_at_risk: Positions  # How many of `times` it was at risk for.
    # Per event, in order of time:
    tie: Positions  # Its position in `times`.
    departed: Floats  # The part of the rows tied with it that has already left.

    @classmethod
    def of(cls, time: Floats, event: NDArray[np.bool_], order: Positions) -> Self:
        """`order` sorts the rows by time."""
        times, counts = np.unique(time[event], return_counts=True)
        times_at_risk = np.empty(len(time), np.intp)
        times_at_risk[order] = np.searchsorted(times, time[order], side="right")
        tie = np.repeat(np.arange(len(times)), counts)
        place_in_tie = np.arange(len(tie)) - (counts.cumsum() - counts)[tie]
        return cls(times, event, times_at_risk, tie, place_in_tie / counts[tie])

    def take(self, rows: Positions) -> Self:
        return replace(self, event=self.event[rows], times_at_risk=self.times_at_risk[rows])

    def per_time(self, per_event: Floats) -> Floats:
        """Sum over ties. The result is indexed by `times_at_risk`, so it starts with a zero."""
        return np.bincount(self.tie + 1, per_event, len(self.times) + 1).astype(float, copy=False)

    def tied_sums(self, per_row: Floats) -> Floats:
        """For each event, sum over the rows with an event at its time."""
        sums = np.bincount(self.times_at_risk, per_row * self.event, len(self.times) + 1)
        return np.asarray(sums[1:][self.tie], np.float64)

    def sums(self, per_row: Floats) -> Floats:
        """For each event, sum over its risk set."""
        leaving = np.bincount(self.times_at_risk, per_row, len(self.times) + 1)[1:]
        return np.asarray(leaving[::-1].cumsum()[::-1][self.tie] - self.departed * self.tied_sums(per_row))

    def accumulated(self, per_event: Floats) -> Floats:
        """For each row, sum over the events that it was at risk of."""
        sums = self.per_time(per_event).cumsum()[self.times_at_risk]
        sums -= self.event * self.per_time(per_event * self.departed)[self.times_at_risk]
        return sums


class _Hazards(NamedTuple):
    by_row: Derivatives
    relative: Floats  # Per row, weighted.
    at_risk: Floats  # Per event: the sum of `relative` over its risk set.
    increments: Floats  # Per event: the baseline hazard that it adds.


@dataclass(frozen=True, eq=False)
class Cox:
    """Cox's partial likelihood. Ties follow Efron, and weights follow R's `coxph`."""

    risk_sets: RiskSets
    weights: Floats
    horizons: Floats
    order: Positions  # Sorts the rows by time.
    event_weights: Floats  # Per event: the mean weight of those tied with it.

    # Cells in one block of event times by coefficients, which bounds the memory of a Newton step.
    _BLOCK = 2**18

    @classmethod
    def of(cls, observed: Survival, weights: Floats) -> Self:
        order = np.argsort(observed.time)
        sets = RiskSets.of(observed.time, observed.event & (weights > 0), order)
        event_weights = sets.tied_sums(weights) / np.bincount(sets.tie)[sets.tie]
        return cls(sets, weights, np.array(observed.outcome.horizons), order, event_weights)

    def start(self) -> Floats:
        return np.empty(0)

    def pooled(self, pattern: Positions, n_patterns: int) -> tuple["Cox", Positions]:
        """Rows cannot be pooled. Return them in order of time, as `by_parameter` needs them."""
        return self.in_order, pattern[self.order]

    @cached_property
    def in_order(self) -> "Cox":
        sets, weights = self.risk_sets.take(self.order), self.weights[self.order]
        return replace(self, risk_sets=sets, weights=weights, order=np.arange(len(weights)))

    def hazards(self, predictor: Floats) -> _Hazards:
        predictor = np.clip(predictor, -300, 300)
        relative = self.weights * np.exp(predictor)
        at_risk = self.risk_sets.sums(relative)
        increments = self.event_weights / at_risk
        events = self.weights * self.risk_sets.event
        expected = relative * self.risk_sets.accumulated(increments)
        value = (events * predictor).sum() - (self.event_weights * np.log(at_risk)).sum()
        return _Hazards(Derivatives(value, events - expected, expected), relative, at_risk, increments)

    def by_row(self, predictor: Floats, baseline: Floats) -> Derivatives:
        """The information is the expected number of events, which slightly overstates the true one."""
        return self.hazards(predictor).by_row

    def recentred(self, predictor: Floats, baseline: Floats) -> tuple[Floats, Floats, Floats]:
        _, score, information = self.by_row(predictor, baseline)
        return baseline, score, information

    def by_parameter(self, design: Design, predictor: Floats, baseline: Floats) -> Derivatives:
        hazards = self.hazards(predictor)
        value, score, information = hazards.by_row
        scores, _, products = design.moments(score, information)
        return Derivatives(value, scores, products - self._mean_products(design, hazards))

    def _mean_products(self, design: Design, hazards: _Hazards) -> Floats:
        """Sum, over events, the outer product of the risk set's mean row; from the last time backwards."""
        sets, scale = self.risk_sets, hazards.increments / hazards.at_risk
        # The terms of (sum at risk - departed x sum of the tied)**2.
        whole, mixed, tied = (sets.per_time(scale * sets.departed**power)[:, None] for power in range(3))
        products, later = np.zeros((design.size, design.size)), np.zeros(design.size)
        step = self._BLOCK // (design.size + 1) + 1
        for stop in range(len(sets.times) + 1, 1, -step):
            start = max(stop - step, 1)
            first, last = map(int, np.searchsorted(sets.times_at_risk, [start, stop]))
            relative, groups = hazards.relative[first:last], sets.times_at_risk[first:last] - start
            leaving = design.group_sums(relative, groups, stop - start, first)
            at_risk = leaving[::-1].cumsum(axis=0)[::-1] + later
            later = at_risk[0]
            products += at_risk.T @ (whole[start:stop] * at_risk)
            if tied[start:stop].any():
                of_events = design.group_sums(relative * sets.event[first:last], groups, stop - start, first)
                cross = at_risk.T @ (mixed[start:stop] * of_events)
                products += of_events.T @ (tied[start:stop] * of_events) - cross - cross.T
        return products

    def row_scores(self, predictor: Floats, baseline: Floats) -> RowScores:
        """Return the score residuals: a row's departures from the mean of each risk set that it was in."""
        sets, hazards = self.risk_sets, self.hazards(predictor)
        events, n_tied = self.weights * sets.event, np.bincount(sets.tie)[sets.tie]

        def scores(of_baseline: Floats, along: Floats) -> Floats:
            means = sets.sums(hazards.relative * along) / hazards.at_risk
            observed = events * sets.per_time(means / n_tied)[sets.times_at_risk]
            expected = hazards.relative * sets.accumulated(means * hazards.increments)
            return np.asarray(hazards.by_row.score * along - observed + expected)

        return scores

    def risks(self, at: Floats, predictor: Floats, baseline: Floats) -> Floats:
        cumulative = self.risk_sets.per_time(self.hazards(predictor).increments).cumsum()
        by_horizon = cumulative[np.searchsorted(self.risk_sets.times, self.horizons, side="right")]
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
    return Cox.of(observed, weights)
