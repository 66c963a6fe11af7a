"""Applying a clinician's edits to a card: what was edited is kept, and what was left free is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from autoscore import __version__
from autoscore.card.cells import Floats, level_key
from autoscore.card.errors import Finding, InputError
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.origin import Origin
from autoscore.card.risk import Threshold
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Mask
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.outcomes import Observed
from autoscore.fit.classic.binning import (
    Banding,
    band_column,
    null_derivatives,
    tie_bands,
)
from autoscore.fit.classic.points import MAX_SCORE, classic_points, steady_fit
from autoscore.fit.finish import finish_card
from autoscore.fit.items import column_named, column_totals
from autoscore.fit.settings import Constraints, Recipe, Shape
from autoscore.fit.tuning.edits import (
    Edits,
    ItemEdits,
    band_limits,
    edited_bands,
    edits_in_words,
    kept_points,
    points_deleted,
)
from autoscore.regression.design import Positions
from autoscore.regression.likelihood import Likelihood, likelihood_of
from autoscore.regression.solver import BandFit, fit_bands

# An item that was not edited changes only for this much log-likelihood, which chance seldom gives.
_WORTH_MOVING = 2.0


@dataclass(frozen=True, eq=False)
class OpenPoints:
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
    drafts: Sequence[OpenPoints], fit: BandFit, per_point: float, *, max_points: float, max_score: float
) -> list[Positions]:
    """Return each item's points. `fit` has every band free, and a point is worth `per_point` in log odds."""
    gradient, information = _quadratic(drafts, fit)
    points = _climb(drafts, per_point * gradient, per_point**2 * information, max_points)
    kept = sum(draft.points[~draft.free].max(initial=0) for draft in drafts)
    # To stay within the highest total, free points are spread more thinly.
    for stretch in 1.05 ** np.arange(1, 80):
        if kept >= max_score or sum(each.max() for each in points) <= max_score:
            break
        worth = per_point * np.concatenate([np.where(draft.free, stretch, 1) for draft in drafts])
        points = _climb(drafts, worth * gradient, np.outer(worth, worth) * information, max_points)
    return points


def _quadratic(drafts: Sequence[OpenPoints], fit: BandFit) -> tuple[Floats, Floats]:
    """Return g and H such that effects e of all bands have about the log-likelihood g'e - e'He/2.

    g is the gradient at e = 0 and H the information, with the baseline profiled out.
    """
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


def _climb(
    drafts: Sequence[OpenPoints], gradient: Floats, information: Floats, max_points: float
) -> list[Positions]:
    """Take the best move until none helps: in the edited items, and then in all."""
    points = [draft.points for draft in drafts]
    ends = np.cumsum([0, *map(len, points)])

    def best_move(item: int) -> tuple[float, int, Positions]:
        own = slice(ends[item], ends[item + 1])
        tried = drafts[item].neighbours(points[item], max_points)
        steps = tried - points[item]
        slope = gradient[own] - information[own] @ np.concatenate(points)
        gains = steps @ slope - (steps @ information[own, own] * steps).sum(axis=1) / 2
        return gains.max() - (1e-6 if drafts[item].edited else _WORTH_MOVING), item, tried[gains.argmax()]

    for movable in ([item for item, draft in enumerate(drafts) if draft.edited], range(len(drafts))):
        while movable:
            gain, item, moved = max(map(best_move, movable), key=lambda move: move[0])
            if gain <= 0:
                break
            points[item] = moved
    return points


@dataclass(frozen=True, eq=False)
class Change:
    """An item being edited. `kept` has one number per band and then "not recorded"; -1 is free."""

    draft: OpenPoints
    kept: Positions
    earlier: Item | None
    edits: tuple[str, ...]  # In words; none if the item scores as it did.

    @property
    def keeps_points(self) -> bool:
        return bool(self.kept[0] >= 0)

    def item(self, fitted: Positions) -> Item:
        """Return the item with the kept points, and the fitted ones for the rest."""
        banding, earlier = self.draft.banding, self.earlier
        points = np.where(self.kept >= 0, self.kept, fitted[banding.ties])
        item = replace(banding, ties=np.arange(banding.size)).scored(points)
        if self.kept[-1] >= 0:
            rule = earlier.missing_rule if earlier and earlier.missing == item.missing else "given"
            return item.replace(missing_rule=rule)
        if earlier and earlier.missing is None:
            return item.replace(missing=None, missing_rule="given")
        return item.replace(missing_rule="learned" if banding.ties[-1] == item.n_bands else "typical")


