"""Refitting the points that a clinician left free, as whole numbers on the scale that the card has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.items import NumericItem
from autoscore.card.tally import Mask
from autoscore.fit.classic.binning import Banding
from autoscore.fit.settings import Shape
from autoscore.regression.design import Positions
from autoscore.regression.solver import BandFit

# An item that was not edited changes only for this much log-likelihood, which chance seldom gives.
_WORTH_MOVING = 2.0


@dataclass(frozen=True, eq=False)
class Draft:
    """An item's points so far, one per band and then "not recorded", and which of them are `free`."""

    banding: Banding
    points: Positions
    free: Mask
    edited: bool
    shape: Shape | None  # None allows one turn.

    @cached_property
    def moves(self) -> Positions:
        """Each stretch of neighbouring bands, or all the others, one point up or down."""
        places = np.arange(self.banding.size)
        stretches = np.array(
            [(start <= places) & (places < stop) for start, stop in combinations(range(len(places) + 1), 2)]
        )
        steps = (np.vstack([stretches, ~stretches]) & self.free).astype(np.intp)
        return np.vstack([steps, -steps])

    def neighbours(self, points: Positions, max_points: float) -> Positions:
        """Return the points one move away that keep a zero band, the limit and the shape."""
        tried = (points + self.moves)[:, self.banding.ties]
        if self.free.all():
            tried -= tried.min(axis=1, keepdims=True)
        allowed = (tried.min(axis=1) == 0) & (
            tried.max(axis=1) <= max(max_points, points[~self.free].max(initial=0))
        )
        if isinstance(self.banding.blank, NumericItem) and self.free[0]:
            allowed &= _has_shape(np.diff(tried[:, :-1]), self.shape)
        return np.vstack([points, tried[allowed]])


def _has_shape(steps: Positions, shape: Shape | None) -> Mask:
    up, down = steps > 0, steps < 0
    peak = (np.logical_or.accumulate(up, axis=1) & down).any(axis=1)
    trough = (np.logical_or.accumulate(down, axis=1) & up).any(axis=1)
    broken = {"rising": down.any(axis=1), "falling": up.any(axis=1), "u": peak, None: peak & trough}
    return np.asarray(~broken.get(shape, np.zeros(len(steps), bool)))


def refit_points(
    drafts: Sequence[Draft], fit: BandFit, per_point: float, *, max_points: float, max_score: float
) -> list[Positions]:
    """Return each item's points. `fit` has every band free, and a point is worth `per_point` in log odds."""
    pull, stiffness = _quadratic(drafts, fit)
    points = _climb(drafts, per_point * pull, per_point**2 * stiffness, max_points)
    kept = sum(draft.points[~draft.free].max(initial=0) for draft in drafts)
    # To stay within the highest total, free points are spread more thinly.
    for stretch in 1.05 ** np.arange(1, 80):
        if kept >= max_score or sum(each.max() for each in points) <= max_score:
            break
        worth = per_point * np.concatenate([np.where(draft.free, stretch, 1) for draft in drafts])
        points = _climb(drafts, worth * pull, np.outer(worth, worth) * stiffness, max_points)
    return points


def _quadratic(drafts: Sequence[Draft], fit: BandFit) -> tuple[Floats, Floats]:
    """Return `pull` and `stiffness`: effects e of all bands have log-likelihood pull'e - e'(stiffness)e/2."""
    size = len(fit.baseline)
    own, cross = fit.information[:size, :size], fit.information[:size, size:]
    information = fit.information[size:, size:] - cross.T @ np.linalg.solve(own, cross)
    blocks = []
    for draft, slots in zip(drafts, fit.design.slots, strict=True):
        slots = slots[: draft.banding.size]
        block = (slots == np.arange(fit.design.size)[:, None]).astype(float)
        reference = (np.bincount(draft.banding.codes, minlength=len(slots)) * (slots < 0)).argmax()
        block[:, reference] = -block.sum(axis=1)
        blocks.append(block)
    contrasts = np.hstack(blocks)
    return contrasts.T @ information @ fit.coefficients, contrasts.T @ information @ contrasts


def _climb(drafts: Sequence[Draft], pull: Floats, stiffness: Floats, max_points: float) -> list[Positions]:
    """Take the best move until none helps: in the edited items, and then in all."""
    points = [draft.points for draft in drafts]
    ends = np.cumsum([0, *map(len, points)])

    def best_move(item: int) -> tuple[float, int, Positions]:
        own = slice(ends[item], ends[item + 1])
        tried = drafts[item].neighbours(points[item], max_points)
        steps = tried - points[item]
        slope = pull[own] - stiffness[own] @ np.concatenate(points)
        gains = steps @ slope - (steps @ stiffness[own, own] * steps).sum(axis=1) / 2
        return gains.max() - (1e-6 if drafts[item].edited else _WORTH_MOVING), item, tried[gains.argmax()]

    for movable in ([item for item, draft in enumerate(drafts) if draft.edited], range(len(drafts))):
        while movable:
            gain, item, moved = max(map(best_move, movable), key=lambda move: move[0])
            if gain <= 0:
                break
            points[item] = moved
    return points
