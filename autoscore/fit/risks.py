"""The risk of each total: a regression on the total, which bends only where a straight line clearly misfits."""

from collections.abc import Sequence

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.risk import RiskRow
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Observed
from autoscore.regression.design import Codes
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.solver import BandFit, fit_bands

_LEAST_RISK = 1e-6
_LEAST_SLOPE_KEPT = 0.6
# A prior of standard deviation 10 per standard deviation of the total, which matters only under separation.
_RIDGE = 0.01
# The curve may turn at each total or, if there are more than these, at these quantiles of the information.
_KNOTS = np.linspace(0.05, 0.95, 9)
# Some of the line always stays, so that a higher total always means more risk.
_MOST_BENT = 0.95
_BENDING_STEPS = 4


def risk_table(
    steps: Codes, possible: Sequence[float], dataset: Dataset, searched_terms: int
) -> tuple[RiskRow, ...]:
    """Regress the outcome on the total. One that runs backwards gets a flat table, and is never flipped.

    `steps` are the rows' positions among the `possible` totals. Points that were searched for on these same
    rows look better here than they will elsewhere, so the slope is shrunk by the share of the
    likelihood-ratio statistic that so many terms would gain by chance. Repeated rows count as one in it.
    """
    weights, repeats = dataset.weights, dataset.design_effect
    likelihood = likelihood_of(dataset.observed, None if weights is None else weights / weights.mean())
    counts = np.bincount(steps, weights, len(possible)).astype(np.float64)
    line = _standardised(np.array(possible, np.float64), counts)
    fit = fit_bands([steps], [len(line)], likelihood, scores=[line], ridge=_RIDGE, tolerance=1e-5)
    if fit.coefficients[0] < 0:
        fit = _refit(fit, line * 0)
    else:
        scale = _standardised(_bent(fit, line, repeats), counts)
        fit = fit if np.allclose(scale, line) else _refit(fit, scale)
        if searched_terms:
            flat = fit.likelihood.by_row(np.zeros(len(fit.likelihood.weights)), fit.likelihood.start())
            statistic = max(2 * (fit.log_likelihood - flat.log_likelihood) / repeats, 1e-9)
            kept = max(1 - searched_terms / statistic, _LEAST_SLOPE_KEPT)
            fit = _refit(fit, scale, float((1 / kept - 1) / fit.covariance[-1, -1]))
    return risk_rows(possible, fit.risks(fit.effects[0]), dataset.observed)


def risk_rows(totals: Sequence[float], risks: Floats, observed: Observed) -> tuple[RiskRow, ...]:
    """Return risks as a card holds them, short of certainty."""
    stored = observed.stored_risks(risks.clip(_LEAST_RISK, 1 - _LEAST_RISK).round(6))
    return tuple(RiskRow(total=total, risk=risk) for total, risk in zip(totals, stored, strict=True))


def _standardised(scale: Floats, counts: Floats) -> Floats:
    centred = scale - np.average(scale, weights=counts)
    return np.asarray(centred / (np.sqrt(np.average(centred**2, weights=counts)) or 1))


def _refit(fit: BandFit, scale: Floats, ridge: float = 0) -> BandFit:
    """Fit the same rows, which `fit` has already pooled, on another number for each total."""
    steps = fit.design.codes[:, 0]
    return fit_bands(
        [steps], [len(scale)], fit.likelihood, scores=[scale], ridge=_RIDGE + ridge, tolerance=1e-5
    )


def _working(fit: BandFit) -> tuple[Floats, Floats]:
    """Return each total's information, and the effect to which a Newton step would take it."""
    steps, effects = fit.design.codes[:, 0], fit.effects[0]
    rows = fit.likelihood.by_row(effects[steps], fit.baseline)
    score, information = (np.bincount(steps, each, len(effects)) for each in (rows.score, rows.information))
    return information.astype(np.float64), effects + score / (information + 1e-12)


def _bent(straight: BandFit, line: Floats, repeats: float) -> Floats:
    """Return a rising linear spline of the total, drawn towards the line; or the line, if that fits."""
    information, response = _working(straight)
    inner = np.flatnonzero(information > 0)[1:-1]
    quantiles = information.cumsum().searchsorted(_KNOTS * information.sum())
    knots = line[inner if len(inner) <= len(_KNOTS) else np.intersect1d(quantiles, inner)]
    if not len(knots):
        return line
    ramps = line[:, None].clip(np.append(-np.inf, knots), np.append(knots, np.inf))
    # Within 0.3 of the chi-squared that chance exceeds once in a thousand times.
    clear = (len(knots) + 4.4 * np.sqrt(len(knots)) + 5.5) * repeats
    # No curve gains much more than the totals' whole misfit, so a line that fits costs no further fit.
    if information @ (response - straight.effects[0]) ** 2 < clear:
        return line
    from scipy.optimize import nnls

    fit = straight
    for _ in range(_BENDING_STEPS):
        information, response = _working(fit)
        centred = ramps - np.average(ramps, axis=0, weights=information)
        root = np.sqrt(information)
        curve = centred @ nnls(centred * root[:, None], response * root)[0]
        fit = _refit(fit, curve)
        if (statistic := 2 * (fit.log_likelihood - straight.log_likelihood)) < clear / 2:
            return line
    share = min(1 - len(knots) * repeats / statistic, _MOST_BENT) if statistic > clear else 0
    return np.asarray(share * fit.effects[0] + (1 - share) * straight.effects[0]) if share else line
