"""Exact regression by Newton's method: on bands, on a few columns of numbers, or on one score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoscore.card.cells import Floats
from autoscore.regression.design import BandDesign, Codes, DenseDesign, Design, distinct_patterns
from autoscore.regression.likelihood import Cox, Derivatives, Likelihood

# Too small to move an estimate that the data decide, and enough to keep the others finite.
LEAST_RIDGE = 1e-7
_MOST_STEPS = 60
_LONGEST_STEP = 5.0
# In log odds or log hazard per standard deviation of a score.
_STEEPEST_SLOPE = 10.0


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted model, whose linear predictor is `offset` plus the design times `coefficients`."""

    baseline: Floats
    coefficients: Floats
    log_likelihood: float
    information: Floats  # Over the baseline and then the coefficients, with the ridge.
    likelihood: Likelihood  # Over the rows of `design`.
    design: Design
    offset: Floats | float
    converged: bool

    @cached_property
    def covariance(self) -> Floats:
        return np.asarray(np.linalg.inv(self.information), np.float64)

    def risks(self, predictor: Floats) -> Floats:
        """Return a row of risks for each linear predictor, in the order of `outcome.risk_columns`."""
        fitted = self.design.predict(self.coefficients) + self.offset
        return self.likelihood.risks(predictor, fitted, self.baseline)


@dataclass(frozen=True, eq=False)
class BandFit(Regression):
    """Effects are log odds or log hazard ratios against each item's commonest band. Empty bands get 0."""

    design: BandDesign  # Its `slots` place each band among the coefficients.
    sizes: Sequence[int]

    @cached_property
    def effects(self) -> list[Floats]:
        return self._by_band(self.coefficients)

    @property
    def errors(self) -> list[Floats]:
        """The standard errors of `effects`."""
        variances = np.abs(np.diag(self.covariance))[len(self.baseline) :]
        return [np.abs(errors) for errors in self._by_band(np.sqrt(variances))]

    def influence(self, bands: Sequence[Codes], likelihood: Likelihood) -> Callable[[Floats], Floats]:
        """Return a function from a contrast of the parameters to each row's influence on that contrast.

        Summed by patient and squared, influences give the cluster-robust (sandwich) variance. `bands` and
        `likelihood` are those that `fit_bands` was given.
        """

        def predictor(coefficients: Floats) -> Floats:
            effects = self.design.effects(coefficients)
            return np.asarray(sum(row.take(codes) for row, codes in zip(effects, bands, strict=True)))

        def influence(contrast: Floats) -> Floats:
            of_baseline, of_coefficients = np.split(self.covariance @ contrast, [len(self.baseline)])
            return scores(of_baseline, predictor(of_coefficients))

        scores = likelihood.row_scores(predictor(self.coefficients), self.baseline)
        return influence

    def _by_band(self, per_coefficient: Floats) -> list[Floats]:
        rows = self.design.effects(per_coefficient)
        return [row[:size] for row, size in zip(rows, self.sizes, strict=True)]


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
    # The spare last place takes what belongs to slot -1.
    penalty, guess = np.zeros(design.size + 1), np.zeros(design.size + 1)
    for slots, precision in zip(design.slots, ridges, strict=True):
        penalty[slots[: len(precision)]] = precision
    for slots, loads, effects in zip(design.slots, design.loads, start, strict=False):
        if (loads == 1).all():
            guess[slots[: len(effects)]] = effects
    baseline = pooled.start() if baseline is None else baseline
    fit = _maximise(pooled, design, np.append(baseline, guess[:-1]), penalty[:-1], tolerance=tolerance)
    return BandFit(**vars(fit), sizes=sizes)


def _lay_out(
    codes: Codes, sizes: Sequence[int], weights: Floats, scores: Sequence[Floats | None]
) -> BandDesign:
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
    return BandDesign(codes.astype(np.uint16, copy=False), slots, loads)


