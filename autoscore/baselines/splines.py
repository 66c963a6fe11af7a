"""Regression on penalised splines: what a card would be without bands or whole points.

Each variable is a look-up table from a code (a level, or a point on a fine grid of values) to basis
functions, so no design matrix of the whole table is ever held. Penalties come from the marginal likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import block_diag
from scipy.sparse.linalg import LinearOperator, cg

from autoscore.baselines.training import MOST_LEVELS, Model, Settings, Training, common_levels, varies
from autoscore.card.cells import Floats
from autoscore.data.columns import Column, LevelColumn
from autoscore.regression.likelihood import Derivatives, Likelihood
from autoscore.regression.solver import line_search, regress

KNOTS = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999)
GRID_POINTS = 1000
# The Hessian is built from at most this many rows; conjugate gradients make up the difference.
HESSIAN_ROWS = 40_000
# Inverting more coefficients than this at once would take cubic time; conjugate gradients join the blocks.
MOST_INVERTED, BLOCK_VARIABLES = 2000, 20
MOST_STEPS = 30

# The pools of coefficients that share a prior.
TREND, BEND, LEVEL = range(3)
# The degrees of freedom that a pool's variance counts for in each variable's own.
_POOL_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class _Term:
    position: int
    # For levels, each level's code; for numbers, the edges between grid points.
    rule: NDArray[Any]
    basis: Floats
    pools: NDArray[np.intp]

    def codes(self, columns: Sequence[Column]) -> NDArray[np.uint16]:
        column = columns[self.position]
        if isinstance(column, LevelColumn):
            return self.rule.astype(np.uint16)[column.codes]
        gap = len(self.rule) + 1
        return np.where(np.isnan(column.values), gap, self.rule.searchsorted(column.values)).astype(np.uint16)


def _term(position: int, column: Column) -> _Term:
    if isinstance(column, LevelColumn):
        rule = common_levels(column, MOST_LEVELS)
        used = np.unique(rule[column.codes])
        return _Term(position, rule, np.eye(rule.max() + 1)[:, used], np.full(len(used), LEVEL))
    known = np.sort(column.values[~np.isnan(column.values)])
    knots = np.unique(np.quantile(known, KNOTS, method="nearest"))
    knots = knots if len(knots) > 1 else np.unique(known[[0, -1]])
    ranks = np.linspace(0, len(known) - 1, GRID_POINTS).astype(int)
    grid = np.unique(
        [*known[ranks].clip(knots[0], knots[-1]), *np.linspace(knots[0], knots[-1], GRID_POINTS)]
    )
    edges = (grid[1:] + grid[:-1]) / 2
    curves = _curves(grid, knots, known[ranks])
    # A gap scores as the average patient does, plus what the training gaps showed.
    basis = np.block([[curves, np.zeros((len(grid), 1))], [np.zeros((1, curves.shape[1])), np.ones((1, 1))]])
    pools = np.array([TREND, *[BEND] * (curves.shape[1] - 1), LEVEL])
    width = len(pools) - (len(known) == len(column.values))
    return _Term(position, edges, basis[:, :width], pools[:width])


def _curves(grid: Floats, knots: Floats, typical: Floats) -> Floats:
    """Return a straight line, then cubic curves whose squared coefficients add up to a spline's roughness."""
    from sklearn.preprocessing import SplineTransformer

    at = grid.searchsorted(typical).clip(max=len(grid) - 1)
    line = (grid - grid[at].mean()) / (grid[at].std() or np.ptp(grid) or 1)
    if len(knots) < 3:
        return np.asarray(line[:, None])
    splines = SplineTransformer(knots=knots[:, None]).fit_transform(grid[:, None])
    size = splines.shape[1]
    ramp = np.linspace(-1, 1, size)[:, None]
    bends = splines @ np.hstack([ramp, np.linalg.pinv(np.diff(np.eye(size), 2, axis=0)) / 3])
    return np.column_stack([line, bends - bends[at].mean(axis=0)])


