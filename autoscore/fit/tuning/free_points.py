"""Fitting the points that a clinician left free, on the card's own scale, by the best move at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from autoscore.card.cells import Floats, Mask
from autoscore.card.items import Item, LevelItem
from autoscore.fit.classic.binning import Banding
from autoscore.fit.items import with_points
from autoscore.fit.rules import Order
from autoscore.fit.settings import Shape
from autoscore.fit.tuning.edits import band_limits
from autoscore.regression.solver import BandFit

# An item that was not edited changes only for this much log-likelihood, which chance seldom gives.
_WORTH_MOVING = 2.0


@dataclass(frozen=True, eq=False)
class EditedItem:
    """An item's new bands, and its `kept` points: one per band and then "not recorded", where NaN is free."""

    banding: Banding
    kept: Floats
    earlier: Item | None
    edits: tuple[str, ...]  # In words; none if the item scores as it did.
    shape: Shape | None  # None allows one turn.
    order: Order

    @cached_property
    def free(self) -> Mask:
        return np.isnan(self.kept)[self.banding.ties]

    def start(self, step: float) -> Floats:
        """Return the earlier points where the bands are the same and they may stand, and otherwise the least."""
        earlier, ties, free = self.earlier, self.banding.ties, self.free
        least = np.nan_to_num(self.kept)[ties] / step
        if earlier and band_limits(earlier) == band_limits(self.banding.blank):
            points = np.array([*earlier.band_points, earlier.missing or 0]) / step
            if not self.edits:
                return np.asarray(points)
            points = np.where(free, points[ties], least)
            if free.any() and (points.min() > 0 or points[free].min() < 0):
                points = np.where(free, points - points[free].min(), points)
            if (points := self.order.obeyed(points, free)).min() == 0:
                return points
        return self.order.obeyed(least, free)

    @cached_property
    def _moves(self) -> Floats:
        """Each stretch of neighbouring bands, or all the others, one point up or down."""
        places = np.arange(self.banding.size)
        stretches = np.array(
            [(start <= places) & (places < stop) for start, stop in combinations(range(len(places) + 1), 2)]
        )
        steps = (np.vstack([stretches, ~stretches]) & self.free).astype(np.float64)
        return np.vstack([steps, -steps])

    def neighbours(self, points: Floats, max_points: float) -> Floats:
        """Return the points one move away that keep a zero band, the limit, the shape and the order."""
        tried = self.order.obeyed((points + self._moves)[:, self.banding.ties], self.free)
        if self.free.all():
            tried -= tried.min(axis=1, keepdims=True)
        allowed = (tried == 0).any(axis=1) & (tried[:, self.free] >= 0).all(axis=1)
        allowed &= tried.max(axis=1) <= max(max_points, points[~self.free].max(initial=0))
        if not isinstance(self.banding.blank, LevelItem) and self.free[0]:
            allowed &= _has_shape(np.diff(tried[:, :-1]), self.shape)
        return np.vstack([points, tried[allowed]])

    def scored(self, fitted: Floats) -> Item:
        """Return the item with the kept points, and the fitted ones for the rest."""
        earlier, unset = self.earlier, np.isnan(self.kept)
        item = with_points(self.banding.blank, np.where(unset, fitted, self.kept))
        if not unset[-1]:
            rule = earlier.missing_rule if earlier and earlier.missing == item.missing else "given"
            return item.replace(missing_rule=rule)
        if earlier and earlier.missing is None:
            return item.replace(missing=None, missing_rule="given")
        return item.replace(missing_rule="learned" if self.banding.ties[-1] == item.n_bands else "typical")


def _has_shape(steps: Floats, shape: Shape | None) -> Mask:
    up, down = steps > 0, steps < 0
    peak = (np.logical_or.accumulate(up, axis=1) & down).any(axis=1)
    trough = (np.logical_or.accumulate(down, axis=1) & up).any(axis=1)
    broken = {"rising": down.any(axis=1), "falling": up.any(axis=1), "u": peak, None: peak & trough}
    return np.asarray(~broken.get(shape, np.zeros(len(steps), bool)))


def refit_points(
    items: Sequence[EditedItem],
    fit: BandFit,
    per_point: float,
    step: float,
    max_points: float,
    max_score: float,
) -> list[Floats]:
    """Return each item's points. `fit` has every band free, and a point is worth `per_point` in log odds."""
    gradient, information = _quadratic(items, fit)
    start = [each.start(step) for each in items]
    kept = sum(points[~each.free].max(initial=0) for each, points in zip(items, start, strict=True))
    # To stay within the highest total, free points are spread more thinly.
    for stretch in 1.05 ** np.arange(80):
        worth = per_point * step * np.concatenate([np.where(each.free, stretch, 1) for each in items])
        points = _climb(
            items, list(start), worth * gradient, np.outer(worth, worth) * information, max_points
        )
        if kept >= max_score or sum(map(max, points)) <= max_score:
            break
    return [each * step for each in points]


def _quadratic(items: Sequence[EditedItem], fit: BandFit) -> tuple[Floats, Floats]:
    """Return g and H such that effects e of all bands have about the log-likelihood g'e - e'He/2.

    g is the gradient at e = 0 and H the information, with the baseline profiled out.
    """
    size = len(fit.baseline)
    own, cross = fit.information[:size, :size], fit.information[:size, size:]
    information = fit.information[size:, size:] - cross.T @ np.linalg.solve(own, cross)
    blocks = []
    for each, slots in zip(items, fit.design.slots, strict=True):
        slots = slots[: each.banding.size]
        block = (slots == np.arange(fit.design.size)[:, None]).astype(float)
        reference = (np.bincount(each.banding.codes, minlength=len(slots)) * (slots < 0)).argmax()
        block[:, reference] = -block.sum(axis=1)
        blocks.append(block)
    contrasts = np.hstack(blocks)
    return contrasts.T @ information @ fit.coefficients, contrasts.T @ information @ contrasts


def _climb(
    items: Sequence[EditedItem],
    points: list[Floats],
    gradient: Floats,
    information: Floats,
    max_points: float,
) -> list[Floats]:
    """Take the best move until none helps: in the edited items, and then in all."""
    ends = np.cumsum([0, *map(len, points)])

    def best_move(item: int) -> tuple[float, int, Floats]:
        own = slice(ends[item], ends[item + 1])
        tried = items[item].neighbours(points[item], max_points)
        steps = tried - points[item]
        slope = gradient[own] - information[own] @ np.concatenate(points)
        gains = steps @ slope - (steps @ information[own, own] * steps).sum(axis=1) / 2
        return gains.max() - (1e-6 if items[item].edits else _WORTH_MOVING), item, tried[gains.argmax()]

    for movable in ([item for item, each in enumerate(items) if each.edits], range(len(items))):
        while movable:
            gain, item, moved = max(map(best_move, movable), key=lambda move: move[0])
            if gain <= 0:
                break
            points[item] = moved
    return points
