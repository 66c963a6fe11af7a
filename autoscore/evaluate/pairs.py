"""Concordance over all pairs of patients, without visiting the pairs."""

import numpy as np

from autoscore.card.tally import Mask
from autoscore.card.values import Floats
from autoscore.data.outcomes import Ordinal, Survival
from autoscore.evaluate.ranks import Codes, rank


def outcome_order(observed: Ordinal | Survival) -> tuple[Codes, Mask]:
    """Return each row's place from the worst outcome to the best, and whether that place is certain.

    A pair can be compared when its worse place is certain. A patient censored at the time of an event
    outlived it; two events at one time, like two equal grades, are not compared.
    """
    if isinstance(observed, Ordinal):
        return rank(-observed.grade).codes, np.ones(len(observed), bool)
    return rank(2 * rank(observed.time).codes + ~observed.event).codes, observed.event


def later_rows(places: Codes, scores: Codes, weights: Floats) -> tuple[Floats, Floats]:
    """For each row, weigh the rows at later places: those that score lower (a tie is half), and all."""
    n_places, n_scores = int(places.max()) + 1, int(scores.max()) + 1
    later = (weights.sum() - np.cumsum(np.bincount(places, weights)))[places]
    if n_places * n_scores > 8 * len(places):
        return _lower_by_bits(places, scores, weights), later
    grid = np.bincount(places * n_scores + scores, weights, n_places * n_scores).reshape(n_places, -1)
    grid = grid.sum(axis=0) - np.cumsum(grid, axis=0)
    return (np.cumsum(grid, axis=1) - grid / 2)[places, scores], later


def _lower_by_bits(places: Codes, scores: Codes, weights: Floats) -> Floats:
    """Answer every row's query at once on a wavelet matrix, one bit of the score at a time.

    Each row keeps the span of later rows whose scores agree with its own on the bits seen so far.
    """
    order = np.argsort(places, kind="stable")
    asked = held = scores[order]
    weights = weights[order]
    start, stop = np.cumsum(np.bincount(places))[places[order]], np.full(len(order), len(order))
    lower = np.zeros(len(order))
    for bit in reversed(range(int(scores.max()).bit_length())):
        clear, is_set = held >> bit & 1 == 0, asked >> bit & 1 == 1
        count, mass = np.r_[0, np.cumsum(clear)], np.r_[0, np.cumsum(weights * clear)]
        lower += is_set * (mass[stop] - mass[start])
        start, stop = (np.where(is_set, count[-1] + end - count[end], count[end]) for end in (start, stop))
        moved = np.argsort(~clear, kind="stable")
        held, weights = held[moved], weights[moved]
    mass = np.r_[0, np.cumsum(weights)]
    by_row = np.empty(len(order))
    by_row[order] = lower + (mass[stop] - mass[start]) / 2
    return by_row
