"""How discrimination on held-out rows grows with the number of variables."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from autoscore.data.columns import Rows
from autoscore.data.dataset import Dataset
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.derive import derive_each_size
from autoscore.fit.items import column_totals
from autoscore.fit.settings import CardSettings, Method
from autoscore.regression.parallel import in_threads

COLUMNS = ("method", "n_variables", "estimate", "lower", "upper", "variable", "suggested")
# The suggested size is the smallest that comes this close to the method's best.
CLOSE_ENOUGH = 0.01


class _FoldCard(NamedTuple):
    variables: list[str]
    estimate: float


def parsimony_table(  # BRIDGE: the first form of the call goes.
    *given: Any, methods: Sequence[Method], max_variables: int, weights: Any = None
) -> pd.DataFrame:
    if not isinstance(given[0], Dataset):
        given = (Dataset(tuple(given[0]), given[1], weights=weights), *given[2:])
    return _parsimony_table(*given, methods=methods, max_variables=max_variables)


def _parsimony_table(
    dataset: Dataset,
    settings: CardSettings,
    folds: Sequence[tuple[Rows, Rows]],
    *,
    methods: Sequence[Method],
    max_variables: int,
) -> pd.DataFrame:
    """Return each method's mean AUROC, or C, over the folds for cards of each size, with a 95% interval.

    The whole derivation is repeated in each fold. `variable` is the one that most folds have gained by that
    size. `suggested` only marks a size: the settings decide the card's.
    """
    dataset = dataset.with_columns(settings.candidates(dataset.columns))
    size = min(max(max_variables, len(settings.required)), len(dataset.columns), 100)

    def validate(task: tuple[Method, tuple[Rows, Rows]]) -> dict[int, _FoldCard]:
        method, (training, held_out) = task
        cards = derive_each_size(dataset.take(training), settings.by_method(method).replace(n_variables=size))
        used = {item.variable for items in cards for item in items}
        tested = dataset.with_columns(each for each in dataset.columns if each.name in used).take(held_out)
        return {
            len(items): _FoldCard(
                [item.variable for item in items],
                discrimination(tested.observed, column_totals(items, tested.columns), tested.weights),
            )
            for items in cards
        }

    tasks = [(method, fold) for method in methods for fold in folds]
    with threadpool_limits(1, "blas"):
        paths = iter(
            in_threads(validate, tasks, cells=len(tasks) * size * len(dataset.columns) * len(dataset))
        )
    rows = []
    for method in methods:
        rows += _summary(method, [next(paths) for _ in folds], max_variables)
    return pd.DataFrame(rows, columns=COLUMNS)


def _summary(
    method: str, paths: Sequence[dict[int, _FoldCard]], max_variables: int
) -> list[tuple[object, ...]]:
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
