"""Fitting a finished card again: its risks, all of its points, or the points that a clinician left free."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from autoscore.card.bands import Bands
from autoscore.card.cells import Floats, Mask
from autoscore.card.errors import InputError
from autoscore.card.expressions import CountItem, HighestItem
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.risk import RiskRow
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset
from autoscore.evaluate.ranks import Codes, Rule
from autoscore.fit.bedside import Safeguards
from autoscore.fit.classic.binning import Banding
from autoscore.fit.finish import describe_items, finish_card
from autoscore.fit.items import item_bands
from autoscore.fit.settings import Shape
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.solver import BandFit, fit_bands, risk_curve

_LEAST_RISK = 1e-6
# How far, in log odds, a band is expected to stray from what its old points say.
_PRIOR_SD = 0.5
# "Not recorded" gets points of its own only from this many gaps.
_FEWEST_GAPS = 30
# An item that was not edited changes only for this much log-likelihood, which chance seldom gives.
_WORTH_MOVING = 2.0


def scored_rows(card: Scorecard, dataset: Dataset) -> tuple[Dataset, Floats]:
    """Return the rows that get a total, and their totals."""
    totals = card.tally(dataset.table).totals
    scored = ~np.isnan(totals)
    if not scored.any():
        raise InputError("No row gets a total, so there is nothing to fit the card to.")
    return dataset.take(scored), totals[scored]


def refitted(card: Scorecard, dataset: Dataset, rule: Rule = "corner", searched_terms: int = 0) -> Scorecard:
    """Return the card with the risks, threshold and development summary that these rows give it."""
    rows, _ = scored_rows(card, dataset)
    finished = finish_card(
        card.items,
        rows.columns,
        rows.observed,
        weights=rows.weights,
        threshold=rule,
        origin=card.origin,
        searched_terms=searched_terms,
        safeguards=Safeguards.of(card),
    )
    development = finished.development
    if development and len(rows) < len(dataset):
        # Rows without a total still say how often each item is not recorded.
        bands = item_bands(card.items, dataset.columns)
        development = development.replace(
            items=describe_items(card.items, dataset.columns, bands, dataset.observed)
        )
    return card.replace(risk_table=finished.risk_table, threshold=finished.threshold, development=development)


def recalibrated_risks(card: Scorecard, dataset: Dataset, *, new_slope: bool) -> tuple[RiskRow, ...]:
    """Keep the shape of the card's table, and its rows, on the scale of log odds or log hazard."""
    rows, totals = scored_rows(card, dataset)
    if card.risk_table:
        starts = [row.total for row in card.risk_table]
        by_row = rows.observed.predictor_of(np.array([row.risks for row in card.risk_table]))
        by_row = np.maximum.accumulate(by_row)
    else:
        starts = card.possible_totals
        by_row = np.array(starts, np.float64)
    predictor = by_row[np.searchsorted(starts, totals, side="right") - 1]
    curve = risk_curve(predictor, likelihood_of(rows.observed), slope=None if new_slope else 1.0)
    if new_slope and curve.slope * predictor.std() < 1e-3:
        raise InputError(
            "Risk does not rise with the card's total in these patients, so no slope fits. Check `event`, "
            "or set `depth` to points."
        )
    risks = curve.risks(by_row).clip(_LEAST_RISK, 1 - _LEAST_RISK).round(6)
    stored = rows.observed.stored_risks(risks)
    return tuple(RiskRow(total=total, risk=risk) for total, risk in zip(starts, stored, strict=True))


def with_points(item: Item, points: Floats) -> Item:
    """Return an item with other points: one for each band, and last that of "not recorded"."""
    *bands, missing = points.tolist()
    if isinstance(item, HighestItem):
        scored = [each.replace(points=own) for each, own in zip(item.highest, bands, strict=False)]
        return item.replace(highest=scored, missing=missing)
    if isinstance(item, LevelItem) and item.other is not None:
        return item.replace(points=bands[:-1], other=bands[-1], missing=missing)
    return item.replace(points=bands, missing=missing)


