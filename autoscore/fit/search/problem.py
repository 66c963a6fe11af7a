"""One search's table, guide and rules, and the steps from them to a finished card."""

from collections.abc import Sequence

import numpy as np

from autoscore.card.items import Item
from autoscore.card.values import Floats
from autoscore.data.columns import Column
from autoscore.data.outcomes import Observed
from autoscore.fit.constraints import Constraints
from autoscore.fit.likelihood import likelihood_of
from autoscore.fit.search import banding
from autoscore.fit.search.bins import Binned, bin_table
from autoscore.fit.search.guide import fit_guide
from autoscore.fit.search.points import top_points, whole_points
from autoscore.fit.search.requests import read_requests
from autoscore.fit.search.sample import sample_rows
from autoscore.fit.search.selection import Selection
from autoscore.fit.search.surface import Draft, Rules, Surface
from autoscore.fit.search.writing import write_item

T = dict(mix=0.3, cost=0.5, rel=0.001, turn=1.0, dens=0.0, polish=0, fewest=0.003, pdens=0.0, pmix=0.3)
_SHAPES = {"any": banding.ANY, "rising": banding.RISING, "falling": banding.FALLING, "u": banding.VALLEY}


def density(eta, w, power):
    if not power:
        return 1
    m = np.average(eta, weights=w)
    s = np.sqrt(np.average((eta - m) ** 2, weights=w)) + 1e-9
    z = ((eta - m) / s * 4 + 32).clip(0, 63).astype(int)
    f = np.convolve(np.bincount(z, w, 64), np.exp(-0.5 * (np.arange(-8, 9) / 2) ** 2), "same")
    return (f / f.max())[z] ** power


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
        self._likelihood = likelihood_of(observed if rows is None else observed.take(rows), weights)
        guide = self._guide = fit_guide(self.table, self._likelihood)
        target = guide.predictor + T["mix"] * guide.gradient / (guide.curvature + 1e-12)
        self._ridge = T["mix"] * guide.precision
        w = guide.curvature * density(guide.predictor, self._likelihood.weights, T["dens"])
        w *= guide.curvature.sum() / w.sum()
        self.surface = Surface(self.table, target, w, self._ridge, range(len(columns)))
        centred = guide.predictor - (guide.curvature * guide.predictor).sum() / guide.curvature.sum()
        band_cost = T["cost"] + T["rel"] * (guide.curvature * centred**2).sum() / 2
        starts = self.table.starts.tolist()
        self.rules = np.array(
            [self._rule(binned, starts[at], band_cost) for at, binned in enumerate(self.table.columns)],
            banding.RULE,
        )
        self.required = frozenset(at for at, request in enumerate(requests) if request.required)

    def _rule(self, binned: Binned, start: int, band_cost: float) -> tuple[float, ...]:
        request, limits = binned.request, self.constraints
        shape = _SHAPES[request.shape] if request.shape else banding.ONE_TURN
        if binned.levels and request.shape in (None, "any"):
            shape = banding.UNORDERED
        given = request.n_bands is not None
        fewest = 1 if given or binned.levels else max(5, T["fewest"] * self.table.codes.shape[1])
        return (
            start,
            binned.size,
            shape,
            binned.size if given else limits.max_bands,
            limits.max_points,
            request.least_top,
            -1 if request.missing is None else request.missing,
            1e-6 if given else band_cost,
            band_cost * T["turn"],
            fewest,
            binned.has_gaps,
            request.points is not None,
            request.required,
        )

    def blank(self) -> Draft:
        """Return the card of no items, which already holds any given points."""
        points = np.zeros(self.table.starts[-1])
        for at in self.required:
            if given := self.table.columns[at].request.points:
                points[self.table.span(at)][:-1] = given
        return Draft((), np.zeros(len(points)), points, np.zeros((len(self.rules), 2)))

    def selection(self, rules: Rules | None = None, barred: frozenset[int] = frozenset()) -> Selection:
        return Selection(self.surface, self.rules if rules is None else rules, self.required, barred)

    def finished(self, draft: Draft, rules: Rules) -> tuple[Item, ...]:
        """Give a draft whole points. An item that nobody asked for, and that earns none, is dropped."""
        surface = self.surface
        for _ in range(T["polish"]):
            g = self._guide
            eta = self.table.by_row(draft.values, draft.members)
            eta += np.average(g.predictor, weights=g.curvature)
            base = g.baseline
            for _ in range(3):
                base, grad, curv = self._likelihood.recentred(eta, base)
            grad = grad - (1 - T["pmix"]) * g.gradient
            w = curv * density(eta, self._likelihood.weights, T["pdens"])
            w *= curv.sum() / w.sum()
            surface = Surface(self.table, eta + grad / (curv + 1e-12), w, self._ridge, draft.members)
            surface.cross(draft.members)
            draft = surface.refit(draft, rules, movers=draft.members * 2)
        card = whole_points(surface, draft, rules, self.constraints.max_score)
        if (
            not any(top_points(surface, card, at) for at in card.members)
            and not rules["must_score"][card.members[0]]
        ):
            rules = rules.copy()
            rules[card.members[0]]["must_score"] = rules[card.members[0]]["least_cap"] = True
            card = whole_points(surface, draft, rules, self.constraints.max_score)
        kept = [at for at in card.members if rules["must_score"][at] or top_points(surface, card, at)]
        if order := self.constraints.variables:
            kept.sort(key=lambda at: order.index(self.table.columns[at].column.name))
        return tuple(write_item(self.table.columns[at], card.points[self.table.span(at)]) for at in kept)
