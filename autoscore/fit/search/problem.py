"""One search's table, guide and rules, and the steps from them to a finished card."""

import math
from collections.abc import Sequence

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.items import Item
from autoscore.data.columns import Column
from autoscore.data.outcomes import Observed
from autoscore.fit.search import banding
from autoscore.fit.search.bins import Binned, bin_table
from autoscore.fit.search.guide import fit_guide
from autoscore.fit.search.points import top_points, whole_points
from autoscore.fit.search.requests import read_requests
from autoscore.fit.search.sample import sample_rows
from autoscore.fit.search.selection import Selection
from autoscore.fit.search.surface import Draft, Rules
from autoscore.fit.search.target import surface_for
from autoscore.fit.search.writing import write_item
from autoscore.fit.settings import Constraints, Shape
from autoscore.regression.likelihood import likelihood_of

# A band must gain this much log-likelihood, plus this share of the guide's gain.
_BAND_COST, _BAND_SHARE = 0.06, 0.0004
# A turn costs as much as this many bands, and a peak twice that: risk seldom falls at both extremes.
_TURN_BANDS = 3
# In a long list some levels stand out by luck, so each beyond the twentieth adds to the cost of a band.
_LEVEL_COST = 0.06
# An item must gain this share of the guide's gain, or else this much per log of the number of columns.
_ITEM_SHARE, _ITEM_LUCK = 0.01, 1.2
_FEWEST_IN_BAND, _LEAST_SHARE_IN_BAND = 5, 0.003
_FEWEST_IN_REQUIRED_BAND = 30
_SHAPES = {"any": banding.ANY, "rising": banding.RISING, "falling": banding.FALLING, "u": banding.VALLEY}


class Problem:
    """Everything that is worked out once, however many cards are then asked for."""

    def __init__(
        self,
        columns: Sequence[Column],
        observed: Observed,
        constraints: Constraints,
        weights: Floats | None,
        seed: int,
    ) -> None:
        columns, requests = read_requests(columns, constraints)
        self.constraints = constraints
        self.size = len(columns) if constraints.variables else constraints.n_variables
        rows, weights = sample_rows(observed, weights, seed)
        self.table = bin_table(columns, requests, rows, seed)
        likelihood = likelihood_of(observed if rows is None else observed.take(rows), weights)
        guide = fit_guide(self.table, likelihood)
        self.surface = surface_for(self.table, guide, likelihood.weights)
        gain, luck = guide.gain, math.log(len(columns))
        band_cost = _BAND_COST + _BAND_SHARE * gain
        # The best of many useless columns gains a little by luck. A weak guide has already shrunk that away.
        strength = _ITEM_SHARE * max(gain, float(guide.curvature.sum()) / 5)
        self.item_cost = max(0.03 * luck**2, min(_ITEM_LUCK * luck, strength), 1e-6)
        starts = self.table.starts.tolist()
        self.rules = np.array(
            [self._rule(binned, starts[at], band_cost) for at, binned in enumerate(self.table.columns)],
            banding.RULE,
        )
        self.required = frozenset(at for at, request in enumerate(requests) if request.required)

    def _rule(self, binned: Binned, start: int, band_cost: float) -> tuple[float, ...]:
        """Return the fields of `banding.RULE`."""
        request, limits = binned.request, self.constraints
        shape = _shape(binned, request.shape)
        given = request.n_bands is not None
        fewest = max(_FEWEST_IN_BAND, _LEAST_SHARE_IN_BAND * self.table.codes.shape[1])
        if (
            request.required
        ):  # It must score even without evidence, so it must not do so on a handful of patients.
            fewest = max(fewest, min(_FEWEST_IN_REQUIRED_BAND, self.table.codes.shape[1] / 10))
        return (
            start,
            binned.size,
            shape,
            binned.size if given else limits.max_bands,
            limits.max_points,
            request.least_top,
            -1 if request.missing is None else request.missing,
            1e-6 if given else band_cost + _LEVEL_COST * max(len(binned.levels) - 20, 0),
            _TURN_BANDS * band_cost,
            1 if given or binned.levels else fewest,
            binned.has_gaps,
            request.points is not None,
            request.required,
        )

    def unshaped(self, column: int) -> Rules:
        """Return the rules as they would be had this column been given no shape."""
        rules = self.rules.copy()
        rules["shape"][column] = _shape(self.table.columns[column], None)
        return rules

    def blank(self) -> Draft:
        """Return the card of no items, which already holds any given points."""
        points = np.zeros(self.table.starts[-1])
        for at in self.required:
            if given := self.table.columns[at].request.points:
                points[self.table.span(at)][:-1] = given
        return Draft((), np.zeros(len(points)), points, np.zeros((len(self.rules), 2)))

    def selection(self, rules: Rules | None = None, barred: frozenset[int] = frozenset()) -> Selection:
        return Selection(
            self.surface, self.rules if rules is None else rules, self.required, self.item_cost, barred
        )

    def finished(self, draft: Draft, rules: Rules) -> tuple[Item, ...]:
        """Give a draft whole points. An item that earns none is dropped, unless required or the last."""
        surface, max_score = self.surface, self.constraints.max_score
        card = whole_points(surface, draft, rules, max_score)
        if not any(rules["must_score"][at] or top_points(surface, card, at) for at in card.members):
            rules = rules.copy()
            rules["must_score"][card.members[0]] = rules["least_cap"][card.members[0]] = True
            card = whole_points(surface, draft, rules, max_score)
        kept = [at for at in card.members if rules["must_score"][at] or top_points(surface, card, at)]
        if order := self.constraints.variables:
            kept.sort(key=lambda at: order.index(self.table.columns[at].column.name))
        return tuple(write_item(self.table.columns[at], card.points[self.table.span(at)]) for at in kept)


def _shape(binned: Binned, shape: Shape | None) -> int:
    if binned.levels and shape in (None, "any"):
        return banding.UNORDERED
    return _SHAPES[shape] if shape else banding.ONE_TURN
