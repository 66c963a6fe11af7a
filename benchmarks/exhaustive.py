"""The search against every possible card, on simulated problems small enough to list them all.

Each has five measurements of four values. A card has at most three items, of up to three bands and 0-3 points.
"""

from itertools import combinations, product

import numpy as np

from autoscore.data.columns import NumericColumn
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import auroc_of, discrimination
from autoscore.fit.constraints import Constraints
from autoscore.fit.items import column_totals
from autoscore.fit.search.search import search

LIMITS = Constraints(n_variables=3, max_bands=3, max_points=3)
# With three bands no item can turn twice, so these are all the items that the limits allow.
ITEMS = np.array(
    [each for each in product(range(4), repeat=4) if not min(each) and np.count_nonzero(np.diff(each)) < 3]
)
CELLS = np.array(list(product(range(4), repeat=3)))


def best_auroc(values: np.ndarray, event: np.ndarray) -> float:
    """Return the highest AUROC that any card reaches on these rows."""
    best = 0.0
    scores = (ITEMS[:, :, None] == np.arange(4)).astype(np.float32)
    for three in combinations(values, 3):
        counts = np.bincount(event * 64 + np.ravel_multi_index(three, (4, 4, 4)), minlength=128).reshape(
            2, 4, 4, 4
        )
        for first in scores:
            joint = np.einsum(
                "eabc,ax,jby,kcz->xyzjke", counts.astype(np.float32), first, scores, scores, optimize=True
            )
            totals = np.zeros((10, len(ITEMS), len(ITEMS), 2), np.float32)
            for points in CELLS:
                totals[points.sum()] += joint[tuple(points)]
            best = max(best, float(auroc_of(np.moveaxis(totals, 0, -1).astype(float)).max()))
    return best


def exhaustive(problems: int = 20, rows: int = 5000) -> None:
    shortfalls = []
    for seed in range(problems):
        random = np.random.default_rng(seed)
        values = np.digitize(random.normal(size=(5, rows)) + 0.6 * random.normal(size=rows), [-0.8, 0, 0.8])
        effects = random.normal(0.2, 0.4, (5, 4)).cumsum(axis=1)
        log_odds = np.take_along_axis(effects, values, axis=1).sum(axis=0)
        observed = Binary(random.logistic(size=rows) < log_odds - log_odds.mean() - 1)
        columns = [NumericColumn(f"x{at}", each.astype(float), decimals=0) for at, each in enumerate(values)]
        items = search(columns, observed, LIMITS).items
        found = discrimination(observed, column_totals(items, columns))
        shortfalls.append(best_auroc(values, observed.event) - found)
    gaps = np.array(shortfalls)
    print(
        f"Of {problems} problems, the card with the highest training AUROC was found in {(gaps < 1e-9).sum()}, and one "
        f"within 0.002 of it in {(gaps < 0.002).sum()}. Mean shortfall {gaps.mean():.4f}, largest {gaps.max():.4f}."
    )
