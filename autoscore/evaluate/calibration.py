"""Whether predicted risks come true."""

from typing import Any

import numpy as np

from autoscore.card.cells import Floats
from autoscore.data.outcomes import Observed, Survival
from autoscore.evaluate.censoring import FollowUp
from autoscore.evaluate.intervals import Estimate, Linear, Sample
from autoscore.evaluate.ranks import Codes, Ranks
from autoscore.evaluate.targets import Target

SMALLEST_RISK = 1e-6
FEWEST_IN_GROUP = 20


def brier(risk: Floats, target: Target) -> Linear:
    return target.mean((risk - target.event) ** 2)


def observed_expected(risk: Floats, target: Target) -> Linear:
    """Return the events seen over the events predicted: above 1, the risks are too low."""
    if not risk.sum():
        return Linear.gap(len(risk))
    observed, expected = target.mean(target.event.astype(float)), float(risk.mean())
    value = observed.value / expected
    return Linear(value, (observed.influence - value * (risk - expected) / len(risk)) / expected)


def calibration_line(risks: Ranks, target: Target) -> tuple[Linear, Linear]:
    """Return the intercept (with the slope held at 1) and the slope of the outcome on the risk's log-odds.

    The slope is a gap if all risks are equal, or if they part the two classes completely.
    """
    gap = Linear.gap(len(target.event))
    if not target.two_classes:
        return gap, gap
    counts = risks.counts(target.event, target.weights)
    kept = np.clip(risks.levels, SMALLEST_RISK, 1 - SMALLEST_RISK)
    log_odds = np.log(kept / (1 - kept))
    others, events = (log_odds[row > 0] for row in counts)
    overlap = events[0] < others[-1] and others[0] < events[-1]

    def last_term(terms: Floats, start: list[float], offset: Floats | float) -> Linear:
        if (fit := _logistic(terms, np.array(start), offset, counts)) is None:
            return gap
        coefficients, fitted, covariance = fit
        leverage = (covariance[-1][:, None] * terms).sum(axis=0)
        influence = np.array([-fitted, 1 - fitted]) * leverage
        return target.linear(float(coefficients[-1]), influence.take(risks.cells(target.event)))

    ones = np.ones(len(log_odds))
    intercept = last_term(ones[None], [0.0], log_odds)
    start = [float(np.nan_to_num(intercept.value)), 1.0]
    return intercept, last_term(np.array([ones, log_odds]), start, 0.0) if overlap else gap


def _logistic(
    terms: Floats, coefficients: Floats, offset: Floats | float, counts: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """Return the coefficients, fitted risks and inverse information, by Newton's method with halving."""
    events, rows = counts[1], counts.sum(axis=0)
    best, step = -np.inf, np.zeros(len(terms))
    for _ in range(100):
        log_odds = np.clip(np.einsum("k,kn->n", coefficients + step, terms) + offset, -300, 300)
        odds = np.exp(log_odds)
        likelihood = (events * log_odds - rows * np.log1p(odds)).sum()
        if likelihood < best - 1e-9 * abs(best):
            step /= 2
            continue
        best, coefficients, fitted = likelihood, coefficients + step, odds / (1 + odds)
        information = np.einsum("jn,kn->jk", terms * (rows * fitted / (1 + odds)), terms)
        if not np.linalg.det(information) > 0:
            break
        covariance = np.linalg.inv(information).astype(np.float64)
        step = covariance @ np.einsum("kn,n->k", terms, events - rows * fitted)
        if np.abs(step).max() < 1e-5:
            return coefficients + step, fitted, covariance
        step /= max(1, np.abs(step).max() / 5)
    return None


def equal_groups(ranks: Ranks, most: int, fewest: int = FEWEST_IN_GROUP) -> Codes:
    """Return each level's group: about equal in rows, and of at least `fewest` unless there is only one."""
    ends = np.cumsum(np.bincount(ranks.codes))
    size = int(ends[-1])
    starts, passed = np.zeros(len(ends), np.intp), 0
    for wanted in np.arange(1, most) * size / most:
        at = min(int(np.searchsorted(ends, wanted)), len(ends) - 1)
        at -= bool(at and wanted - ends[at - 1] < ends[at] - wanted)
        if min(ends[at] - passed, size - ends[at]) >= fewest:
            starts[at + 1], passed = 1, ends[at]
    return np.cumsum(starts)


def calibration_curve(ranks: Ranks, target: Target, observed: Observed, sample: Sample) -> dict[str, Any]:
    """Return predicted and observed risk in up to ten groups; under censoring, by Kaplan-Meier in each."""
    groups = equal_groups(ranks, 10)[ranks.codes]
    rows = np.bincount(groups)
    if isinstance(observed, Survival):
        members = [groups == group for group in range(len(rows))]
        ends = np.array([_risk_by(target.horizon, observed.take(m), sample.take(m)) for m in members]).T
        seen = tuple(ends)
    else:
        seen = sample.share(
            sample.counts(groups, len(rows), target.event.astype(float)), sample.counts(groups, len(rows))
        )
    return {
        "predicted": np.bincount(groups, ranks.levels[ranks.codes]) / rows,
        **dict(zip(("observed", "lower", "upper"), seen, strict=True)),
        "n": rows,
        "events": np.bincount(groups[target.event], minlength=len(rows)),
    }


def _risk_by(horizon: float, observed: Survival, sample: Sample) -> Estimate:
    return sample.interval(FollowUp(observed).risk_by(horizon), "logit")
