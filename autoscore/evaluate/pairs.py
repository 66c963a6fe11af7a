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
    n_places, highest = int(places.max()) + 1, int(scores.max())
    # A grid of scores by places settles as many of the scores' leading bits as fit in a few cells per row.
    bits = (highest // max(1, 4 * len(places) // n_places)).bit_length()
    cells = (scores >> bits) * n_places + places
    grid = np.bincount(cells, weights, ((highest >> bits) + 1) * n_places).reshape(-1, n_places)
    level = grid.sum(axis=1, keepdims=True) - np.cumsum(grid, axis=1)
    up_to = np.cumsum(level, axis=0)
    if bits:
        lower = (up_to - level).take(cells) + _lower_by_bits(cells, n_places, scores, bits, weights)
    else:
        lower = (up_to - level / 2).take(cells)
    return lower, up_to[-1].take(places)


def _lower_by_bits(cells: Codes, n_places: int, scores: Codes, bits: int, weights: Floats) -> Floats:
    """Settle the scores' last bits for every row at once, on a wavelet matrix.

    Each row keeps the span of later rows whose scores agree with its own on the bits seen so far.
    """
    order = np.argsort(cells)
    cells, weights = cells[order], weights[order]
    asked = held = scores[order]
    ends = np.cumsum(np.bincount(cells, minlength=(cells[-1] // n_places + 1) * n_places))
    start, stop = ends[cells], ends[n_places - 1 :: n_places][asked >> bits]
    lower, mass, count = np.zeros(len(order)), np.zeros(len(order) + 1), np.zeros(len(order) + 1, np.intp)
    for bit in reversed(range(bits)):
        clear, is_set = held >> bit & 1 == 0, asked >> bit & 1
        np.cumsum(clear, out=count[1:])
        np.cumsum(weights * clear, out=mass[1:])
        lower += is_set * (mass[stop] - mass[start])
        for end in (start, stop):
            before = count[end]
            end[:] = before + is_set * (count[-1] + end - 2 * before)
        moved = np.r_[np.flatnonzero(clear), np.flatnonzero(~clear)]
        held, weights = held[moved], weights[moved]
    np.cumsum(weights, out=mass[1:])
    by_row = np.empty(len(order))
    by_row[order] = lower + (mass[stop] - mass[start]) / 2
    return by_row
