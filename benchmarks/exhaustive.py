"""The search against every possible card, on simulated problems small enough to list them all.

Each has five measurements of four values. A card has at most three items, of up to three bands and 0-3 points.
"""

from itertools import combinations, product

import numba
import numpy as np

from autoscore.data.columns import NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.items import column_totals
from autoscore.fit.search.search import search_items
from autoscore.fit.settings import CardSettings

LIMITS = CardSettings(n_variables=3, max_bands=3, max_points=3, bedside_rules=False)
# With three bands no item can turn twice, so these are all the items that the limits allow.
ITEMS = np.array(
    [each for each in product(range(4), repeat=4) if not min(each) and np.count_nonzero(np.diff(each)) < 3]
)


@numba.njit
def best_of_three(counts: np.ndarray, items: np.ndarray) -> float:
    """Return the highest AUROC of any points for three measurements; `counts` is by their values, then event."""
    best, two, totals = 0.0, np.zeros((4, 7, 2)), np.zeros((10, 2))
    for first in items:
        for second in items:
            two[:] = 0
            for a, b, c, event in np.ndindex(4, 4, 4, 2):
                two[c, first[a] + second[b], event] += counts[a, b, c, event]
            for third in range(len(items)):
                totals[:] = 0
                for c in range(4):
                    for total in range(7):
                        totals[total + items[third, c], 0] += two[c, total, 0]
                        totals[total + items[third, c], 1] += two[c, total, 1]
                beaten, pairs = 0.0, 0.0
                for total in range(10):
                    pairs += totals[total, 1] * (beaten + totals[total, 0] / 2)
                    beaten += totals[total, 0]
                best = max(best, pairs)
    return best / (counts[..., 0].sum() * counts[..., 1].sum())


def best_auroc(values: np.ndarray, event: np.ndarray) -> float:
    """Return the highest AUROC that any card reaches on these rows."""
    cells = (np.ravel_multi_index((*three, event), (4, 4, 4, 2)) for three in combinations(values, 3))
    return max(best_of_three(np.bincount(each, minlength=128).reshape(4, 4, 4, 2), ITEMS) for each in cells)


def exhaustive(problems: int = 20, rows: int = 5000) -> None:
    shortfalls = []
    for seed in range(problems):
        random = np.random.default_rng(seed)
        values = np.digitize(random.normal(size=(5, rows)) + 0.6 * random.normal(size=rows), [-0.8, 0, 0.8])
        effects = random.normal(0.2, 0.4, (5, 4)).cumsum(axis=1)
        log_odds = np.take_along_axis(effects, values, axis=1).sum(axis=0)
        observed = Binary(random.logistic(size=rows) < log_odds - log_odds.mean() - 1)
        columns = [NumericColumn(f"x{at}", each.astype(float), decimals=0) for at, each in enumerate(values)]
        items = search_items(Dataset(tuple(columns), observed), LIMITS).items
        found = discrimination(observed, column_totals(items, columns))
        shortfalls.append(best_auroc(values, observed.event) - found)
    gaps = np.array(shortfalls)
    print(
        f"Of {problems} problems, the card with the highest training AUROC was found in {(gaps < 1e-9).sum()}, and one "
        f"within 0.002 of it in {(gaps < 0.002).sum()}. Mean shortfall {gaps.mean():.4f}, largest {gaps.max():.4f}."
    )