def within_rules(item: Item, points: Floats) -> Floats:
    """Bend fitted points to an expression: "none of these" scores 0, and a count's never fall."""
    if isinstance(item, HighestItem):
        points = np.maximum(points - points[-2], 0)
    elif isinstance(item, CountItem):
        points = np.maximum(points - points[0], 0)
        points[:-1] = np.maximum.accumulate(points[:-1])
    return points


def recalibrated_items(card: Scorecard, dataset: Dataset) -> tuple[Item, ...]:
    """Refit each band's points, drawn towards the old ones, so that a thin or empty band keeps its place.

    No item gets a wider range of points than the widest had, so a 0-3 chart stays one.
    """
    items, (rows, _) = card.items, scored_rows(card, dataset)
    tally = card.tally(rows.table)
    found = [_scored_bands(item, tally.bands[at], tally.item_points(at)) for at, item in enumerate(items)]
    gap_bands = list(map(_band_of_gaps, items, found))
    bands = [
        np.where(codes == item.n_bands, np.uint8(band), codes)
        for item, codes, band in zip(items, found, gap_bands, strict=True)
    ]
    old = [np.array([*item.band_points, item.missing or 0], np.float64) for item in items]
    sizes = list(map(len, old))
    widest = max(max(item.max_points - item.min_points for item in items), 1)
    # Each item enters twice: by its old points, on one slope for all, and by its bands' departures from that.
    fit = fit_bands(
        [*bands, *bands],
        sizes * 2,
        likelihood_of(rows.observed),
        scores=[*(points / widest for points in old), *[None] * len(items)],
        ridge=[np.full(size, precision) for precision in (0.01, _PRIOR_SD**-2) for size in sizes],
    )
    rises = []
    for at, (item, band) in enumerate(zip(items, gap_bands, strict=True)):
        effects = fit.effects[at] + fit.effects[at + len(items)]
        effects[-1] = effects[:-1].min() if item.missing is None else effects[band]
        rises.append(within_rules(item, effects - effects.min()))
    counts = [np.bincount(codes, minlength=size) for codes, size in zip(bands, sizes, strict=True)]
    new_items = []
    for at, (item, steps) in enumerate(zip(items, _rounded(rises, counts, widest / card.step), strict=True)):
        if item.min_points < 0:  # It keeps its band of 0, and so goes on taking points away.
            steps = steps - steps[np.flatnonzero(old[at] == 0)[0]]
        new = with_points(item, steps * card.step)
        if item.missing is None:
            new = new.replace(missing=None)
        elif gap_bands[at] == item.n_bands and counts[at][-1] >= _FEWEST_GAPS:
            new = new.replace(missing_rule="learned")
        new_items.append(new)
    return tuple(new_items)


def _scored_bands(item: Item, bands: Bands, points: Floats) -> Bands:
    """Count a refused value as a gap, and an expression that is partly known as the band that it scores."""
    bands = np.minimum(bands, item.n_bands)
    for band, own in enumerate(item.band_points):
        if own != item.missing:
            bands[(bands == item.n_bands) & (points == own)] = band
    return bands


def _band_of_gaps(item: Item, bands: Bands) -> int:
    """Return the band whose points a gap gets: its own, or else the commonest that it has scored as so far."""
    counts = np.bincount(bands, minlength=item.n_bands + 1)
    alike = np.flatnonzero([points == item.missing for points in item.band_points])
    if not len(alike) or (item.missing_rule != "given" and counts[-1] >= _FEWEST_GAPS):
        return item.n_bands
    return int(alike[counts[alike].argmax()])


def _rounded(rises: Sequence[Floats], counts: Sequence[Codes], highest: float) -> list[Floats]:
    """Round on the scale that distorts the patients' sums of effects least."""
    largest = max(rise.max() for rise in rises) or 1.0

    def distortion(scale: float) -> float:
        errors = (np.rint(rise * scale) / scale - rise for rise in rises)
        return sum(
            float(np.cov(error, aweights=count, ddof=0)) for error, count in zip(errors, counts, strict=True)
        )

    scale = min(np.linspace(highest + 0.49, 0.7 * highest, 25) / largest, key=distortion)
    return [np.rint(rise * scale) for rise in rises]


