"""Whether predicted risks come true, and how many development rows it takes for them to."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding
from autoscore.data.outcomes import Binary, Observed, Survival
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.intervals import Estimate, Linear, Sample
from autoscore.evaluate.ranks import Codes, Ranks
from autoscore.evaluate.targets import FollowUp, Target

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


COLUMNS = ["criterion", "rows_needed", "events_needed", "n", "events", "met"]


def rows_needed(rate: float, r_squared: float, parameters: int) -> dict[str, int]:
    """Return the rows that each criterion asks for, given the event rate and the Cox-Snell R-squared."""
    optimism = r_squared / (r_squared + 0.05 * (1 - math.exp(-2 * _entropy(rate))))

    def for_shrinkage(factor: float) -> int:
        return math.ceil(parameters / ((factor - 1) * math.log(1 - r_squared / factor)))

    return {
        "Effects shrink by 10% at most": for_shrinkage(max(0.9, r_squared + 1e-9)),
        "R-squared is overstated by 0.05 at most": for_shrinkage(optimism),
        "The overall risk is known to within 0.05": math.ceil((1.96 / 0.05) ** 2 * rate * (1 - rate)),
    }


def r_squared_of(auroc: float, rate: float) -> float:
    """Return the Cox-Snell R-squared of a score with this AUROC that is normal in both classes."""
    apart = math.sqrt(2) * NormalDist().inv_cdf(min(auroc, 0.999))
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    prior = math.log(rate / (1 - rate))
    cost = rate * np.logaddexp(0, -prior - apart * (points + apart / 2))
    cost += (1 - rate) * np.logaddexp(0, prior + apart * (points - apart / 2))
    return 1 - math.exp(-2 * (_entropy(rate) - float(np.average(cost, weights=weights))))


def _entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)


def sample_size(
    observed: Binary, score: Floats, *, parameters: int
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """Set the development rows against the number needed to consider so many candidate `parameters`.

    The fit to expect is taken from the score's AUROC on those rows.
    """
    size, events = len(observed), int(observed.event.sum())
    area = discrimination(observed, score)
    if not area > 0.501:
        message = "No minimum sample size is given, as the score does not tell the development rows apart."
        return pd.DataFrame(columns=COLUMNS), (Finding("gap", "", message),)
    needed = rows_needed(events / size, r_squared_of(area, events / size), parameters)
    lines = [
        (name, rows, math.ceil(rows * events / size), size, events, size >= rows)
        for name, rows in needed.items()
    ]
    message = (
        f"Riley's criteria ask for {max(needed.values()):,} development rows to consider {parameters:,} "
        f"parameters, and there are {size:,}. Expect another sample to give a somewhat different card."
    )
    findings = () if size >= max(needed.values()) else (Finding("small_sample", "", message, True),)
    return pd.DataFrame(lines, columns=COLUMNS), findings
