"""Applying a clinician's edits to a card: what was edited is kept, and what was left free is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoscore import __version__
from autoscore.card.cells import Floats, level_key, match_levels
from autoscore.card.conditions import Condition, variables_of
from autoscore.card.errors import Finding, InputError
from autoscore.card.expressions import CountItem
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import ColumnItem, ExpressionItem, Item, LevelItem, NumericItem
from autoscore.card.origin import Origin
from autoscore.card.risk import Threshold
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Tally
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.fit.classic.binning import Banding, band_column, null_derivatives, tie_bands
from autoscore.fit.classic.points import MAX_SCORE, classic_points, steady_fit
from autoscore.fit.items import blank_cuts, column_named
from autoscore.fit.settings import CardSettings, Shape
from autoscore.fit.tuning.edits import (
    Edits,
    ItemEdits,
    band_limits,
    edited_bands,
    edited_expression,
    edits_in_words,
    kept_points,
)
from autoscore.fit.tuning.refitting import (
    OpenPoints,
    refit_points,
    refitted,
    with_points,
    within_rules,
)
from autoscore.regression.likelihood import Likelihood, likelihood_of
from autoscore.regression.solver import fit_bands

_GIVEN_ALERT = "set by the clinician"
_TUNED = ", then tuned"


@dataclass(frozen=True, eq=False)
class EditedItem:
    """An item's new bands, and its `kept` points: one per band and then "not recorded", where NaN is free."""

    blank: Item
    banding: Banding
    kept: Floats
    earlier: Item | None
    edits: tuple[str, ...]  # In words; none if the item scores as it did.

    def open_points(self, shape: Shape | None, step: float) -> OpenPoints:
        """Start from the earlier points where the bands are the same, and otherwise from nothing."""
        earlier, ties, unset = self.earlier, self.banding.ties, np.isnan(self.kept)
        start = np.zeros(len(ties))
        if earlier and band_limits(earlier) == band_limits(self.blank):
            start = np.array([*earlier.band_points, earlier.missing or 0], np.float64)
        points, free = np.where(unset, start, self.kept)[ties], unset[ties]
        if free.any() and (points.min() > 0 or points[free].min() < 0):
            points = np.where(free, points - points[free].min(), points)
        return OpenPoints(self.banding, points / step, free, bool(self.edits), shape)

    def scored(self, fitted: Floats) -> Item:
        """Return the item with the kept points, and the fitted ones for the rest."""
        earlier, ties, unset = self.earlier, self.banding.ties, np.isnan(self.kept)
        item = with_points(self.blank, np.where(unset, within_rules(self.blank, fitted[ties]), self.kept))
        if not unset[-1]:
            rule = earlier.missing_rule if earlier and earlier.missing == item.missing else "given"
            return item.replace(missing_rule=rule)
        if earlier and earlier.missing is None:
            return item.replace(missing=None, missing_rule="given")
        return item.replace(missing_rule="learned" if ties[-1] == item.n_bands else "typical")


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
            _labelled(item if self._classic else _joined(item, wanted), wanted)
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
        searched = self._settings.searched_terms(items) if self._optimized else 0
        card = refitted(card, dataset, self._settings.threshold, searched)
        return card.replace(name=self._name(edits, card), threshold=self._threshold(edits, card))

    def changes(self, edits: Edits) -> list[EditedItem]:
        """Compare each item of the edits with the card."""
        return [self._change(wanted) for wanted in edits.item]

    def _change(self, wanted: ItemEdits) -> EditedItem:
        name, parent = wanted.variable, self.parent
        earlier = parent.item(name) if name in parent.item_names else None
        blank: Item
        if isinstance(earlier, ExpressionItem):
            blank = edited_expression(wanted, earlier)
            banded, column = self._as_column(blank)
        else:
            column = column_named(self.dataset.columns, name)
            chosen = self._choose_bands(column) if wanted.cuts is None and wanted.groups is None else None
            banded = blank = edited_bands(wanted, parent.all_inputs.get(name), column, chosen)
        kept = kept_points(wanted, earlier, blank)
        if self._derived and ((kept < 0) | (kept % 1 > 0)).any():
            raise InputError(
                f"Give {name!r} whole points, 0 or more, as on every card that is derived from data."
            )
        # Gaps that took the typical patient's points go on doing so.
        rule = earlier.missing_rule if earlier and np.isnan(kept[-1]) else "given"
        learn_gaps = {"typical": False, "learned": True}.get(rule)
        banding = tie_bands(banded, column, self.dataset.weights, learn_gaps=learn_gaps)
        return EditedItem(blank, banding, kept, earlier, edits_in_words(wanted, earlier, blank, kept))

    def _as_column(self, item: ExpressionItem) -> tuple[Item, Column]:
        """Stand in for an expression with a column that holds the number of each row's band."""
        inputs = {name: self._input(name) for name in item.variables}
        try:
            bands = Tally([item.reading(inputs)], inputs, self.dataset.table).bands[0]
        except ValueError as error:
            raise InputError(f"In the item {item.variable!r}: {str(error).rstrip('.')}.") from None
        column = NumericColumn(item.variable, np.where(bands < item.n_bands, bands, np.nan))
        return blank_cuts(column, range(1, item.n_bands)), column

    def _other_inputs(self, items: Sequence[Item], signs: Sequence[Condition]) -> list[Input]:
        """Declare what is read but is no item, such as a dropped item's column that a sign still needs."""
        scope = self.parent.scope
        read = [name for item in items if isinstance(item, ExpressionItem) for name in item.variables]
        read += [*variables_of(signs), *(scope.variables if scope else ())]
        own = {item.variable for item in items if isinstance(item, ColumnItem)}
        in_order = dict.fromkeys([*(each.variable for each in self.parent.inputs), *read])
        return [self._input(name, signs) for name in in_order if name in read and name not in own]

    def _input(self, name: str, signs: Sequence[Condition] = ()) -> Input:
        known = self.parent.all_inputs | {each.variable: each for each in self.parent.inputs}
        return known.get(name) or _new_input(self.dataset, name, signs)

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
        kept = card.actions or (card.threshold and (card.threshold.rule == _GIVEN_ALERT or not self._derived))
        now, before = (each.tally(self.dataset.table).sums for each in (card, self.parent))
        if kept and (now != before).any():
            message = (
                f"Totals have changed, and run from {card.min_total} to {card.max_total}. The action bands and alert "
                "that you set were kept as written: check them against the new risk table."
            )
            yield Finding("check_actions", "", message, concern=True)
        if self._optimized and card.max_total > (self._settings.max_score or np.inf):
            message = (
                f"The points that you gave take the highest total to {card.max_total}, past `max_score`."
            )
            yield Finding("past_max_score", "", message, concern=True)

    @cached_property
    def _settings(self) -> CardSettings:
        """What the card's origin says that still holds once it is edited."""
        stored = self.parent.origin.settings
        lasting = {key: stored[key] for key in (*CardSettings.lasting(), "shapes") if key in stored}
        method = "classic" if self._classic else "optimized"
        return parse(CardSettings, lasting | {"method": method}, "The card's origin")

    @property
    def _classic(self) -> bool:
        return self.parent.origin.method.startswith("classic")

    @property
    def _optimized(self) -> bool:
        return self.parent.origin.method.startswith("optimized")

    @property
    def _derived(self) -> bool:
        return self._classic or self._optimized

    @cached_property
    def _likelihood(self) -> Likelihood:
        return likelihood_of(self.dataset.observed, self.dataset.weights)

    def _shape(self, item: Item) -> Shape | None:
        if isinstance(item, CountItem):
            return "rising"
        return self._settings.shapes.get(item.variable, None if self._optimized else "any")

    def _choose_bands(self, column: Column) -> Item:
        """Band a column alone: a measurement as the card's method would, and levels singly if they are few."""
        settings, weights = self._settings, self.dataset.weights
        if self._classic or isinstance(column, LevelColumn):
            if not self._classic:
                settings = settings.replace(max_bands=settings.band_limit)
            return band_column(column, settings, null_derivatives(self._likelihood), weights).blank
        from autoscore.fit.search.search import search_items

        shapes = {name: shape for name, shape in settings.shapes.items() if name == column.name}
        alone = settings.replace(variables=[column.name], shapes=shapes, max_score=None)
        return search_items(self.dataset.with_columns([column]), alone).items[0]

    def _items(self, changes: Sequence[EditedItem]) -> list[Item]:
        if len(changes) == len(self.parent.items) and not any(change.edits for change in changes):
            return [self.parent.item(change.blank.variable) for change in changes]
        halves = any((change.kept % 1 > 0).any() for change in changes)
        step, settings = 0.5 if halves else self.parent.step, self._settings
        items = [change.open_points(self._shape(change.blank), step) for change in changes]
        fit, _ = steady_fit([change.banding for change in changes], self._likelihood)
        if self._classic and all(item.free.all() for item in items):
            points = [
                each.astype(np.float64)
                for each in classic_points(fit.effects, settings.max_score or MAX_SCORE)
            ]
        else:
            points = refit_points(
                items,
                fit,
                self._per_point * step,
                max_points=settings.point_limit if self._optimized else np.inf,
                max_score=(self._optimized and settings.max_score) or np.inf,
            )
        return [change.scored(each * step) for change, each in zip(changes, points, strict=True)]

    @cached_property
    def _per_point(self) -> float:
        """What a point of the parent is worth in log odds. One that predicts nothing gets a usual worth."""
        totals = np.array(self.parent.possible_totals, np.float64)
        positions = np.searchsorted(totals, self.parent.tally(self.dataset.table).sums)
        centred, span = totals - totals[positions].mean(), float(np.ptp(totals)) + 1
        fit = fit_bands([positions], [len(totals)], self._likelihood, scores=[centred], ridge=0.01)
        slope = float(fit.coefficients[0])
        return slope if slope * span > 0.1 else 5 / max(span, 20)

    def _origin(self, changes: Sequence[EditedItem], items: Sequence[Item]) -> Origin:
        origin, variables = self.parent.origin, [item.variable for item in items]
        stale = set(CardSettings.model_fields) - set(CardSettings.lasting())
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
        if wanted is None or (earlier and unedited and self._derived and earlier.rule != _GIVEN_ALERT):
            return card.threshold
        if wanted > card.max_total:
            raise InputError(f"`alert_from` is {wanted}, but the highest total is {card.max_total}.")
        return earlier if unedited else Threshold(total=wanted, rule=_GIVEN_ALERT)


def _new_input(dataset: Dataset, name: str, signs: Sequence[Condition]) -> Input:
    """Declare a column that the card has not read before. A rare level is listed only if a sign names it."""
    column = column_named(dataset.columns, name)
    fields = {
        "variable": column.name,
        "label": column.label,
        "unit": column.unit,
        "measurement": column.measurement,
    }
    if isinstance(column, NumericColumn):
        return parse(NumberInput, fields | {"decimals": column.decimals, "accepted": column.accepted})
    named = [level for sign in signs if sign.variable == column.name for level in sign.levels]
    matches = match_levels(named, column.levels, column.level_labels)
    listed = can_show(patients_by_group(column.codes, len(column.levels), dataset.patients))
    listed |= np.isin(np.arange(len(listed)), matches)
    levels = [level for level, shown in zip(column.levels, listed, strict=True) if shown]
    labels = {level: text for level, text in column.level_labels.items() if level in levels}
    unseen = [level for level, at in zip(named, matches, strict=True) if not np.isfinite(at)]
    return parse(LevelInput, fields | {"levels": [*levels, *dict.fromkeys(unseen)], "level_labels": labels})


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
