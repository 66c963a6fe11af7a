"""How evenly alerts fall: the generalised entropy index, and differential fairness.

A patient's benefit is alert - event + 1: 2 for a false alert, 0 for a miss, and otherwise 1.
"""

from collections.abc import Iterator

import numpy as np

from autoscore.card.cells import Floats
from autoscore.evaluate.intervals import percentile_interval
from autoscore.evaluate.ranks import ratio
from autoscore.evaluate.scored import Record, Scored


def generalised_entropy(false: Floats, missed: Floats, size: Floats | float) -> Floats:
    """Return the index of order 2 from the numbers of false alerts, of misses and of patients."""
    return (ratio((size + 3 * false - missed) * size, (size + false - missed) ** 2) - 1) / 2


def fairness_of(counts: Floats) -> dict[str, Floats]:
    """Return the measures from counts by group, then event, then alert, or from a stack of such counts."""
    false, missed, sizes = counts[..., 0, 1], counts[..., 1, 0], counts.sum(axis=(-2, -1))
    size, benefit = sizes.sum(axis=-1), sizes + false - missed
    between = ratio((benefit**2 / np.maximum(sizes, 1)).sum(axis=-1) * size, benefit.sum(axis=-1) ** 2)
    return {
        "entropy": generalised_entropy(false.sum(axis=-1), missed.sum(axis=-1), size),
        "entropy_between_groups": np.maximum(between - 1, 0) / 2,
        "bias_amplification": _epsilon(counts.sum(axis=-2)) - _epsilon(counts.sum(axis=-1)),
    }


def _epsilon(counts: Floats) -> Floats:
    """Return the largest log ratio between two groups' rates, each smoothed by one yes and one no."""
    sizes = counts.sum(axis=-1)
    rates = (counts[..., 1] + 1) / (sizes + 2)
    highest = rates.max(axis=-1, where=sizes > 0, initial=0)
    return np.asarray(np.log(highest / rates.min(axis=-1, where=sizes > 0, initial=1)))


def fairness_records(scored: Scored, threshold: float) -> Iterator[Record]:
    """Yield the measures of an alert at `threshold` for each grouping, and for the first two crossed."""
    cohort, sample = scored.cohort, scored.cohort.sample
    cells = 2 * cohort.target.event + (scored.prediction.score >= threshold)
    for grouping in cohort.fairness_groupings:
        by_block = sample.counts(4 * grouping.codes + cells, 4 * len(grouping.groups))
        by_block = by_block.reshape(len(by_block), -1, 2, 2)
        resampled = fairness_of(sample.resampled(by_block))
        for metric, value in fairness_of(by_block.sum(axis=0)).items():
            # Noise alone inflates a spread between groups, so the resamples are centred on the estimate.
            centred = resampled[metric] - np.median(resampled[metric]) + value
            floor = -np.inf if metric == "bias_amplification" else 0
            estimate = percentile_interval(float(value), np.maximum(centred, floor))
            yield {**scored.names, "variable": grouping.variable} | scored.record(
                metric, estimate, cohort.target
            )
