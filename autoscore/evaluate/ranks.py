"""Scores reduced to their order, and patients counted at each distinct score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autoscore.card.cells import Floats
from autoscore.card.tally import Mask

Codes = NDArray[np.intp]


class Ranks(NamedTuple):
    """The distinct scores, rising, and each row's position among them."""

    levels: Floats
    codes: Codes

    def cells(self, event: Mask) -> Codes:
        """Return each row's position in the flattened `counts`."""
        return self.codes + len(self.levels) * event

    def counts(self, event: Mask, weights: Floats | None = None) -> Floats:
        """Return two rows: the patients without the event at each level, and those with it."""
        size = len(self.levels)
        return np.bincount(self.cells(event), weights, 2 * size).reshape(2, size).astype(np.float64)


def rank(score: ArrayLike) -> Ranks:
    """Rank a score that has no gaps. Whole numbers, such as totals, are counted instead of sorted.

    >>> ranks = rank([7, 0, 7, 3])
    >>> ranks.levels.tolist(), ranks.codes.tolist()
    ([0.0, 3.0, 7.0], [2, 0, 2, 1])
    """
    values = np.asarray(score, np.float64)
    if len(values) and np.abs(values).max() <= 100_000 and values[0].is_integer():
        whole = values.astype(np.intp)
        if (whole == values).all():
            lowest = whole.min()
            whole -= lowest
            present = np.bincount(whole) > 0
            return Ranks((np.flatnonzero(present) + lowest).astype(float), (np.cumsum(present) - 1)[whole])
    return Ranks(*np.unique(values, return_inverse=True))


def at_or_above(counts: Floats) -> Floats:
    """Return the patients at each level or a higher one: those whom a threshold there alerts on."""
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """Divide, giving NaN and no warning where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(bottom, 0), np.nan, np.divide(top, bottom))


def coarsened(ranks: Ranks, event: Mask, most: int = 128) -> Ranks:
    """Merge neighbouring scores into at most `most` bins, each named by its lowest score.

    Bins are narrowest among the highest-scoring events, where precision changes fastest.
    """
    if len(ranks.levels) <= most:
        return ranks
    counts = ranks.counts(event)
    others, events = (at_or_above(counts) - counts) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    bins = np.floor((most * 3 // 4 - 1) * np.sqrt(events)) + np.floor(most // 4 * others)
    starts = np.r_[True, bins[1:] != bins[:-1]]
    return Ranks(ranks.levels[starts], (np.cumsum(starts) - 1)[ranks.codes])
