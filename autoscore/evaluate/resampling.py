"""The bootstrap and the permutation test of AUROC and average precision, on counts instead of rows."""

import math

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.tally import Mask
from autoscore.evaluate.discrimination import auroc_of, average_precision_of
from autoscore.evaluate.intervals import Sample
from autoscore.evaluate.ranks import Ranks, at_or_above, coarsened

MEASURES = {"auroc": auroc_of, "average_precision": average_precision_of}
PERCENTILE_BINS = 96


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
