"""How well a score puts sicker patients above the others. A score that runs backwards stays below 0.5.

First the measures alone, then with each row's influence (DeLong's method and its kin), then resampled.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from autoscore.card.cells import Floats, Mask
from autoscore.data.outcomes import Observed, Ordinal, Survival
from autoscore.evaluate.intervals import Linear, Sample
from autoscore.evaluate.ranks import Codes, Ranks, at_or_above, coarsened, rank, ratio
from autoscore.evaluate.targets import Target

PERCENTILE_BINS = 96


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
    lower, summed, count = np.zeros(len(order)), np.zeros(len(order) + 1), np.zeros(len(order) + 1, np.intp)
    for bit in reversed(range(bits)):
        clear, is_set = held >> bit & 1 == 0, asked >> bit & 1
        np.cumsum(clear, out=count[1:])
        np.cumsum(weights * clear, out=summed[1:])
        lower += is_set * (summed[stop] - summed[start])
        for end in (start, stop):
            before = count[end]
            end[:] = before + is_set * (count[-1] + end - 2 * before)
        moved = np.r_[np.flatnonzero(clear), np.flatnonzero(~clear)]
        held, weights = held[moved], weights[moved]
    np.cumsum(weights, out=summed[1:])
    by_row = np.empty(len(order))
    by_row[order] = lower + (summed[stop] - summed[start]) / 2
    return by_row


def discrimination(observed: Observed, score: ArrayLike, weights: Floats | None = None) -> float:
    """Return the AUROC, the mean AUROC of grades, or Harrell's C; NaN if no two rows can be compared.

    Rows without a score are left out.

    >>> from autoscore.data.outcomes import Binary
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
    if not isinstance(observed, Survival):
        areas = [float(auroc_of(ranks.counts(worse, weights))) for worse in observed.divisions]
        defined = [area for area in areas if not math.isnan(area)]
        return sum(defined) / len(defined) if defined else math.nan
    places, certain = outcome_order(observed)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, np.float64)
    lower, later = later_rows(places, ranks.codes, weights)
    return float(ratio((lower * weights)[certain].sum(), (later * weights)[certain].sum()))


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


def auroc(ranks: Ranks, target: Target) -> Linear:
    """Return the AUROC; under censoring, the cumulative/dynamic AUC. Its standard error is DeLong's."""
    if not target.two_classes:
        return Linear.gap(len(target.event))
    counts = ranks.counts(target.event, target.weights)
    sizes = counts.sum(axis=1)
    others, events = counts / sizes[:, None]
    placements = np.array([at_or_above(events) - events / 2, np.cumsum(others) - others / 2])
    area = float((events * placements[1]).sum())
    if sizes.min() < 2:
        return Linear(area, np.full(len(target.event), np.nan))
    scale = np.sqrt(sizes * (sizes - 1)) if target.weights is None else sizes
    return target.linear(area, ((placements - area) / scale[:, None]).take(ranks.cells(target.event)))


def average_precision(ranks: Ranks, target: Target) -> Linear:
    if not target.two_classes:
        return Linear.gap(len(target.event))
    counts = ranks.counts(target.event, target.weights)
    area, events = float(average_precision_of(counts)), counts[1]
    false, found = at_or_above(counts)
    alerts = np.maximum(false + found, 1e-30)
    # A row moves the precision at its own score and at every lower one.
    dilution = events / alerts**2
    influence = np.array([-np.cumsum(dilution * found), found / alerts - area + np.cumsum(dilution * false)])
    return target.linear(area, influence.take(ranks.cells(target.event)) / events.sum())


def concordance(ranks: Ranks, observed: Ordinal | Survival) -> Linear:
    """Return Harrell's C or the generalised c-index, with the infinitesimal jackknife's error."""
    if not len(observed):
        return Linear.gap(0)
    places, certain = outcome_order(observed)
    lower, later = later_rows(places, ranks.codes, np.ones(len(places)))
    if not (pairs := later[certain].sum()):
        return Linear.gap(len(places))
    value = float(lower[certain].sum() / pairs)
    higher, earlier = later_rows(
        places.max() - places, ranks.codes.max() - ranks.codes, certain.astype(float)
    )
    influence = (certain * (lower - value * later) + higher - value * earlier) / pairs
    return Linear(value, influence if certain.sum() > 1 else influence * math.nan)


MEASURES = {"auroc": auroc_of, "average_precision": average_precision_of}


def block_counts(ranks: Ranks, event: Mask, sample: Sample, weights: Floats | None = None) -> Floats:
    """Return `Ranks.counts` for each block of patients."""
    size = len(ranks.levels)
    return sample.counts(ranks.cells(event), 2 * size, weights).reshape(sample.n_blocks, 2, size)


def bootstrap(ranks: Ranks, event: Mask, sample: Sample) -> dict[str, tuple[float, Floats]]:
    """Return each measure with its resamples. Those of two scores on one sample are paired.

    A continuous score is resampled in bins, and the resamples are moved by what binning cost.
    """
    exact, by_block = ranks.counts(event), block_counts(coarsened(ranks, event), event, sample)
    resamples, binned = sample.resampled(by_block), by_block.sum(axis=0)
    found = {}
    for name, measure in MEASURES.items():
        value = float(measure(exact))
        found[name] = value, np.clip(measure(resamples) + (value - measure(binned)), 0, 1)
    return found


def percentile_counts(ranks: Ranks, event: Mask, sample: Sample) -> Floats:
    """Return `block_counts` on a scale that all scores share: percentiles, finer towards the top."""
    rows = np.bincount(ranks.codes).astype(np.float64)
    from_top = (at_or_above(rows) - rows / 2) / rows.sum()
    bins = PERCENTILE_BINS - 1 - (PERCENTILE_BINS * np.sqrt(from_top)).astype(np.intp)
    return block_counts(Ranks(np.arange(float(PERCENTILE_BINS)), bins[ranks.codes]), event, sample)


def permutation_test(first: Floats, second: Floats, sample: Sample) -> dict[str, float]:
    """Return each measure's two-sided p, swapping two scores' `percentile_counts` within patients."""
    used = (first + second).any(axis=(0, 1))
    first, second = first[..., used], second[..., used]
    swapped = sample.halved(second - first)
    one, other = first.sum(axis=0), second.sum(axis=0)
    found = {}
    for name, measure in MEASURES.items():
        seen = abs(float(measure(one) - measure(other)))
        extreme = np.abs(measure(one + swapped) - measure(other - swapped)) >= seen - 1e-12
        found[name] = math.nan if math.isnan(seen) else (1 + int(extreme.sum())) / (1 + len(extreme))
    return found
