"""How well a score puts sicker patients above the others. A score that runs backwards stays below 0.5."""

import math

import numpy as np
from numpy.typing import ArrayLike

from autoscore.card.cells import Floats
from autoscore.card.tally import Mask
from autoscore.data.outcomes import Binary, Observed, Ordinal, Survival
from autoscore.evaluate.ranks import Codes, at_or_above, rank, ratio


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


def discrimination(observed: Observed, score: ArrayLike, weights: Floats | None = None) -> float:
    """Return the AUROC, the mean AUROC of grades, or Harrell's C; NaN if no two rows can be compared.

    Rows without a score are left out.

    >>> discrimination(Binary(np.array([False, False, True, True])), [1, 2, 2, 3])
    0.875
    """
    values = np.asarray(score, np.float64)
    if not (scored := ~np.isnan(values)).all():
        observed, values = observed.take(scored), values[scored]
        weights = None if weights is None else weights[scored]
    if not len(values):
        return math.nan
    ranks = rank(values)
    if isinstance(observed, Binary):
        return float(auroc_of(ranks.counts(observed.event, weights)))
    if isinstance(observed, Ordinal):
        areas = [float(auroc_of(ranks.counts(worse, weights))) for worse in grade_splits(observed)]
        defined = [area for area in areas if not math.isnan(area)]
        return sum(defined) / len(defined) if defined else math.nan
    places, certain = outcome_order(observed)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, np.float64)
    lower, later = later_rows(places, ranks.codes, weights)
    return float(ratio((lower * weights)[certain].sum(), (later * weights)[certain].sum()))


def grade_splits(observed: Ordinal) -> list[Mask]:
    """Return, for each grade but the best, who had that grade or a worse one."""
    return [observed.grade >= grade for grade in range(1, len(observed.outcome.grades))]


def auroc_of(counts: Floats) -> Floats:
    """Return the AUROC of `Ranks.counts`, or of each in a stack of them."""
    others, events = counts[..., 0, :], counts[..., 1, :]
    beaten = np.cumsum(others, axis=-1) - others / 2
    return ratio((events * beaten).sum(axis=-1), events.sum(axis=-1) * others.sum(axis=-1))


def average_precision_of(counts: Floats) -> Floats:
    """Return the mean, over events, of the PPV at their score; NaN unless both classes are there."""
    others, events = counts[..., 0, :], counts[..., 1, :]
    found, false = at_or_above(events), at_or_above(others)
    precision = found / np.maximum(found + false, 1e-30)
    return ratio((events * precision).sum(axis=-1), events.sum(axis=-1) * others.any(axis=-1))
