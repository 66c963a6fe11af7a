"""From points per bin to the item that a card prints."""

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.items import Item
from autoscore.data.columns import NumericColumn
from autoscore.fit.items import MissingRule, make_item
from autoscore.fit.search.bins import Binned


def write_item(binned: Binned, bin_points: Floats) -> Item:
    """Join bins of equal points into bands, except where the bands were given."""
    *points, gap = bin_points.astype(int).tolist()
    column, request = binned.column, binned.request
    rule: MissingRule = (
        "given" if request.missing is not None else "learned" if binned.has_gaps else "typical"
    )
    if isinstance(column, NumericColumn):
        edges = [at for at in range(1, len(points)) if request.cuts or points[at] != points[at - 1]]
        cuts, points = [binned.cuts[at - 1] for at in edges], [points[at] for at in (0, *edges)]
        missing = points[_median_band(column.values, cuts)] if rule == "typical" else gap
        return make_item(column, cuts=cuts, points=points, missing=missing, missing_rule=rule)
    missing = points[binned.commonest] if rule == "typical" else gap
    if request.groups:
        return make_item(column, groups=request.groups, points=points, missing=missing, missing_rule=rule)
    # Levels that score as the rare ones do are left to "any other", which keeps the card short.
    other = points[-1] if binned.pooled and len(set(points)) > 1 else None
    bands: dict[int, list[str]] = {}
    for levels, score in zip(binned.levels, points, strict=True):
        if score != other:
            bands.setdefault(score, []).extend(levels)
    scores = list(bands) if request.members else sorted(bands)
    groups = [bands[score] for score in scores]
    return make_item(column, groups=groups, points=scores, missing=missing, missing_rule=rule, other=other)


def _median_band(values: Floats, cuts: list[float]) -> int:
    recorded = int(np.count_nonzero(values == values))
    return sum(2 * int(np.count_nonzero(values >= cut)) > recorded for cut in cuts)