def regress(
    terms: Sequence[Floats], likelihood: Likelihood, *, offset: Floats | None = None, ridge: float = 0.0
) -> Regression:
    """Fit the baseline, and a coefficient for each of `terms`, which are best centred and on a scale near 1.

    `offset` is a fixed part of each row's predictor. `ridge` is the precision of a normal prior on each
    coefficient.

    >>> from autoscore.regression.likelihood import Logistic
    >>> exposed, events, patients = np.array([[0.0, 1], [10, 30], [40, 40]])
    >>> np.exp(regress([exposed], Logistic(events, patients)).coefficients).round(3).tolist()
    [9.0]
    """
    matrix = np.array(terms, np.float64).reshape(len(terms), len(likelihood.weights))
    if isinstance(likelihood, Cox):
        matrix, offset = matrix[:, likelihood.order], None if offset is None else offset[likelihood.order]
        likelihood = likelihood.in_order
    baseline = likelihood.start()
    if offset is not None:
        baseline = baseline - np.average(offset, weights=likelihood.weights)
    start = np.append(baseline, np.zeros(len(terms)))
    return _maximise(likelihood, DenseDesign(matrix), start, np.full(len(terms), ridge), offset=offset)


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """Risk as a function of one score, which is `slope` log odds or log hazard per unit."""

    slope: float
    centre: float
    fit: Regression

    def risks(self, score: Floats) -> Floats:
        return self.fit.risks(self.slope * (score - self.centre))


def risk_curve(score: Floats, likelihood: Likelihood, *, slope: float | None = None) -> RiskCurve:
    """Regress the outcome on a score; given a `slope`, fit only the baseline.

    A score that runs backwards gets a flat curve, and is never flipped.
    """
    centre, spread = float(score.mean()), float(score.std())
    if slope is None and spread > 1e-12:
        fit = regress([(score - centre) / spread], likelihood)
        if 0 <= fit.coefficients[0] <= _STEEPEST_SLOPE:
            return RiskCurve(float(fit.coefficients[0]) / spread, centre, fit)
        slope = float(np.clip(fit.coefficients[0], 0, _STEEPEST_SLOPE)) / spread
    slope = slope or 0.0
    return RiskCurve(slope, centre, regress([], likelihood, offset=slope * (score - centre)))


# statsmodels fits the same models, and the tests compare with it, but a build makes hundreds of fits. For six
# items of four bands on 20,000 rows, statsmodels 0.15 took this much more CPU time: GLM 35 times (0.07 s, and
# 0.4 s to import), PHReg 36 times (0.6 s) and OrderedModel 480 times (2.9 s).
def _maximise(
    likelihood: Likelihood,
    design: Design,
    point: Floats,
    ridge: Floats,
    *,
    offset: Floats | None = None,
    tolerance: float = 1e-9,
) -> Regression:
    """Maximise the log-likelihood less sum(ridge x coefficient**2) / 2, from the parameters in `point`."""
    n_baseline = len(point) - design.size
    penalty = np.append(np.zeros(n_baseline), ridge + LEAST_RIDGE)
    prior_information = np.diag(np.maximum(penalty, 1e-12))

    def penalised(point: Floats) -> Derivatives:
        predictor = design.predict(point[n_baseline:])
        if offset is not None:
            predictor += offset
        value, score, information = likelihood.by_parameter(design, predictor, point[:n_baseline])
        value -= float(penalty @ point**2) / 2
        return Derivatives(value, score - penalty * point, information + prior_information)

    here, converged = penalised(point), False
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(here.information, here.score)
        longest = np.abs(step).max(initial=0)
        if converged := bool(step @ here.score <= 2 * tolerance):
            point = point + step / max(1.0, longest)
            break
        if not (reached := line_search(penalised, point, here, step / max(1.0, longest / _LONGEST_STEP))):
            break
        point, here = reached
    baseline, coefficients = point[:n_baseline], point[n_baseline:]
    value = float(here.log_likelihood + 0.5 * penalty[n_baseline:] @ coefficients**2)
    fixed = 0.0 if offset is None else offset
    return Regression(baseline, coefficients, value, here.information, likelihood, design, fixed, converged)


def line_search(
    objective: Callable[[Floats], Derivatives], point: Floats, here: Derivatives, step: Floats
) -> tuple[Floats, Derivatives] | None:
    """Halve `step` until it loses nothing. Return where it leads, with the derivatives there; else None."""
    for _ in range(30):
        there = objective(point + step)
        if there.log_likelihood >= here.log_likelihood - 1e-12 * abs(here.log_likelihood):
            return point + step, there
        step = step / 2
    return None