class _SplineDesign:
    """The design matrix, with an intercept last, as products with vectors."""

    def __init__(self, terms: Sequence[_Term], columns: Sequence[Column]) -> None:
        self.bases = [term.basis for term in terms]
        self.codes = [term.codes(columns) for term in terms]
        ends = np.cumsum([0, *(basis.shape[1] for basis in self.bases)])
        self.spans = [slice(*pair) for pair in pairwise(ends)]

    def times(self, beta: Floats) -> Floats:
        score = np.full(len(self.codes[0]), beta[-1])
        for basis, codes, span in zip(self.bases, self.codes, self.spans, strict=True):
            score += (basis @ beta[span]).take(codes)
        return score

    def sums(self, values: Floats, power: int = 1) -> Floats:
        pairs = zip(self.bases, self.codes, strict=True)
        sums = [np.bincount(codes, values, len(basis)) @ basis**power for basis, codes in pairs]
        return np.concatenate([*sums, [values.sum()]])

    def covariance(self, information: Floats, penalty: Floats) -> Any:
        """Invert the penalised Hessian: whole or, in a wide table, for a few variables at a time."""
        exact = self.sums(information, 2)
        size = len(self.spans) if len(penalty) <= MOST_INVERTED else BLOCK_VARIABLES
        inverses = []
        for first in range(0, len(self.spans), size):
            terms = slice(first, first + size)
            own = np.r_[self.spans[terms][0].start : self.spans[terms][-1].stop, -1]
            hessian = self._hessian(information, terms)
            # Covers single-precision rounding, and rare levels that the drawn rows missed.
            floor = np.where(hessian.diagonal() > 0, 2e-5 * exact[own], exact[own]) + 1e-9
            inverses.append(cho_solve(cho_factor(hessian + np.diag(floor + penalty[own])), np.eye(len(own))))
        *others, last = inverses
        return block_diag([*(each[:-1, :-1] for each in others), last], format="csr") if others else last

    def _hessian(self, information: Floats, terms: slice) -> Floats:
        rows, shares = np.arange(len(information)), information
        if len(information) > HESSIAN_ROWS:
            share = information.sum() / HESSIAN_ROWS
            drawn = information.cumsum().searchsorted((np.arange(HESSIAN_ROWS) + 0.5) * share)
            rows, counts = np.unique(drawn, return_counts=True)
            shares = counts * share
        bases = [basis.astype(np.float32) for basis in self.bases[terms]]
        hessian = np.zeros((sum(basis.shape[1] for basis in bases) + 1,) * 2)
        for start in range(0, len(rows), 4000):
            some, roots = rows[start : start + 4000], np.sqrt(shares[start : start + 4000, None])
            blocks = [basis[codes[some]] for basis, codes in zip(bases, self.codes[terms], strict=True)]
            block = np.hstack([*blocks, np.ones((len(some), 1), np.float32)]) * roots.astype(np.float32)
            hessian += block.T @ block
        return hessian


def fit_splines(training: Training, held_out: Training, settings: Settings) -> Model:
    """Fit logistic, proportional-odds or Cox regression, as the outcome's kind requires."""
    terms = [_term(at, column) for at, column in enumerate(training.columns) if varies(column)]
    design = _SplineDesign(terms, training.columns)
    beta = _solve(design, training.likelihood, [term.pools for term in terms])
    effects = [term.basis @ beta[span] for term, span in zip(terms, design.spans, strict=True)]
    effects = [effect - effect[codes].mean() for effect, codes in zip(effects, design.codes, strict=True)]

    def parts(columns: Sequence[Column]) -> dict[str, Floats]:
        pairs = zip(terms, effects, strict=True)
        return {columns[term.position].name: effect[term.codes(columns)] for term, effect in pairs}

    return Model(lambda columns: np.asarray(sum(parts(columns).values())), parts)


def _solve(design: _SplineDesign, likelihood: Likelihood, pools: Sequence[NDArray[np.intp]]) -> Floats:
    """Alternate Newton steps on the coefficients with MacKay's updates of their penalties."""
    groups = np.concatenate([3 * at + pool for at, pool in enumerate(pools)])
    beta, penalty = np.zeros(len(groups) + 1), np.append(np.full(len(groups), 20.0), 0)

    def penalised(beta: Floats) -> Derivatives:
        """Return the penalised log-likelihood at the best baseline, with each row's derivatives."""
        predictor = design.times(beta)
        baseline = regress([], likelihood, offset=predictor).baseline
        value, score, information = likelihood.by_row(predictor, baseline)
        return Derivatives(value - float(penalty @ beta**2) / 2, score, information)

    here = penalised(beta)
    for count in range(MOST_STEPS):
        covariance = design.covariance(here.information, penalty)
        if count >= 2:
            freedom = 1 - penalty * covariance.diagonal()
            before, penalty = penalty, _penalties(beta[:-1], freedom[:-1], groups)
            here = here._replace(log_likelihood=here.log_likelihood - (penalty - before) @ beta**2 / 2)
        step = _newton_step(design, here, beta, penalty, covariance)
        beta, there = line_search(penalised, beta, here, step) or (beta, here)
        gain, here = there.log_likelihood - here.log_likelihood, there
        if count >= 4 and gain < max(0.05, 2e-6 * abs(here.log_likelihood)):
            break
    return beta


def _newton_step(
    design: _SplineDesign, rows: Derivatives, beta: Floats, penalty: Floats, covariance: Any
) -> Floats:
    """Solve for the step by a few conjugate gradients, as the information matrix is too costly to form."""

    def times(vector: Floats) -> Floats:
        return design.sums(rows.information * design.times(vector)) + penalty * vector

    information = LinearOperator(covariance.shape, times, dtype=np.float64)
    score = design.sums(rows.score) - penalty * beta
    step: Floats = cg(information, score, rtol=0.05, atol=1e-9, maxiter=4, M=covariance)[0]
    return step


def _penalties(beta: Floats, freedom: Floats, groups: NDArray[np.intp]) -> Floats:
    """Give each variable's trend, bends or levels their own variance, drawn towards that of their pool."""
    freedom, pools = freedom.clip(0), groups % 3
    pooled = (np.bincount(pools, beta**2) + 0.05) / (np.bincount(pools, freedom) + 1)
    squares = np.bincount(groups, beta**2)[groups] + _POOL_WEIGHT * pooled[pools]
    own = squares / (np.bincount(groups, freedom)[groups] + _POOL_WEIGHT)
    return np.append((1 / own).clip(0.1, 1e5), 0)
