"""How discrimination on held-out rows grows with the number of variables."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from autoscore.card.errors import Finding
from autoscore.data import splits
from autoscore.data.columns import Rows
from autoscore.data.dataset import Dataset
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.names import TableName
from autoscore.evaluate.results import Results
from autoscore.fit.classic.ranking import rank
from autoscore.fit.derive import derive_each_size
from autoscore.fit.items import column_totals
from autoscore.fit.settings import CardSettings, Method
from autoscore.regression.parallel import in_threads

COLUMNS = ("method", "n_variables", "estimate", "lower", "upper", "variable", "suggested")
# The suggested size is the smallest that comes this close to the method's best.
CLOSE_ENOUGH = 0.01
# A very large table is ranked on this many rows, or on enough to hold this many of its rarest outcome.
_MOST_SURVEYED = 100_000
_FEWEST_EVENTS_SURVEYED = 1_000

# For each size, a fold's items and their discrimination on its held-out rows.
_Path = dict[int, tuple[list[str], float]]


def parsimony_table(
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
    n_candidates = len(settings.candidates(dataset.columns)) + len(settings.items)
    size = min(max(max_variables, len(settings.required)), n_candidates, 100)
    dataset = dataset.with_columns(dataset.columns)

    def validate(task: tuple[Method, tuple[Rows, Rows]]) -> _Path:
        method, (training, held_out) = task
        cards = derive_each_size(dataset.take(training), settings.by_method(method).replace(n_variables=size))
        used = {name for items in cards for item in items for name in item.inputs}
        tested = dataset.with_columns(each for each in dataset.columns if each.name in used).take(held_out)
        return {
            len(items): (
                [item.variable for item in items],
                discrimination(tested.observed, column_totals(items, tested.columns), tested.weights),
            )
            for items in cards
        }

    tasks = [(method, fold) for method in methods for fold in folds]
    with threadpool_limits(1, "blas"):
        paths = iter(in_threads(validate, tasks, cells=len(tasks) * size * n_candidates * len(dataset)))
    rows = []
    for method in methods:
        rows += _summary(method, [next(paths) for _ in folds], max_variables)
    return pd.DataFrame(rows, columns=COLUMNS)


def _summary(method: str, paths: Sequence[_Path], max_variables: int) -> list[tuple[object, ...]]:
    rows, named = [], []
    for size in range(max(map(min, paths)), min(max(map(max, paths)), max_variables) + 1):
        # A search that stopped early, having found nothing worth adding, keeps its last card.
        steps = [path[max(at for at in path if at <= size)] for path in paths]
        votes = Counter(name for names, _ in steps for name in names if name not in named)
        named.append(max(votes, key=votes.__getitem__, default=""))
        rows.append((method, size, *_mean_and_interval([estimate for _, estimate in steps]), named[-1]))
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


def survey_candidates(
    development: Dataset, settings: CardSettings, *, max_variables: int, n_folds: int
) -> Results:
    """Rank the candidates, and cross-validate cards of up to `max_variables` (0: none)."""
    rows = surveyed_rows(development.with_columns(development.columns), settings.seed)
    tables: dict[str, pd.DataFrame] = {TableName.RANKING: rank(rows, settings)}
    if max_variables:
        tables[TableName.PARSIMONY] = parsimony_table(
            rows,
            settings,
            splits.folds(rows.observed, patients=rows.patients, n_folds=n_folds, seed=settings.seed),
            methods=("optimized", "classic"),
            max_variables=max(max_variables, settings.size),
        )
    message = (
        f"The ranking of variables and any parsimony plot come from a seeded random sample of {len(rows):,} "
        f"of the {len(development):,} development rows."
    )
    findings = (Finding("sampled", "", message),) if len(rows) < len(development) else ()
    return Results(rows.observed.outcome, tables=tables, findings=findings)


def surveyed_rows(development: Dataset, seed: int) -> Dataset:
    counts, n_rows = np.bincount(development.observed.strata), len(development)
    size = max(_MOST_SURVEYED, _FEWEST_EVENTS_SURVEYED * n_rows // counts[counts > 0].min())
    if size >= n_rows:
        return development
    return development.take(np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False)))
