"""What the search aims at: the guide's predictions, moved part of the way to the outcomes."""

import numpy as np

from autoscore.card.cells import Floats
from autoscore.fit.search.bins import BinnedTable
from autoscore.fit.search.guide import Guide, centred
from autoscore.fit.search.surface import Surface

# The outcomes' share of the target where the information (the sum of curvatures) is 300, and its growth.
_SHARE, _SHARE_GROWTH = 0.28, 0.3
_LEAST_CROWDING = 0.02
_BLUR = np.exp(-(np.arange(-8, 9) ** 2) / 8)


def surface_for(table: BinnedTable, guide: Guide, weights: Floats) -> Surface:
    """The more the rows say, the more the outcomes count: they hold whatever the guide cannot express."""
    share = min(1.0, _SHARE * (guide.curvature.sum() / 300) ** _SHARE_GROWTH)
    emphasis = guide.curvature * _crowding(guide.predictor, weights)
    emphasis *= guide.curvature.sum() / (emphasis.sum() + 1e-12)
    target = guide.predictor + share * guide.gradient / (guide.curvature + 1e-12)
    pull, mass = table.sums(emphasis * centred(target, emphasis), emphasis).T.copy()
    mass += 1e-9
    # The outcomes bring back noise that the guide's prior took from levels and gaps, so the same share of
    # that prior applies again. It is scaled so that a few extreme patients are not shrunk for their rarity.
    usual = guide.curvature.mean()
    for at, column in enumerate(table.columns):
        if column.levels or column.has_gaps:
            span = table.span(at)
            information = np.maximum(guide.information[span], column.rows * usual) + 1e-9
            ridge = share * guide.precision[span] * mass[span] / information
            peers = [
                level
                for level in range(len(column.levels))
                if column.rows[level] and level != column.main_level
            ]
            if peers:
                pull[span][:-1] += ridge[:-1] * centred(guide.effects[span], mass[span])[peers].mean()
            mass[span] += ridge
    return Surface(table, emphasis, pull, mass)


def _crowding(predictor: Floats, weights: Floats) -> Floats:
    """Weight each patient by how many others have a like risk, as an error there misorders more pairs."""
    offsets = centred(predictor, weights)
    spread = np.sqrt((weights * offsets**2).sum() / weights.sum()) + 1e-9
    places = (offsets * (4 / spread) + 32).clip(0, 63).astype(np.intp)
    density = np.convolve(np.bincount(places, weights, 64), _BLUR, "same")
    return np.asarray((_LEAST_CROWDING + density / density.max()).take(places))
