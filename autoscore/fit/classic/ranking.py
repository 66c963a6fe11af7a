"""Ranking variables by a random forest, or by each one's own AUROC.

The trees predict each patient's residual before anything is known of them. For a binary outcome that is
Gini impurity; for grades it is a rank score, and for survival the log-rank score.
"""

from math import isqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.data.columns import Column, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Observed
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.classic.binning import band_column, null_derivatives
from autoscore.fit.settings import CardSettings
from autoscore.regression.design import Positions
from autoscore.regression.likelihood import Derivatives
from autoscore.regression.parallel import in_threads

TREES = 100
ROWS_PER_TREE = 1000
# Splitting further only rewards columns for having many values.
_MOST_LEAVES = 100


def rank(dataset: Dataset, settings: CardSettings) -> pd.DataFrame:
    """Return `variable` and `importance`, the most important first.

    Importance is the share of the forest's decrease in impurity, the rise in its trees' error on other rows
    when the variable is shuffled, or the variable's own AUROC in its better direction.
    """
    rows, method, seed = dataset.weighted(), settings.ranking, settings.seed
    columns, observed, weights = rows.columns, rows.observed, rows.weights
    null = null_derivatives(rows)
    numbers = (_as_numbers(column, null, rows) for column in columns)
    if method == "auroc":
        areas = np.array([discrimination(observed, each, weights) for each in numbers])
        importance = np.maximum(areas, 1 - areas)
    else:
        drawn = _draw_rows(observed, weights, seed)
        used, drawn = np.unique(drawn, return_inverse=True)
        table = np.stack([each[used].astype(np.float32) for each in numbers], axis=1)
        residuals = (null.score if weights is None else null.score / weights)[used]
        importance = _forest(table, residuals, drawn, seed, shuffle=method == "permutation")
    ranking = pd.DataFrame({"variable": [column.name for column in columns], "importance": importance})
    return ranking.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _as_numbers(column: Column, null: Derivatives, dataset: Dataset) -> Floats:
    """Fill gaps with the median or the commonest level, and put levels in order of risk."""
    if isinstance(column, NumericColumn):
        gaps = np.isnan(column.values)
        return np.where(gaps, _median(column.values[~gaps]), column.values) if gaps.any() else column.values
    banding = band_column(column, CardSettings(), dataset)
    score, information = (
        np.bincount(banding.codes, each, banding.size) for each in (null.score, null.information)
    )
    risks = score / (information + 1e-9)
    risks[-1] = risks[np.bincount(banding.codes, minlength=banding.size)[:-1].argmax()]
    return np.asarray(risks[banding.codes])


def _median(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2]) if len(values) else 0.0


def _draw_rows(observed: Observed, weights: Floats | None, seed: int) -> Positions:
    """Draw each tree's rows. A tree that sees only part of the table sees more of the rarer outcomes."""
    chances = np.ones(len(observed)) if weights is None else weights
    size = min(len(observed), ROWS_PER_TREE)
    boost = 1 / (np.bincount(observed.strata, chances) + 1e-12)
    chances = chances * np.minimum(boost / boost.min(), len(observed) / size)[observed.strata]
    random = np.random.default_rng(seed)
    times = random.multinomial(TREES * size, chances / chances.sum())
    return random.permutation(np.arange(len(observed)).repeat(times)).reshape(TREES, size)


def _forest(
    table: NDArray[np.float32], residuals: Floats, drawn: Positions, seed: int, *, shuffle: bool
) -> Floats:
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    def grow(number: int) -> Floats:
        rows = drawn[number]
        tree = DecisionTreeRegressor(
            max_features=isqrt(table.shape[1]),
            min_samples_leaf=-(-len(rows) // _MOST_LEAVES),
            random_state=(seed + number) % 2**32,
        )
        with config_context(skip_parameter_validation=True):
            tree.fit(table[rows], residuals[rows], check_input=False)
        if not shuffle:
            return np.asarray(tree.tree_.compute_feature_importances())
        unseen = drawn[number - 1][~np.isin(drawn[number - 1], rows)]
        cells, errors = table[unseen], []
        for variable in (*range(table.shape[1]), slice(0)):
            shuffled = cells.copy()
            shuffled[:, variable] = np.roll(cells[:, variable], 1, axis=0)  # The rows are in random order.
            errors.append(np.square(tree.tree_.predict(shuffled).ravel() - residuals[unseen]).sum())
        return np.asarray((np.array(errors[:-1]) - errors[-1]) / max(len(unseen), 1))

    return np.asarray(np.mean(in_threads(grow, range(TREES), cells=drawn.size * table.shape[1]), axis=0))
