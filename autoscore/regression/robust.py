"""Each row's influence on a fit. Summed by patient and squared, it gives the cluster-robust (sandwich) error."""

from collections.abc import Callable, Sequence

import numpy as np

from autoscore.card.cells import Floats
from autoscore.regression.design import Codes
from autoscore.regression.likelihood import Cox, Likelihood, Logistic, ProportionalOdds, expit
from autoscore.regression.solver import BandFit

# Each row's score along one direction, given as a change in the baseline and in each row's predictor.
# Directions are taken one at a time, so that no matrix of rows by coefficients is ever held.
_RowScores = Callable[[Floats, Floats], Floats]


def influence_on(fit: BandFit, bands: Sequence[Codes], likelihood: Likelihood) -> Callable[[Floats], Floats]:
    """Return a function from a contrast of the fit's parameters to each row's influence on that contrast.

    `bands` and `likelihood` are those that `fit_bands` was given.
    """

    def predictor(coefficients: Floats) -> Floats:
        effects = fit.design.effects(coefficients)
        return np.asarray(sum(row.take(codes) for row, codes in zip(effects, bands, strict=True)))

    fitted = predictor(fit.coefficients)
    match likelihood:
        case Logistic():
            scores = _logistic_scores(likelihood, fitted, fit.baseline)
        case ProportionalOdds():
            scores = _ordinal_scores(likelihood, fitted, fit.baseline)
        case Cox():
            scores = _cox_scores(likelihood, fitted)

    def influence(contrast: Floats) -> Floats:
        of_baseline, of_coefficients = np.split(fit.covariance @ contrast, [len(fit.baseline)])
        return scores(of_baseline, predictor(of_coefficients))

    return influence


def _logistic_scores(likelihood: Logistic, predictor: Floats, baseline: Floats) -> _RowScores:
    residuals = likelihood.by_row(predictor, baseline).score
    return lambda of_baseline, along: residuals * (of_baseline + along)


def _ordinal_scores(likelihood: ProportionalOdds, predictor: Floats, baseline: Floats) -> _RowScores:
    grade, thresholds = likelihood.grade, np.r_[np.inf, baseline, -np.inf]
    at_least, worse = expit(predictor + thresholds[grade]), expit(predictor + thresholds[grade + 1])
    scale = likelihood.weights / np.maximum(at_least - worse, 1e-300)
    lower, upper = scale * at_least * (1 - at_least), scale * worse * (1 - worse)

    def scores(of_baseline: Floats, along: Floats) -> Floats:
        shift = np.r_[0, of_baseline, 0]
        return np.asarray(lower * (shift[grade] + along) - upper * (shift[grade + 1] + along))

    return scores


def _cox_scores(likelihood: Cox, predictor: Floats) -> _RowScores:
    """Return the score residuals: a row's departures from the mean of each risk set that it was in."""
    sets, hazards = likelihood.risk_sets, likelihood.hazards(predictor)
    events, n_tied = likelihood.weights * sets.event, np.bincount(sets.tie)[sets.tie]

    def scores(of_baseline: Floats, along: Floats) -> Floats:
        means = sets.sums(hazards.relative * along) / hazards.at_risk
        observed = events * sets.per_time(means / n_tied)[sets.times_at_risk]
        expected = hazards.relative * sets.accumulated(means * hazards.increments)
        return np.asarray(hazards.by_row.score * along - observed + expected)

    return scores
