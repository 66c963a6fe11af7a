"""Applying a clinician's edits to a card: what was edited is kept, and what was left free is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoscore import __version__
from autoscore.card.cells import level_key
from autoscore.card.conditions import Condition, variables_of
from autoscore.card.errors import Finding, InputError
from autoscore.card.inputs import Input, NumberInput
from autoscore.card.items import ColumnItem, ExpressionItem, Item, LevelItem, NumericItem
from autoscore.card.origin import Origin
from autoscore.card.risk import Threshold
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.dataset import Dataset
from autoscore.data.norms import level_scale
from autoscore.fit.bedside import with_whole_scale
from autoscore.fit.classic.binning import band_column, given_groups, tie_bands
from autoscore.fit.classic.points import MAX_SCORE, classic_points, steady_fit
from autoscore.fit.items import column_input, column_named, item_column, named_levels
from autoscore.fit.rules import Order
from autoscore.fit.settings import LASTING, CardSettings
from autoscore.fit.tuning.edits import (
    Edits,
    ItemEdits,
    derived_by,
    edited_bands,
    edited_expression,
    edits_in_words,
    kept_points,
)
from autoscore.fit.tuning.free_points import EditedItem, refit_points
from autoscore.fit.tuning.refitting import for_adults, lasting_settings, refitted, scored_rows
from autoscore.regression.likelihood import Likelihood, likelihood_of
from autoscore.regression.solver import risk_curve

_GIVEN_ALERT = "set by the clinician"
_TUNED = ", then tuned"


@dataclass(frozen=True, eq=False)
class Tuner:
    """A card and its development rows, ready for any edits. The rows' table holds their checked values."""

    parent: Scorecard
    dataset: Dataset

    def apply(self, edits: Edits) -> Scorecard:
        """Return the edited card, with its risk table refitted."""
        parent, dataset = self.parent, self.dataset
        if edits.card not in ("", parent.version):
            raise InputError(
                f"These edits are for card {edits.card}, but the card is {parent.version}. "
                "Edit the tune.toml that was written with this card."
            )
        changes = self.changes(edits)
        items = [
            _labelled(item if self._method == "classic" else _joined(item, wanted), wanted)
            for item, wanted in zip(self._items(changes), edits.item, strict=True)
        ]
        signs = edits.signs_for(parent)
        label = parent.outcome.label if edits.outcome_label is None else edits.outcome_label
        card = parent.replace(
            population=parent.population if edits.population is None else edits.population,
            outcome=dataset.observed.outcome.replace(label=label),
            items=items,
            inputs=self._other_inputs(items, signs),
            danger_signs=signs,
            danger_action=edits.danger_action or parent.danger_action,
            actions=edits.action,
            origin=self._origin(changes, items),
            risk_table=(),
            development=None,
        )
        searched = self._settings.searched_terms(items) if self._method == "optimized" else 0
        card = refitted(card, dataset, self._settings.threshold, searched)
        return card.replace(name=self._name(edits, card), threshold=self._threshold(edits, card))

    def changes(self, edits: Edits) -> list[EditedItem]:
        """Compare each item of the edits with the card."""
        return [self._change(wanted) for wanted in edits.item]

    def _change(self, wanted: ItemEdits) -> EditedItem:
        name, parent, rows, settings = wanted.variable, self.parent, self.rows, self._settings
        earlier = parent.item(name) if name in parent.item_names else None
        blank: Item
        if isinstance(earlier, ExpressionItem):
            blank = edited_expression(wanted, earlier)
            try:
                blank = blank.reading(
                    {each: self._input(each, wanted.conditions or ()) for each in blank.variables}
                )
            except ValueError as error:
                raise InputError(f"In the item {name!r}: {str(error).rstrip('.')}.") from None
            column = item_column(blank, rows.columns)
        else:
            column = column_named(rows.columns, name)
            chosen = self._choose_bands(column) if wanted.cuts is None and wanted.groups is None else None
            blank = edited_bands(wanted, parent.all_inputs.get(name), column, chosen)
        kept = kept_points(wanted, earlier, blank)
        if self._method and ((kept < 0) | (kept % 1 > 0)).any():
            raise InputError(
                f"Give {name!r} whole points, 0 or more, as on every card that is derived from data."
            )
        # Gaps that took the typical patient's points go on doing so.
        rule = earlier.missing_rule if earlier and np.isnan(kept[-1]) else "given"
        learn_gaps = {"typical": False, "learned": True}.get(rule)
        return EditedItem(
            tie_bands(blank, column, rows.weights, learn_gaps=learn_gaps),
            kept,
            earlier,
            edits_in_words(wanted, earlier, blank, kept),
            settings.shapes.get(name, None if self._method == "optimized" else "any"),
            Order.of(blank, column, settings, adults=for_adults(parent, rows)),
        )

    def _other_inputs(self, items: Sequence[Item], signs: Sequence[Condition]) -> list[Input]:
        """Declare what is read but is no item, such as a dropped item's column that a sign still needs."""
        scope = self.parent.scope
        read = {name: each for item in items for name, each in item.inputs.items()}
        for name in (*variables_of(signs), *(scope.variables if scope else ())):
            read.setdefault(name, self._input(name, signs))
        own = {item.variable for item in items if isinstance(item, ColumnItem)}
        in_order = dict.fromkeys([*(each.variable for each in self.parent.inputs), *read])
        return [read[name] for name in in_order if name in read and name not in own]

    def _input(self, name: str, conditions: Sequence[Condition]) -> Input:
        """Return how the card reads a column. A new one also lists the levels that `conditions` alone name."""
        if known := (self.parent.all_inputs | {each.variable: each for each in self.parent.inputs}).get(name):
            return known
        new = column_input(column_named(self.dataset.columns, name), conditions, self.dataset.patients)
        if isinstance(new, NumberInput):
            return new
        unseen = [level for level in named_levels(conditions, name) if level_key(level) not in new.spellings]
        return new.replace(levels=[*new.levels, *dict.fromkeys(unseen)])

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
        kept = card.actions or (card.threshold and (card.threshold.rule == _GIVEN_ALERT or not self._method))
        now, before = (each.tally(self.dataset.table).sums for each in (card, self.parent))
        if kept and (now != before).any():
            message = (
                f"Totals have changed, and run from {card.min_total} to {card.max_total}. The action bands and alert "
                "that you set were kept as written: check them against the new risk table."
            )
            yield Finding("check_actions", "", message, concern=True)
        if card.max_total > self._max_score:
            message = (
                f"The points that you gave take the highest total to {card.max_total}, past `max_score`."
            )
            yield Finding("past_max_score", "", message, concern=True)

    @cached_property
    def rows(self) -> Dataset:
        """Those to which the card gives a total. The others say nothing of its risks."""
        return scored_rows(self.parent, self.dataset)[0]

    @cached_property
    def _settings(self) -> CardSettings:
        return lasting_settings(self.parent)

    @property
    def _method(self) -> str:
        return derived_by(self.parent)

    @property
    def _max_score(self) -> float:
        return (self._method == "optimized" and self._settings.max_score) or np.inf

    @cached_property
    def _likelihood(self) -> Likelihood:
        return likelihood_of(self.rows.observed, self.rows.weights)

    def _choose_bands(self, column: Column) -> Item:
        """Band a column alone: a measurement as the card's method would, and levels singly if they are few."""
        settings = self._settings
        if settings.bedside_rules or self.parent.danger_signs:
            column = with_whole_scale(column)
        if isinstance(column, LevelColumn) and (scale := level_scale(column)):
            return given_groups(column, [[column.levels[at] for at in step.levels] for step in scale])
        if self._method == "classic":
            return band_column(column, settings, self.rows).blank
        if isinstance(column, LevelColumn):
            return band_column(column, settings.replace(max_bands=settings.band_limit), self.rows).blank
        from autoscore.fit.search.search import search_items

        shapes = {name: shape for name, shape in settings.shapes.items() if name == column.name}
        alone = settings.replace(variables=[column.name], shapes=shapes, max_score=None)
        return search_items(self.rows, alone).items[0]

    def _items(self, changes: Sequence[EditedItem]) -> list[Item]:
        if len(changes) == len(self.parent.items) and not any(change.edits for change in changes):
            return [self.parent.item(change.banding.blank.variable) for change in changes]
        settings = self._settings
        fit, _ = steady_fit([change.banding for change in changes], self._likelihood)
        if self._method == "classic" and all(change.free.all() for change in changes):
            fitted = zip(changes, classic_points(fit.effects, settings.max_score or MAX_SCORE), strict=True)
            points = [change.order.obeyed(each[change.banding.ties].astype(float)) for change, each in fitted]
            points = [each - each.min() for each in points]
        else:
            step = 0.5 if any((change.kept % 1 > 0).any() for change in changes) else self.parent.step
            max_points = settings.point_limit if self._method == "optimized" else np.inf
            points = refit_points(changes, fit, self._per_point, step, max_points, self._max_score)
        return [change.scored(each) for change, each in zip(changes, points, strict=True)]

    @cached_property
    def _per_point(self) -> float:
        """What a point of the parent is worth in log odds. One that predicts nothing gets a usual worth."""
        slope = risk_curve(self.parent.tally(self.rows.table).totals, self._likelihood).slope
        span = self.parent.max_total - self.parent.min_total + 1
        return slope if slope * span > 0.1 else 5 / max(span, 20)

    def _origin(self, changes: Sequence[EditedItem], items: Sequence[Item]) -> Origin:
        origin, variables = self.parent.origin, [item.variable for item in items]
        stale = set(CardSettings.model_fields) - set(CardSettings.having(LASTING))
        settings: dict[str, Any] = {key: value for key, value in origin.settings.items() if key not in stale}
        tables = {
            "shapes": {name: shape for name, shape in self._settings.shapes.items() if name in variables},
            "points": {
                item.variable: list(item.points)
                for item, change in zip(items, changes, strict=True)
                if not np.isnan(change.kept[0])
            },
        }
        return Origin(
            method=origin.method.removesuffix(_TUNED) + _TUNED,
            software=f"autoscore {__version__}",
            settings=settings | {key: table for key, table in tables.items() if table},
            parent=self.parent.version,
        )

    def _name(self, edits: Edits, card: Scorecard) -> str:
        """An altered published score must not pass for the original."""
        parent = self.parent
        name = parent.name if edits.name is None else edits.name
        altered = (card.items, card.danger_signs) != (parent.items, parent.danger_signs)
        if altered and name == parent.name and parent.origin.method.startswith("published"):
            return f"{name.removesuffix(' (modified)')} (modified)"
        return name

    def _threshold(self, edits: Edits, card: Scorecard) -> Threshold | None:
        """Keep a total that a person gave. One that a rule chose is chosen again, unless it was edited."""
        earlier, wanted = self.parent.threshold, edits.alert_from
        unedited = earlier is not None and earlier.total == wanted
        if wanted is None or (earlier and unedited and self._method and earlier.rule != _GIVEN_ALERT):
            return card.threshold
        if wanted > card.max_total:
            raise InputError(f"`alert_from` is {wanted}, but the highest total is {card.max_total}.")
        return earlier if unedited else Threshold(total=wanted, rule=_GIVEN_ALERT)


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
    if edits.level_labels and not isinstance(item, LevelItem):
        raise InputError(f"{item.variable!r} holds numbers, so it has no `level_labels`.")
    if edits.level_labels is not None and isinstance(item, LevelItem):
        spelled = {level_key(level): level for level in item.levels}
        words["level_labels"] = {
            spelled.get(level_key(level), level): text for level, text in edits.level_labels.items() if text
        }
    return item.replace(**words)
