"""Scores reduced to their order: the patients at each distinct score, and the threshold to alert at."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autoscore.card.cells import Floats, Mask
from autoscore.card.errors import InputError
from autoscore.card.risk import Threshold

Codes = NDArray[np.intp]
Rule = Literal["corner", "youden"] | float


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


def choose_threshold(
    event: Mask, totals: ArrayLike, rule: Rule = "corner", weights: Floats | None = None
) -> Threshold:
    """Return the total nearest the ROC corner, with the best Youden index, or that reaches a sensitivity.

    Of equally good totals the lowest is taken, as it misses fewer events.

    >>> event = np.array([0, 0, 1, 0, 1, 1], bool)
    >>> choose_threshold(event, [0, 1, 2, 3, 4, 5], 0.6).total
    4
    """
    values = np.asarray(totals, np.float64)
    scored = ~np.isnan(values)
    ranks = rank(values[scored])
    counts = ranks.counts(np.asarray(event, bool)[scored], None if weights is None else weights[scored])
    if not counts.any(axis=1).all():
        raise InputError("A threshold needs patients with the event and patients without it.")
    level, words = choose_level(counts, rule)
    return Threshold(total=float(ranks.levels[level]), rule=words)


def choose_level(counts: Floats, rule: Rule) -> tuple[int, str]:
    """Return the position that a rule picks in `Ranks.counts`, and the rule in words."""
    alerts = at_or_above(counts)
    false_rate, sensitivity = alerts / alerts[:, :1]
    if rule == "corner":
        distance = (1 - sensitivity) ** 2 + false_rate**2
        return int(distance.round(12).argmin()), "nearest the corner of the ROC curve"
    if rule == "youden":
        return int((sensitivity - false_rate).round(12).argmax()), "highest Youden index"
    if isinstance(rule, str) or not 0 < rule <= 1:
        raise InputError(
            f"The threshold rule {rule!r} is unknown. Give 'corner', 'youden' or a sensitivity such as 0.9."
        )
    return int(np.flatnonzero(sensitivity >= rule - 1e-12)[-1]), f"sensitivity of at least {rule * 100:g}%"
