"""How well a score puts sicker patients above the others. A score that runs backwards stays below 0.5."""

import math

import numpy as np
from numpy.typing import ArrayLike

from autoscore.card.tally import Mask
from autoscore.card.values import Floats
from autoscore.data.outcomes import Binary, Observed, Ordinal
from autoscore.evaluate.pairs import later_rows, outcome_order
from autoscore.evaluate.ranks import at_or_above, rank, ratio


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
