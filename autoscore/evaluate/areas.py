"""Measures of discrimination with each row's influence, for DeLong's method and its kin."""

import math

import numpy as np

from autoscore.data.outcomes import Ordinal, Survival
from autoscore.evaluate.discrimination import average_precision_of, later_rows, outcome_order
from autoscore.evaluate.intervals import Linear
from autoscore.evaluate.ranks import Ranks, at_or_above
from autoscore.evaluate.targets import Target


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
    pull = events / alerts**2
    influence = np.array([-np.cumsum(pull * found), found / alerts - area + np.cumsum(pull * false)])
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