@dataclass(frozen=True, eq=False)
class OpenPoints:
    """An item's points so far, one per band and then "not recorded", and which of them are `free`.

    They are counted in the card's steps, so that each is a whole number.
    """

    banding: Banding
    points: Floats
    free: Mask
    edited: bool
    shape: Shape | None  # None allows one turn.

    @cached_property
    def moves(self) -> Floats:
        """Each stretch of neighbouring bands, or all the others, one point up or down."""
        places = np.arange(self.banding.size)
        stretches = np.array(
            [(start <= places) & (places < stop) for start, stop in combinations(range(len(places) + 1), 2)]
        )
        steps = (np.vstack([stretches, ~stretches]) & self.free).astype(np.float64)
        return np.vstack([steps, -steps])

    def neighbours(self, points: Floats, max_points: float) -> Floats:
        """Return the points one move away that keep a zero band, the limit and the shape."""
        tried = (points + self.moves)[:, self.banding.ties]
        if self.free.all():
            tried -= tried.min(axis=1, keepdims=True)
        allowed = (tried == 0).any(axis=1) & (tried[:, self.free] >= 0).all(axis=1)
        allowed &= tried.max(axis=1) <= max(max_points, points[~self.free].max(initial=0))
        if isinstance(self.banding.blank, NumericItem) and self.free[0]:
            allowed &= _has_shape(np.diff(tried[:, :-1]), self.shape)
        return np.vstack([points, tried[allowed]])


def _has_shape(steps: Floats, shape: Shape | None) -> Mask:
    up, down = steps > 0, steps < 0
    peak = (np.logical_or.accumulate(up, axis=1) & down).any(axis=1)
    trough = (np.logical_or.accumulate(down, axis=1) & up).any(axis=1)
    broken = {"rising": down.any(axis=1), "falling": up.any(axis=1), "u": peak, None: peak & trough}
    return np.asarray(~broken.get(shape, np.zeros(len(steps), bool)))


def refit_points(
    items: Sequence[OpenPoints], fit: BandFit, per_point: float, *, max_points: float, max_score: float
) -> list[Floats]:
    """Return each item's points. `fit` has every band free, and a point is worth `per_point` in log odds."""
    gradient, information = _quadratic(items, fit)
    points = _climb(items, per_point * gradient, per_point**2 * information, max_points)
    kept = sum(each.points[~each.free].max(initial=0) for each in items)
    # To stay within the highest total, free points are spread more thinly.
    for stretch in 1.05 ** np.arange(1, 80):
        if kept >= max_score or sum(map(max, points)) <= max_score:
            break
        worth = per_point * np.concatenate([np.where(each.free, stretch, 1) for each in items])
        points = _climb(items, worth * gradient, np.outer(worth, worth) * information, max_points)
    return points


def _quadratic(items: Sequence[OpenPoints], fit: BandFit) -> tuple[Floats, Floats]:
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
    items: Sequence[OpenPoints], gradient: Floats, information: Floats, max_points: float
) -> list[Floats]:
    """Take the best move until none helps: in the edited items, and then in all."""
    points = [each.points for each in items]
    ends = np.cumsum([0, *map(len, points)])

    def best_move(item: int) -> tuple[float, int, Floats]:
        own = slice(ends[item], ends[item + 1])
        tried = items[item].neighbours(points[item], max_points)
        steps = tried - points[item]
        slope = gradient[own] - information[own] @ np.concatenate(points)
        gains = steps @ slope - (steps @ information[own, own] * steps).sum(axis=1) / 2
        return gains.max() - (1e-6 if items[item].edited else _WORTH_MOVING), item, tried[gains.argmax()]

    for movable in ([item for item, each in enumerate(items) if each.edited], range(len(items))):
        while movable:
            gain, item, moved = max(map(best_move, movable), key=lambda move: move[0])
            if gain <= 0:
                break
            points[item] = moved
    return points