def read_change(
    wanted: ItemEdits, earlier: Item | None, column: Column, weights: Floats | None, *, chosen: Item | None
) -> Change:
    """Compare an item's edits with the `earlier` item, if any. `chosen` has bands if the edits lack them."""
    blank = edited_bands(wanted, earlier, column, chosen)
    rebanded = earlier is None or band_limits(blank) != band_limits(earlier)
    kept = kept_points(wanted, earlier, blank)
    # Gaps that took the typical patient's points go on doing so.
    learn_gaps = (
        {"typical": False, "learned": True}.get(earlier.missing_rule) if earlier and kept[-1] < 0 else None
    )
    banding = tie_bands(blank, column, weights, learn_gaps=learn_gaps)
    edits = tuple(edits_in_words(blank, earlier, kept, rebanded))
    if earlier and not edits and points_deleted(wanted, earlier):
        edits = ("points refitted",)
    return Change(_draft(banding, kept, None if rebanded else earlier, bool(edits)), kept, earlier, edits)


def _draft(banding: Banding, kept: Positions, earlier: Item | None, edited: bool) -> OpenPoints:
    """Start from the `earlier` points where the bands are the same, and otherwise from nothing."""
    ties = banding.ties
    start = (
        np.array([*earlier.band_points, earlier.missing or 0]) if earlier else np.zeros(len(ties), np.intp)
    )
    free = (kept < 0)[ties]
    points = np.where(kept >= 0, kept, start)[ties]
    if points.min() > 0 and free.any():
        points = np.where(free, points - points[free].min(), points)
    return OpenPoints(banding, points, free, edited, None)


_GIVEN_ALERT = "set by the clinician"
# What a card's origin says that still holds once it is edited.
_LASTING = (
    "preset",
    "max_points",
    "max_score",
    "max_bands",
    "ranking",
    "binning",
    "quantiles",
    "threshold",
    "seed",
)
_TUNED = ", then tuned"


