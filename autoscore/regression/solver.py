"""Exact regression on bands, by Newton's method over the distinct patterns of bands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoscore.card.cells import Floats
from autoscore.regression.design import Codes, Design, distinct_patterns
from autoscore.regression.likelihood import Derivatives, Likelihood

# Too small to move an estimate that the data decide, and enough to keep the others finite.
LEAST_RIDGE = 1e-7
_MOST_STEPS = 60
_LONGEST_STEP = 5.0


@dataclass(frozen=True, eq=False)
class BandFit:
    """Effects are log odds or log hazard ratios against each item's commonest band. Empty bands get 0."""

    effects: list[Floats]
    baseline: Floats
    log_likelihood: float
    information: Floats  # Over the baseline and then the coefficients, with the ridge.
    design: Design  # Its `slots` place each band among the coefficients.
    likelihood: Likelihood  # Over the rows of `design`.
    coefficients: Floats

    @property
    def errors(self) -> list[Floats]:
        """The standard errors of `effects`."""
        variances = np.abs(np.diag(np.linalg.inv(self.information)))[len(self.baseline) :]
        errors = np.abs(self.design.effects(np.sqrt(variances)))
        return [row[: len(effects)] for row, effects in zip(errors, self.effects, strict=True)]

    def risks(self, predictor: Floats) -> Floats:
        """Return a row of risks for each sum of effects, in the order of `outcome.risk_columns`."""
        return self.likelihood.risks(predictor, self.design.predict(self.coefficients), self.baseline)


def fit_bands(
    bands: Sequence[Codes],
    sizes: Sequence[int],
    likelihood: Likelihood,
    *,
    ridge: float | Sequence[Floats] = 0.0,
    scores: Sequence[Floats | None] | None = None,
    start: Sequence[Floats] = (),
    baseline: Floats | None = None,
    tolerance: float = 1e-9,
) -> BandFit:
    """Fit an effect to every band. `bands[i]` holds each row's band of item `i`, below `sizes[i]`.

    `ridge` is the precision of a normal prior on each effect: one number, or one per band of each item.
    Items with `scores`, one per band, share a single slope on them, which is the last coefficient.
    `start` and `baseline` are guesses, such as an earlier fit's for the first few items. The fit ends when
    a step promises less than `tolerance` in log-likelihood.
    """
    pattern, distinct = distinct_patterns(bands, sizes)
    pooled, rows = likelihood.pooled(pattern, len(distinct[0]))
    codes = np.stack(distinct, axis=1, dtype=np.uint16, casting="unsafe").take(rows, axis=0)
    design = _lay_out(codes, sizes, pooled.weights, scores or [None] * len(sizes))
    ridges = [np.full(size, ridge) for size in sizes] if isinstance(ridge, float | int) else ridge
    penalty, guess = np.full(design.size + 1, LEAST_RIDGE), np.zeros(design.size + 1)
    for slots, precision in zip(design.slots, ridges, strict=True):
        penalty[slots[: len(precision)]] = precision + LEAST_RIDGE
    for slots, loads, effects in zip(design.slots, design.loads, start, strict=False):
        if (loads == 1).all():
            guess[slots[: len(effects)]] = effects
    baseline = pooled.start() if baseline is None else baseline
    found, at = _maximise(design, pooled, np.append(baseline, guess[:-1]), penalty[:-1], tolerance)
    baseline, coefficients = found[: len(baseline)], found[len(baseline) :]
    fitted = [row[:size] for row, size in zip(design.effects(coefficients), sizes, strict=True)]
    value = at.log_likelihood + 0.5 * penalty[:-1] @ coefficients**2
    return BandFit(fitted, baseline, float(value), at.curvature, design, pooled, coefficients)


def _lay_out(codes: Codes, sizes: Sequence[int], weights: Floats, scores: Sequence[Floats | None]) -> Design:
    slots, loads = np.full((len(sizes), max(sizes)), -1), np.ones((len(sizes), max(sizes)))
    count = 0
    for item, size in enumerate(sizes):
        if scores[item] is None:
            support = np.bincount(codes[:, item], weights, size)
            support[support.argmax()] = 0
            free = np.flatnonzero(support)
            slots[item, free] = count + np.arange(len(free))
            count += len(free)
    for item, score in enumerate(scores):
        if score is not None:
            slots[item, : len(score)], loads[item, : len(score)] = count, score
    return Design(codes.astype(np.uint16, copy=False), slots, loads)


def _maximise(
    design: Design, likelihood: Likelihood, point: Floats, ridge: Floats, tolerance: float
) -> tuple[Floats, Derivatives]:
    n_baseline = len(point) - len(ridge)
    penalty = np.append(np.zeros(n_baseline), ridge)
    stiffness = np.diag(np.maximum(penalty, 1e-12))

    def penalised(point: Floats) -> Derivatives:
        predictor = design.predict(point[n_baseline:])
        value, gradient, curvature = likelihood.by_parameter(design, predictor, point[:n_baseline])
        return Derivatives(
            value - float(penalty @ point**2) / 2, gradient - penalty * point, curvature + stiffness
        )

    here = penalised(point)
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(here.curvature, here.gradient)
        if step @ here.gradient <= 2 * tolerance:
            return point + step / max(1.0, np.abs(step).max(initial=0)), here
        step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        for _ in range(30):
            there = penalised(point + step)
            if there.log_likelihood >= here.log_likelihood - 1e-12 * abs(here.log_likelihood):
                break
            step /= 2
        else:
            break
        point, here = point + step, there
    return point, here
