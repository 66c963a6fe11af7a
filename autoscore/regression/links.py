"""Replaced by `solver.risk_curve`."""  # BRIDGE

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from autoscore.card.cells import Floats
from autoscore.data.outcomes import Binary, Observed, Ordinal, Survival

_WIDEST_SCORE = 30


class Slopes(NamedTuple):
    """The loss at some scores, and how each row's score would lower it."""

    loss: float
    gradient: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Odds:
    """One logistic curve per split of the grades, all with one slope. A binary outcome has one split."""

    intercepts: Floats

    def risks(self, score: Floats) -> Floats:
        above: Floats = expit(score[:, None] + self.intercepts)
        return above if len(self.intercepts) == 1 else -np.diff(above, prepend=1, append=0)


@dataclass(frozen=True, eq=False)
class Hazards:
    """Proportional hazards, with Breslow's cumulative hazard at each horizon."""

    at_horizons: Floats

    def risks(self, score: Floats) -> Floats:
        risks: Floats = -np.expm1(-_ratios(score)[:, None] * self.at_horizons)
        return risks


Link = Odds | Hazards


def fit_link(observed: Observed, score: Floats, weights: Floats | None = None) -> tuple[Link, Slopes]:
    """Fit the intercepts or the baseline hazard to fixed scores."""
    weights = np.ones(len(score)) if weights is None else weights
    if isinstance(observed, Survival):
        return _fit_hazards(observed, score, weights)
    return _fit_odds(observed, score, weights)


def _fit_odds(observed: Binary | Ordinal, score: Floats, weights: Floats) -> tuple[Odds, Slopes]:
    n_splits = max(len(observed.outcome.grades) - 1, 1)
    intercepts, loss, gradient, curvature = [], 0.0, np.zeros(len(score)), np.zeros(len(score))
    for split in range(n_splits):
        above = observed.strata > split
        intercepts.append(_intercept(np.average(above, weights=weights), score, weights))
        log_odds = score + intercepts[-1]
        risk = expit(log_odds)
        loss += float(np.sum(weights * (np.logaddexp(0, log_odds) - above * log_odds)))
        gradient += above - risk
        curvature += risk * (1 - risk)
    # The splits share their patients: averaged, they carry about the information of the grade itself.
    share = weights / n_splits
    return Odds(np.array(intercepts)), Slopes(loss / n_splits, gradient * share, curvature * share)


def _intercept(rate: float, score: Floats, weights: Floats) -> float:
    """Return the intercept at which the mean risk is `rate`."""
    rate = float(np.clip(rate, 1e-9, 1 - 1e-9))
    intercept = logit(rate) - np.average(score, weights=weights)
    for _ in range(100):
        risk = expit(score + intercept)
        step = np.sum(weights * (rate - risk)) / max(np.sum(weights * risk * (1 - risk)), 1e-300)
        intercept += np.clip(step, -1, 1)
        if abs(step) < 1e-7:
            break
    return float(intercept)


def _fit_hazards(observed: Survival, score: Floats, weights: Floats) -> tuple[Hazards, Slopes]:
    times, place = np.unique(observed.time, return_inverse=True)
    ratios = _ratios(score)
    events = np.bincount(place, weights * observed.event)
    at_risk = np.maximum(np.bincount(place, weights * ratios)[::-1].cumsum()[::-1], 1e-300)
    cumulative = (events / at_risk).cumsum()
    expected = weights * ratios * cumulative[place]
    loss = float(np.sum(events * np.log(at_risk)) - np.sum(weights * observed.event * score))
    at_horizons = np.append(0, cumulative)[np.searchsorted(times, observed.outcome.horizons, side="right")]
    return Hazards(at_horizons), Slopes(loss, weights * observed.event - expected, expected)


def _ratios(score: Floats) -> Floats:
    ratios: Floats = np.exp(np.clip(score, -_WIDEST_SCORE, _WIDEST_SCORE))
    return ratios


def fit_slope(observed: Observed, score: Floats, weights: Floats | None = None) -> float:
    """Return the multiple of `score` that fits the outcome best, held between 0 and 10 log-odds per SD."""
    from scipy.optimize import minimize_scalar

    if not (spread := float(score.std())) > 1e-12:
        return 0.0
    standard = (score - score.mean()) / spread
    best = minimize_scalar(
        lambda slope: fit_link(observed, slope * standard, weights)[1].loss, bounds=(0, 10)
    )
    return float(best.x) / spread


def as_target(
    observed: Observed, weights: Floats | None, *, like: Observed | None = None
) -> tuple[Floats, Floats | None]:
    """Return what a library's model is to predict, and its weights. Held-out rows are made `like` training's.

    Survival becomes events per expected event, whose Poisson likelihood is Cox's at a fixed baseline.
    """
    if not isinstance(observed, Survival):
        return observed.strata.astype(np.float64), weights
    source = like if isinstance(like, Survival) else observed
    order = np.argsort(source.time)
    expected = fit_link(source, np.zeros(len(source)))[1].curvature
    exposure = np.maximum(np.interp(observed.time, source.time[order], expected[order]), 1 / len(source))
    return observed.event / exposure, exposure if weights is None else exposure * weights
