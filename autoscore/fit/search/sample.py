"""The rows that a search reads, and their weights."""

import numpy as np

from autoscore.card.cells import Floats
from autoscore.data.outcomes import Observed
from autoscore.regression.design import Positions

# Beyond this many rows of one outcome, more add almost nothing that a small card could use.
MOST_ALIKE = 40_000


def sample_rows(
    observed: Observed, weights: Floats | None, seed: int
) -> tuple[Positions | None, Floats | None]:
    """Thin out any very common outcome, and weight its rows to stand for the rest. None means all rows.

    The weights are scaled so that the likelihood claims no more information than the rows hold.
    """
    strata = observed.strata
    counts = np.bincount(strata)
    most = 2 * MOST_ALIKE // max(int(np.count_nonzero(counts)), 2)
    rows = None
    if counts.max() > 1.25 * most:
        random = np.random.default_rng(seed)
        parts = [_spread(np.flatnonzero(strata == each), most, random) for each in range(len(counts))]
        rows = np.sort(np.concatenate(parts))
        stands_for = (counts / np.minimum(counts, most).clip(1))[strata[rows]]
        weights, strata = stands_for if weights is None else stands_for * weights[rows], strata[rows]
    if weights is None:
        return rows, None
    surprise = (strata - np.average(strata, weights=weights)) ** 2 + 1e-12
    return rows, weights * ((weights * surprise).sum() / (weights**2 * surprise).sum())


def _spread(rows: Positions, most: int, random: np.random.Generator) -> Positions:
    """Draw one row from each of `most` equal stretches, so that a sorted or periodic table does not mislead."""
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[edges[:-1] + (random.random(most) * np.diff(edges)).astype(np.intp)]
