"""The guide: a smooth additive model of every column, whose predictions are less noisy than the outcomes.

Each column's effect has a Gaussian prior whose width is learned from the data, so that a column of noise
shrinks to nothing and a strong one may bend.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from autoscore.card.cells import Floats
from autoscore.data.columns import NumericColumn
from autoscore.fit.search.bins import BinnedTable, Codes, add_by_bin
from autoscore.fit.search.cutoffs import centred, true_step
from autoscore.regression.design import Positions
from autoscore.regression.likelihood import Likelihood
from autoscore.regression.parallel import kernel

# Each pass over the columns: the share of a Newton step taken, and after how many columns the derivatives are
# refreshed. The early steps are the large ones.
_PASSES = ((0.5, (2, 8)), (1.0, (8,)), (1.0, ()))
_LARGEST_STEP = 1.5
# Where the prior variances start, for curves and for levels or gaps, in log-odds squared.
_USUAL_VARIANCES = (0.02, 0.1)
# Rows are read for a true step where effects jump by this many log odds, and by this chi-squared.
_LEAST_JUMP, _JUMP_STATISTIC, _JUMP_SHARE = 0.5, 12, 0.03
# The log-likelihood that a true step must gain, and the same as a share of the guide's gain.
_CLEAR_STEP, _STEP_SHARE = 6.0, 0.005
_N_COSINES, _COSINE_DECAY = 8, 1.8


@dataclass(frozen=True, eq=False)
class Guide:
    """The fitted guide."""

    # Per row: the linear predictor, and the likelihood's derivatives there.
    predictor: Floats
    gradient: Floats
    curvature: Floats
    # Per bin: its effect, the sum of its rows' curvatures, and its prior's precision (0 along a curve).
    effects: Floats
    information: Floats
    precision: Floats

    @property
    def gain(self) -> float:
        """Roughly the log-likelihood that the guide gains over a constant."""
        return float((self.curvature * centred(self.predictor, self.curvature) ** 2).sum() / 2)


def fit_guide(table: BinnedTable, likelihood: Likelihood) -> Guide:
    """Backfit a few times, the strongest column first, so that the order of the columns does not matter."""
    n_columns, n_rows = table.codes.shape
    # The number of bins along each column's curve. Levels and gaps lie on none.
    smooth = np.array([0 if column.levels or column.size < 3 else column.size for column in table.columns])
    basis = np.concatenate(list(map(_basis, smooth, np.diff(table.starts))))
    mains = np.array([column.main_level for column in table.columns])
    usual = np.array(_USUAL_VARIANCES)
    variances, predictor = np.tile(usual, (n_columns, 1)), np.zeros(n_rows)
    fits = np.zeros((2, len(basis)))  # Each bin's effect and information.
    baseline, gradient, curvature = likelihood.recentred(predictor, likelihood.start())
    sums = table.sums(gradient, curvature)
    score_statistics = np.add.reduceat(sums[:, 0] ** 2 / (sums[:, 1] + 5), table.starts[:-1])
    order = np.argsort(-score_statistics, kind="stable")
    for share, pauses in _PASSES:
        for some in np.split(order, [pause for pause in pauses if pause < n_columns]):
            rows = (predictor, gradient, curvature)
            _backfit(
                table.codes, some, table.starts, smooth, mains, basis, usual, share, variances, fits, *rows
            )
            baseline, gradient, curvature = likelihood.recentred(predictor, baseline)
        # Columns inform each other's priors: in a wide table of mostly noise, all are shrunk harder.
        for kind, alike in enumerate((smooth > 0, smooth == 0)):
            departures = np.log(variances[alike, kind] / usual[kind])
            usual[kind] *= np.exp(3 * departures.sum() / (len(departures) + 10))
    precision = np.repeat(1 / variances[:, 1], np.diff(table.starts))
    for start, size in zip(table.starts, smooth, strict=False):
        precision[start : start + size] = 0
    return Guide(predictor, gradient, curvature, fits[0], fits[1], precision)


def true_steps(table: BinnedTable, guide: Guide) -> dict[int, list[float]]:
    """Return, by column, the values between its cut-offs at which risk jumps."""
    effects, variances = guide.effects, 1 / (guide.information + 1e-9)
    jumps = np.abs(effects[2:] - effects[:-2])  # Across each bin.
    # In a large table many steps are clear, but too small a part of the whole to change a card.
    gain = guide.gain
    statistic, least_gain = max(_JUMP_STATISTIC, _JUMP_SHARE * gain), max(_CLEAR_STEP, _STEP_SHARE * gain)
    clear = (jumps > _LEAST_JUMP) & (jumps**2 > statistic * (variances[2:] + variances[:-2]))
    steps: dict[int, list[float]] = {}
    for middle in np.flatnonzero(clear) + 1:
        at = int(table.starts.searchsorted(middle, "right")) - 1
        binned, codes, bin_ = table.columns[at], table.codes[at], int(middle - table.starts[at])
        if (
            not isinstance(binned.column, NumericColumn)
            or binned.request.cuts
            or not 0 < bin_ < binned.size - 1
        ):
            continue
        rows = np.flatnonzero((codes >= bin_ - 1) & (codes <= bin_ + 1))
        values = binned.column.values[rows if table.rows is None else table.rows[rows]]
        rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
        information = guide.curvature[rows] + 1e-12
        response = effects[table.span(at)][codes[rows]] + guide.gradient[rows] / information
        cuts = np.append(binned.cuts, steps.get(at, []))
        step = true_step(values, response, information, cuts, binned.column.decimals, least_gain)
        if step is not None:
            steps.setdefault(at, []).append(step)
    return steps


@cache
def _basis(size: int, n_bins: int) -> Floats:
    """Return a constant, a slope and cosines over the first `size` bins, the quicker ones the smaller."""
    place = (np.arange(size)[:, None] + 0.5) / max(size, 1)
    frequency = np.arange(1, _N_COSINES + 1)
    heights = (frequency / 2).clip(1) ** -_COSINE_DECAY * (frequency < size)
    basis = np.zeros((n_bins, _N_COSINES + 2))
    basis[:size] = np.hstack(
        [np.ones_like(place), 4 * place - 2, heights * np.cos(np.pi * frequency * place)]
    )
    return basis


@kernel
def _smooth(basis: Floats, sums: Floats, variance: float, fitted: Floats) -> tuple[float, float]:
    """Ridge-fit the basis to each bin's sums; return the squared coefficients and the degrees of freedom."""
    size = basis.shape[1]
    system, gradient, solved = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for at in range(len(basis)):
        for a in range(size):
            gradient[a] += basis[at, a] * sums[at, 0]
            for b in range(size):
                system[a, b] += basis[at, a] * sums[at, 1] * basis[at, b]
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
            solved[a] += system[a, b] * gradient[b]
        if a:
            squares, freedom = squares + solved[a] ** 2, freedom + 1 - system[a, a] / variance
    for at in range(len(basis)):
        fitted[at] = 0
        for a in range(size):
            fitted[at] += basis[at, a] * solved[a]
    return squares, freedom