@dataclass(frozen=True, eq=False)
class Tuner:
    """A card and its development rows, ready for any edits."""

    parent: Scorecard
    columns: Sequence[Column]
    observed: Observed
    weights: Floats | None = None

    def apply(self, edits: Edits) -> Scorecard:
        """Return the edited card, with its risk table refitted."""
        if edits.card not in ("", self.parent.version):
            raise InputError(
                f"These edits are for card {edits.card}, but the card is {self.parent.version}. "
                "Edit the tune.toml that was written with this card."
            )
        changes = self.changes(edits)
        items = [
            _labelled(item if self._classic else _joined(item, wanted), wanted)
            for item, wanted in zip(self._items(changes), edits.item, strict=True)
        ]
        card = finish_card(
            items,
            self.columns,
            self.observed,
            weights=self.weights,
            threshold=self._recipe.threshold,
            origin=self._origin(changes, items),
            searched_terms=self._recipe.searched_terms(items) if self._optimized else 0,
        )
        label = self.parent.outcome.label if edits.outcome_label is None else edits.outcome_label
        return card.replace(
            name=self.parent.name if edits.name is None else edits.name,
            population=self.parent.population if edits.population is None else edits.population,
            outcome=card.outcome.replace(label=label),
            actions=edits.action,
            threshold=self._given_alert(edits, card) or card.threshold,
        )

    def changes(self, edits: Edits) -> list[Change]:
        """Compare each item of the edits with the card."""
        earlier = {item.variable: item for item in self.parent.items}
        changes = []
        for wanted in edits.item:
            column = column_named(self.columns, wanted.variable)
            unbanded = wanted.cuts is None and wanted.groups is None
            chosen = self._choose_bands(column) if unbanded else None
            change = read_change(wanted, earlier.get(column.name), column, self.weights, chosen=chosen)
            shape = self._shapes.get(column.name, None if self._optimized else "any")
            changes.append(replace(change, draft=replace(change.draft, shape=shape)))
        return changes

    def cautions(self, card: Scorecard) -> Iterator[Finding]:
        """Name what the edits may have upset without meaning to."""
        if card.replace(origin=self.parent.origin) == self.parent:
            message = (
                "Nothing was changed. Lines that start with # are notes: edit the `cuts` and `points` lines."
            )
            yield Finding("unchanged", "", message, concern=True)
        earlier = {item.variable: item for item in self.parent.items}
        for item in card.items:
            if (unit := earlier.get(item.variable, item).unit) and item.unit not in ("", unit):
                message = (
                    f"The unit of {item.variable!r} is now printed as {item.unit!r}, not {unit!r}. "
                    "Nothing was converted: the cut-offs are in the units of the data."
                )
                yield Finding("unit_changed", item.variable, message, concern=True)
        kept = card.actions or (card.threshold and card.threshold.rule == _GIVEN_ALERT)
        now, before = (column_totals(each.items, self.columns) for each in (card, self.parent))
        if kept and (now != before).any():
            message = (
                f"Totals have changed, and run from 0 to {card.max_total}. The action bands and alert "
                "that you set were kept as written: check them against the new risk table."
            )
            yield Finding("check_actions", "", message, concern=True)
        if self._optimized and card.max_total > (self._recipe.max_score or np.inf):
            message = (
                f"The points that you gave take the highest total to {card.max_total}, past `max_score`."
            )
            yield Finding("past_max_score", "", message, concern=True)

    @cached_property
    def _recipe(self) -> Recipe:
        settings = {key: value for key, value in self.parent.origin.settings.items() if key in _LASTING}
        return parse(
            Recipe, settings | {"method": "classic" if self._classic else "optimized"}, "The card's origin"
        )

    @property
    def _classic(self) -> bool:
        return self.parent.origin.method.startswith("classic")

    @property
    def _optimized(self) -> bool:
        return self.parent.origin.method.startswith("optimized")

    @property
    def _shapes(self) -> dict[str, Any]:
        return parse(Constraints, {"shapes": self.parent.origin.settings.get("shapes", {})}).shapes

    @cached_property
    def _likelihood(self) -> Likelihood:
        return likelihood_of(self.observed, self.weights)

    def _choose_bands(self, column: Column) -> Item:
        """Band a column alone: a measurement as the card's method would, and levels singly if they are few."""
        if self._classic or isinstance(column, LevelColumn):
            recipe = self._recipe
            if not self._classic:
                recipe = recipe.replace(max_bands=recipe.constraints.max_bands)
            return band_column(column, recipe, null_derivatives(self._likelihood), self.weights).blank
        from autoscore.fit.search.search import search

        shapes = {name: shape for name, shape in self._shapes.items() if name == column.name}
        alone = self._recipe.replace(variables=[column.name], shapes=shapes, max_score=None).constraints
        return search([column], self.observed, alone, weights=self.weights, seed=self._recipe.seed).items[0]

    def _items(self, changes: Sequence[Change]) -> list[Item]:
        drafts = [change.draft for change in changes]
        if len(changes) == len(self.parent.items) and not any(change.edits for change in changes):
            return [self.parent.item(draft.banding.blank.variable) for draft in drafts]
        fit, _ = steady_fit([draft.banding for draft in drafts], self._likelihood)
        points: list[Positions]
        if self._classic and all(draft.free.all() for draft in drafts):
            points = classic_points(fit.effects, self._recipe.max_score or MAX_SCORE)
        else:
            limits = self._recipe.constraints
            points = refit_points(
                drafts,
                fit,
                self._per_point,
                max_points=limits.max_points if self._optimized else np.inf,
                max_score=(self._optimized and limits.max_score) or np.inf,
            )
        return [change.item(each) for change, each in zip(changes, points, strict=True)]

    @cached_property
    def _per_point(self) -> float:
        """What a point of the parent is worth in log odds. One that predicts nothing gets a usual worth."""
        totals, size = column_totals(self.parent.items, self.columns), self.parent.max_total + 1
        fit = fit_bands(
            [totals], [size], self._likelihood, scores=[np.arange(size) - totals.mean()], ridge=0.01
        )
        return float(fit.coefficients[0]) if fit.coefficients[0] * size > 0.1 else 5 / max(size, 20)

    def _origin(self, changes: Sequence[Change], items: Sequence[Item]) -> Origin:
        origin, variables = self.parent.origin, [item.variable for item in items]
        stale = set(Recipe.model_fields) - set(_LASTING)
        settings: dict[str, Any] = {key: value for key, value in origin.settings.items() if key not in stale}
        tables = {
            "shapes": {name: shape for name, shape in self._shapes.items() if name in variables},
            "points": {
                item.variable: list(item.points)
                for item, change in zip(items, changes, strict=True)
                if change.keeps_points
            },
        }
        return Origin(
            method=origin.method.removesuffix(_TUNED) + _TUNED,
            software=f"autoscore {__version__}",
            settings=settings | {key: table for key, table in tables.items() if table},
            parent=self.parent.version,
        )

    def _given_alert(self, edits: Edits, card: Scorecard) -> Threshold | None:
        earlier = self.parent.threshold
        if edits.alert_from is None or (
            earlier and earlier.total == edits.alert_from and earlier.rule != _GIVEN_ALERT
        ):
            return None
        if edits.alert_from > card.max_total:
            raise InputError(
                f"`alert_from` is {edits.alert_from}, but the highest total is {card.max_total}."
            )
        return Threshold(total=edits.alert_from, rule=_GIVEN_ALERT)


def _joined(item: Item, edits: ItemEdits) -> Item:
    """Drop a cut-off between bands of equal points, unless the clinician gave the cut-offs or the points."""
    if not isinstance(item, NumericItem) or edits.cuts is not None or edits.points is not None:
        return item
    steps = np.flatnonzero(np.diff(item.points))
    return item.replace(
        cuts=[item.cuts[at] for at in steps], points=[item.points[0], *(item.points[at + 1] for at in steps)]
    )


def _labelled(item: Item, edits: ItemEdits) -> Item:
    words: dict[str, Any] = edits.model_dump(include={"label", "unit"}, exclude_none=True)
    if edits.level_labels and isinstance(item, NumericItem):
        raise InputError(f"{item.variable!r} holds numbers, so it has no `level_labels`.")
    if edits.level_labels is not None and isinstance(item, LevelItem):
        spelled = {level_key(level): level for level in item.levels}
        words["level_labels"] = {
            spelled.get(level_key(level), level): text for level, text in edits.level_labels.items() if text
        }
    return item.replace(**words)
