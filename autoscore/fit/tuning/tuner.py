"""Applying a clinician's edits to a card: what was edited is kept, and what was left free is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.outcomes import Observed
from autoscore.fit.classic.binning import band_column, null_derivatives
from autoscore.fit.classic.points import MAX_SCORE, classic_points, steady_fit
from autoscore.fit.finish import finish_card
from autoscore.fit.items import column_named, column_totals
from autoscore.fit.settings import Constraints, Recipe
from autoscore.fit.tuning.changes import Change, read_change
from autoscore.fit.tuning.edits import Edits, ItemEdits
from autoscore.fit.tuning.repoint import refit_points
from autoscore.regression.design import Positions
from autoscore.regression.likelihood import Likelihood, likelihood_of
from autoscore.regression.solver import fit_bands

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
