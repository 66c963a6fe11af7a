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
_SAMPLE_SIZE_COLUMNS = ["criterion", "rows_needed", "events_needed", "n", "events", "met"]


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
    # Imported here, so that `monitor` does not wait for the compiled code.
    from autoscore.regression.likelihood import Logistic, expit
    from autoscore.regression.solver import regress

    gap = Linear.gap(len(target.event))
    if not target.two_classes:
        return gap, gap
    counts = risks.counts(target.event, target.weights)
    kept = np.clip(risks.levels, SMALLEST_RISK, 1 - SMALLEST_RISK)
    log_odds = np.log(kept / (1 - kept))
    likelihood = Logistic(counts[1], counts.sum(axis=0))

    def last_parameter(terms: list[Floats]) -> Linear:
        fit = regress(terms, likelihood, offset=log_odds)
        if not fit.converged:
            return gap
        fitted = expit(log_odds + fit.baseline + fit.design.predict(fit.coefficients))
        leverage = fit.covariance[-1, 0] + fit.design.predict(fit.covariance[-1, 1:])
        influence = np.array([-fitted, 1 - fitted]) * leverage
        value = float(np.append(fit.baseline, fit.coefficients)[-1])
        return target.linear(value, influence.take(risks.cells(target.event)))

    intercept = last_parameter([])
    others, events = (log_odds[row > 0] for row in counts)
    if events[0] >= others[-1] or others[0] >= events[-1]:
        return intercept, gap
    # With the log odds as an offset, their own coefficient is the slope's excess over 1.
    spread = float(log_odds.std())
    excess = last_parameter([(log_odds - log_odds.mean()) / spread])
    return intercept, Linear(1 + excess.value / spread, excess.influence / spread)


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


def rows_needed(rate: float, r_squared: float, parameters: int) -> dict[str, int]:
    """Return the rows that each criterion asks for, given the event rate and the Cox-Snell R-squared.

    The criteria are those of Riley et al., BMJ 2020;368:m441.
    """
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
    observed: Binary, score: Floats, *, parameters: int, design_effect: float = 1
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """Set the development rows against the number needed to consider so many candidate `parameters`.

    The fit to expect is taken from the score's AUROC on those rows. Where patients repeat, `design_effect` rows
    count as one.
    """
    size, events = len(observed), int(observed.event.sum())
    area = discrimination(observed, score)
    if not area > 0.501:
        message = "No minimum sample size is given, as the score does not tell the development rows apart."
        return pd.DataFrame(columns=_SAMPLE_SIZE_COLUMNS), (Finding("gap", "", message),)
    needed = rows_needed(events / size, r_squared_of(area, events / size), parameters)
    needed = {name: math.ceil(rows * design_effect) for name, rows in needed.items()}
    repeats = f", as {design_effect:.1f} rows count as one where patients repeat" * (design_effect >= 1.05)
    lines = [
        (name, rows, math.ceil(rows * events / size), size, events, size >= rows)
        for name, rows in needed.items()
    ]
    message = (
        f"Riley's criteria ask for {max(needed.values()):,} development rows to consider {parameters:,} "
        f"parameters{repeats}, and there are {size:,}. Expect another sample to give a somewhat different card."
    )
    findings = () if size >= max(needed.values()) else (Finding("small_sample", "", message, True),)
    return pd.DataFrame(lines, columns=_SAMPLE_SIZE_COLUMNS), findings
