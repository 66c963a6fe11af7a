"""The guide: a smooth additive model of every column, whose predictions are less noisy than the outcomes.

Each column's effect has a Gaussian prior whose width is learned from the data, so that a column of noise
shrinks to nothing and a strong one may bend.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from autoscore.card.values import Floats
from autoscore.fit.design import Positions
from autoscore.fit.likelihood import Likelihood
from autoscore.fit.search.bins import BinnedTable, Codes, add_by_bin
from autoscore.fit.search.machine import kernel

T = dict(passes=4, waves=8, alpha=1.5, lin=1.0, nu=1.0, tau=0.02, tau_free=0.05, damp=0.6, chunk=16)
_LARGEST_STEP = 1.5


@dataclass(frozen=True, eq=False)
class Guide:
    """Per row, the linear predictor and the likelihood's derivatives there; per bin, the prior's precision."""

    predictor: Floats
    baseline: Floats
    gradient: Floats
    curvature: Floats
    precision: Floats


def fit_guide(table: BinnedTable, likelihood: Likelihood) -> Guide:
    """Backfit a few times, the strongest column first, so that the order of the columns does not matter."""
    n_columns, n_rows = table.codes.shape
    smooth = np.array([0 if column.levels or column.size < 3 else column.size for column in table.columns])
    waves = np.concatenate([_waves(size, len(c.rows)) for size, c in zip(smooth, table.columns, strict=True)])
    variances = np.tile([T["tau"], T["tau_free"]], (n_columns, 1))
    predictor, effects = np.zeros(n_rows), np.zeros(len(waves))
    baseline, gradient, curvature = likelihood.recentred(predictor, likelihood.start())
    sums = table.sums(gradient, curvature, range(n_columns))
    evidence = np.add.reduceat(sums[:, 0] ** 2 / (sums[:, 1] + 5), table.starts[:-1])
    order = np.argsort(-evidence, kind="stable")
    prior = np.array([T["tau"], T["tau_free"], T["nu"]])
    for done in range(T["passes"]):
        pace = T["damp"] if done == 0 else 1.0
        for some in np.split(
            order, [at for at in ((2, 8) if done == 0 else (8,) if done == 1 else ()) if at < n_columns]
        ):
            rows = (predictor, gradient, curvature)
            _backfit(table.codes, some, table.starts, smooth, waves, prior, pace, variances, effects, *rows)
            baseline, gradient, curvature = likelihood.recentred(predictor, baseline)
    precision = np.repeat(1 / variances[:, 1], np.diff(table.starts))
    for start, size in zip(table.starts, smooth, strict=False):
        precision[start : start + size] = 0
    return Guide(predictor, baseline, gradient, curvature, precision)


@cache
def _waves(size: int, n_bins: int) -> Floats:
    """Return a constant, a slope and cosines over the first `size` bins, the quicker ones the smaller."""
    place = (np.arange(size)[:, None] + 0.5) / max(size, 1)
    speed = np.arange(1, T["waves"] + 1)
    waves = np.zeros((n_bins, len(speed) + 2))
    waves[:size] = np.hstack(
        [
            np.ones_like(place),
            T["lin"] * (2 * place - 1) * 2,
            np.cos(np.pi * speed * place) * (speed / 2).clip(1) ** -T["alpha"] * (speed < size),
        ]
    )
    return waves


@kernel
def _smooth(waves: Floats, sums: Floats, variance: float, fitted: Floats) -> tuple[float, float]:
    """Ridge-fit the waves to (pull, mass) per bin; return the squared coefficients and degrees of freedom."""
    size = waves.shape[1]
    system, pull, solved = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for at in range(len(waves)):
        for a in range(size):
            pull[a] += waves[at, a] * sums[at, 0]
            for b in range(size):
                system[a, b] += waves[at, a] * sums[at, 1] * waves[at, b]
    system[0, 0] += 1
    for a in range(1, size):
        system[a, a] += 1 / variance
    for pivot in range(size):  # Gauss-Jordan inversion in place, which is stable for a ridge system.
        scale = 1 / system[pivot, pivot]
        system[pivot, pivot] = 1
        for b in range(size):
            system[pivot, b] *= scale
        for a in range(size):
            if a != pivot:
                factor, system[a, pivot] = system[a, pivot], 0
                for b in range(size):
                    system[a, b] -= factor * system[pivot, b]
    squares, freedom = 0.0, 0.0
    for a in range(size):
        for b in range(size):
            solved[a] += system[a, b] * pull[b]
        if a:
            squares, freedom = squares + solved[a] ** 2, freedom + 1 - system[a, a] / variance
    for at in range(len(waves)):
        fitted[at] = 0
        for a in range(size):
            fitted[at] += waves[at, a] * solved[a]
    return squares, freedom


@kernel
def _backfit(
    codes: Codes,
    columns: Positions,
    starts: Positions,
    smooth: Positions,
    waves: Floats,
    prior: Floats,
    pace: float,
    variances: Floats,
    effects: Floats,
    predictor: Floats,
    gradient: Floats,
    curvature: Floats,
) -> None:
    """Take a Newton step for each column in turn, and move its prior's variance by MacKay's rule."""
    for column in columns:
        start, stop, size, own = starts[column], starts[column + 1], smooth[column], codes[column]
        sums, fitted = np.zeros((stop - start, 2)), np.zeros(stop - start)
        add_by_bin(own, gradient, curvature, sums)
        for at in range(stop - start):
            sums[at, 0] += sums[at, 1] * effects[start + at]
        for _ in range(2):
            if size:
                squares, freedom = _smooth(waves[start : start + size], sums, variances[column, 0], fitted)
                variances[column, 0] = (squares + prior[2] * prior[0]) / (freedom + prior[2])
            # Levels and gaps shrink towards the column's own centre.
            centre, weight, squares, freedom = 0.0, 1e-9, 0.0, 0.0
            for at in range(stop - start):
                trust = 1 / (1 + sums[at, 1] * variances[column, 1])
                if at < size:
                    centre, weight = centre + sums[at, 1] * fitted[at], weight + sums[at, 1]
                elif not size:
                    centre, weight = centre + trust * sums[at, 0], weight + trust * sums[at, 1]
            centre /= weight
            for at in range(size, stop - start):
                firmness = sums[at, 1] + 1 / variances[column, 1]
                effect = (sums[at, 0] - sums[at, 1] * centre) / firmness
                fitted[at] = centre + effect
                squares += effect**2
                freedom += (
                    sums[at, 1]
                    / firmness
                    * (1 if size else 1 - sums[at, 1] / firmness / variances[column, 1] / weight)
                )
            variances[column, 1] = (squares + prior[2] * prior[1]) / (freedom + prior[2])
        for at in range(stop - start):
            fitted[at] = min(max(pace * (fitted[at] - effects[start + at]), -_LARGEST_STEP), _LARGEST_STEP)
            effects[start + at] += fitted[at]
        for row in range(len(own)):
            change = fitted[own[row]]
            predictor[row] += change
            gradient[row] -= curvature[row] * change