@kernel
def _sharpen(sums: Floats, size: int, fitted: Floats) -> None:
    """Where a curve misses its bins by clearly more than chance, as at a true step, let each bin stray."""
    misfit, information = 0.0, 1e-9
    for at in range(size):
        misfit += (sums[at, 0] - sums[at, 1] * fitted[at]) ** 2 / (sums[at, 1] + 1)
        information += sums[at, 1]
    variance = max(misfit - size - np.sqrt(2 * size), 0) / information
    for at in range(size):
        fitted[at] += (sums[at, 0] - sums[at, 1] * fitted[at]) * variance / (1 + sums[at, 1] * variance)


@kernel
def _shrink(sums: Floats, size: int, main: int, variance: float, fitted: Floats) -> tuple[float, float]:
    """As `_smooth`, for the bins after a curve of `size`. Levels are drawn together, and gaps to the mean.

    The `main` level stands apart, so that a rare level is taken to resemble the other unusual ones.
    """
    gaps = len(sums) - 1
    centre, weight = 0.0, 1e-9
    for at in range(size, gaps):
        shrinkage = 0 if at == main else 1 / (1 + sums[at, 1] * variance)
        centre, weight = centre + shrinkage * sums[at, 0], weight + shrinkage * sums[at, 1]
    centre /= weight
    squares, freedom, total, information = 0.0, 0.0, 0.0, 1e-9
    for at in range(gaps + 1):
        if at == main:
            fitted[at] = (sums[at, 0] + 0.1 * centre) / (sums[at, 1] + 0.1)
        elif at >= size:
            centre = total / information if at == gaps else centre
            precision = sums[at, 1] + 1 / variance
            effect, leverage = (sums[at, 0] - sums[at, 1] * centre) / precision, sums[at, 1] / precision
            fitted[at] = centre + effect
            squares += effect * effect
            freedom += leverage if at == gaps else leverage * (1 - leverage / (variance * weight))
        total, information = total + sums[at, 1] * fitted[at], information + sums[at, 1]
    return squares, freedom


@kernel
def _backfit(
    codes: Codes,
    columns: Positions,
    starts: Positions,
    smooth: Positions,
    mains: Positions,
    basis: Floats,
    usual: Floats,
    share: float,
    variances: Floats,
    fits: Floats,
    predictor: Floats,
    gradient: Floats,
    curvature: Floats,
) -> None:
    """Take a Newton step for each column in turn, and move its prior's variances by MacKay's rule."""
    for column in columns:
        start, stop, size, own = starts[column], starts[column + 1], smooth[column], codes[column]
        sums, fitted, effects = np.zeros((stop - start, 2)), np.zeros(stop - start), fits[0][start:stop]
        add_by_bin(own, gradient, curvature, sums)
        for at in range(stop - start):
            sums[at, 0] += sums[at, 1] * effects[at]
            fits[1, start + at] = sums[at, 1]
        for _ in range(2):
            if size:
                squares, freedom = _smooth(basis[start : start + size], sums, variances[column, 0], fitted)
                variances[column, 0] = (squares + usual[0]) / (freedom + 1)
                _sharpen(sums, size, fitted)
            squares, freedom = _shrink(sums, size, mains[column], variances[column, 1], fitted)
            variances[column, 1] = (squares + usual[1]) / (freedom + 1)
        for at in range(stop - start):
            fitted[at] = min(max(share * (fitted[at] - effects[at]), -_LARGEST_STEP), _LARGEST_STEP)
            effects[at] += fitted[at]
        for row in range(len(own)):
            change = fitted[own[row]]
            predictor[row] += change
            gradient[row] -= curvature[row] * change
