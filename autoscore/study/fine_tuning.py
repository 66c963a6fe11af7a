"""Fine-tuning: refit a card after a clinician's edits, and show what each edit cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoscore.card.errors import InputError, listing
from autoscore.card.items import NumericItem
from autoscore.card.names import find_columns
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.card.values import Floats
from autoscore.data.columns import Column, Declared, Rows
from autoscore.data.outcomes import Observed
from autoscore.evaluate.names import MAIN_LABEL
from autoscore.fit.costs import edit_costs
from autoscore.fit.edits import Edits
from autoscore.fit.inputs import Declarations, as_frame, read_inputs, recipe_from, warn_of_concerns
from autoscore.fit.items import item_bands
from autoscore.fit.recipe import Recipe
from autoscore.fit.review import review_card
from autoscore.fit.tuning import Tuner
from autoscore.fit.weights import weighted_rows
from autoscore.study.outputs import StrPath
from autoscore.study.steps import Result


@dataclass(frozen=True, eq=False, repr=False)
class Tuned(Result):
    """The new `card`. `table` judges it, its parent and each edit alone, on the development rows."""

    card: Scorecard


def fine_tune(
    card: Scorecard,
    X: Any,
    y: Any,
    edits: StrPath | None = None,
    *,
    cuts: Mapping[str, Sequence[float]] | None = None,
    groups: Mapping[str, Sequence[Sequence[Any]]] | None = None,
    points: Mapping[str, Sequence[int]] | None = None,
    missing_points: Mapping[str, int] | None = None,
    add: Sequence[str] = (),
    drop: Sequence[str] = (),
    columns: Declarations | None = None,
    sample_weight: Any = None,
    patients: Any = None,
) -> Tuned:
    """Edit a card, and refit what was left free on X and y, which should be its development rows.

    `edits` is the path of a tune.toml. The options edit the same things from Python: see `AutoScore`.
    """
    table = as_frame(X)
    given = {"cuts": cuts, "groups": groups, "points": points, "missing_points": missing_points}
    asked = recipe_from(given | {"require": add, "exclude": drop, "n_variables": 100}).matched(table.columns)
    wanted = spelled_edits(Edits.of(card) if edits is None else Edits.load(edits), table.columns, card)
    wanted = _with_options(wanted, asked, card)
    inputs = read_inputs(
        table,
        y,
        Recipe(),
        card.outcome,
        columns={**_as_the_card_reads(card), **(columns or {})},
        keep=edited_variables(card, wanted),
        sample_weight=sample_weight,
        patients=patients,
    )
    tuned = apply_edits(card, wanted, inputs.check.columns, inputs.observed, inputs.weights, inputs.patients)
    warn_of_concerns(tuned.findings)
    return tuned


def apply_edits(
    parent: Scorecard,
    edits: Edits,
    columns: Sequence[Column],
    observed: Observed,
    weights: Floats | None,
    patients: Rows | None,
) -> Tuned:
    """Refit `parent` under the edits, on checked development rows."""
    needed = Recipe(variables=tuple(edited_variables(parent, edits))).candidates(columns)
    # A card written by hand may give no total for a gap. Those rows say nothing of its risks.
    strict = [item for item in parent.items if item.missing is None]
    for item, bands in zip(strict, item_bands(strict, needed), strict=True):
        weights = np.where(bands < item.n_bands, 1.0 if weights is None else weights, 0.0)
    columns, observed, weights, rows = weighted_rows(needed, observed, weights)
    tuner = Tuner(parent, columns, observed, weights)
    card = tuner.apply(edits)
    findings = (
        *tuner.cautions(card),
        *review_card(card, columns, patients=None if patients is None else patients[rows]),
    )
    options = {"measure": MAIN_LABEL[card.outcome.kind]}
    return Tuned(edit_costs(tuner, edits, card), findings, "costs_figure", card, _options=options)


def edited_variables(card: Scorecard, edits: Edits) -> list[str]:
    """Return the variables of the card before and after the edits."""
    return list(dict.fromkeys([*card.variables, *(item.variable for item in edits.item)]))


def spelled_edits(edits: Edits, headers: Any, card: Scorecard) -> Edits:
    """Spell the added variables as the table does."""
    texts = [str(header) for header in headers]
    items = [
        item
        if item.variable in card.variables
        else item.replace(variable=texts[find_columns(texts, [item.variable])[0]])
        for item in edits.item
    ]
    return edits.replace(item=items)


def _as_the_card_reads(card: Scorecard) -> dict[str, Declared]:
    """Declare each item's column, so that it is not read otherwise than when the card was made."""
    declared = {}
    for item in card.items:
        closed = isinstance(item, NumericItem) and None not in item.accepted
        accepted = item.limits if isinstance(item, NumericItem) and closed else None
        declared[item.variable] = Declared(kind=item.kind, accepted=accepted)
    return declared


def _with_options(edits: Edits, asked: Recipe, card: Scorecard) -> Edits:
    items = {item.variable: dict(item) for item in edits.item}
    if absent := [name for name in asked.exclude if items.pop(name, None) is None]:
        raise InputError(f"{listing(absent)} cannot be dropped: the card has {listing(card.variables)}.")
    for name in asked.required:
        fields = items.setdefault(name, {"variable": name})
        if name in asked.cuts or name in asked.groups:
            bands = {"cuts": asked.cuts.get(name), "groups": asked.groups.get(name)}
            fields |= {**bands, "points": None, "keep_points": False}
        if name in asked.points:
            fields |= {"points": asked.points[name], "keep_points": True}
        if name in asked.missing_points:
            fields |= {"not_recorded": asked.missing_points[name], "keep_not_recorded": True}
    return parse(Edits, {**dict(edits), "item": list(items.values())})
