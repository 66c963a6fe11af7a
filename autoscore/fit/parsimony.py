"""How discrimination on held-out rows grows with the number of variables."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from autoscore.card.cells import Floats
from autoscore.card.items import Item
from autoscore.data.columns import Column, Rows
from autoscore.data.dataset import weighted_rows
from autoscore.data.outcomes import Observed
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.classic.points import classic_path
from autoscore.fit.items import column_totals
from autoscore.fit.settings import Method, Recipe
from autoscore.regression.parallel import in_threads

COLUMNS = ("method", "n_variables", "estimate", "lower", "upper", "variable", "suggested")
# The suggested size is the smallest that comes this close to the method's best.
CLOSE_ENOUGH = 0.01


class _Step(NamedTuple):
    variables: list[str]
    estimate: float


def parsimony_table(
    columns: Sequence[Column],
    observed: Observed,
    recipe: Recipe,
    folds: Sequence[tuple[Rows, Rows]],
    *,
    methods: Sequence[Method],
    max_variables: int,
    weights: Floats | None = None,
) -> pd.DataFrame:
    """Return each method's mean AUROC, or C, over the folds for cards of each size, with a 95% interval.

    Variables, bands and points are all chosen anew in each fold. `variable` is the one that most folds have
    gained by that size. `suggested` only marks a size: the recipe decides the card's.
    """
    columns = recipe.candidates(columns)
    size = min(max(max_variables, len(recipe.required)), len(columns), 100)

    def validate(task: tuple[Method, tuple[Rows, Rows]]) -> dict[int, _Step]:
        method, (train, held_out) = task
        path = _path(*_part(columns, observed, weights, train), recipe.by_method(method), size)
        used = {item.variable for items in path for item in items}
        others, truth, importance = _part(
            [each for each in columns if each.name in used], observed, weights, held_out
        )
        return {
            len(items): _Step(
                [item.variable for item in items],
                discrimination(truth, column_totals(items, others), importance),
            )
            for items in path
        }

    with threadpool_limits(1, "blas"):
        tasks = [(method, fold) for method in methods for fold in folds]
        paths = iter(in_threads(validate, tasks, cells=len(tasks) * size * len(columns) * len(observed)))
    rows = [
        row for method in methods for row in _summary(method, [next(paths) for _ in folds], max_variables)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _part(
    columns: Sequence[Column], observed: Observed, weights: Floats | None, rows: Rows
) -> tuple[Sequence[Column], Observed, Floats | None]:
    return (
        [column.take(rows) for column in columns],
        observed.take(rows),
        None if weights is None else weights[rows],
    )


def _path(
    columns: Sequence[Column], observed: Observed, weights: Floats | None, recipe: Recipe, size: int
) -> list[tuple[Item, ...]]:
    columns, observed, weights, _ = weighted_rows(columns, observed, weights)
    recipe = recipe.replace(n_variables=size)
    if recipe.method == "classic":
        return list(classic_path(columns, observed, recipe, weights=weights))
    from autoscore.fit.search.search import search_path

    return list(search_path(columns, observed, recipe.constraints, weights=weights, seed=recipe.seed))


def _summary(method: str, paths: Sequence[dict[int, _Step]], max_variables: int) -> list[tuple[object, ...]]:
    rows, named = [], []
    for size in range(max(map(min, paths)), min(max(map(max, paths)), max_variables) + 1):
        # A search that stopped early, having found nothing worth adding, keeps its last card.
        steps = [path[max(at for at in path if at <= size)] for path in paths]
        votes = Counter(name for step in steps for name in step.variables if name not in named)
        named.append(max(votes, key=votes.__getitem__, default=""))
        rows.append((method, size, *_mean_and_interval([step.estimate for step in steps]), named[-1]))
    best = max((row[2] for row in rows), default=np.nan)
    suggested = next((row for row in rows if row[2] >= best - CLOSE_ENOUGH), None)
    return [(*row, row is suggested) for row in rows]


def _mean_and_interval(estimates: Sequence[float]) -> tuple[float, float, float]:
    """Use Student's t over the folds that had patients to compare; one fold gives no interval."""
    known = np.array(estimates)[~np.isnan(estimates)]
    mean = float(known.mean()) if len(known) else np.nan
    if len(known) < 2:
        return mean, np.nan, np.nan
    margin = float(stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / np.sqrt(len(known)))
    return mean, max(mean - margin, 0.0), min(mean + margin, 1.0)
