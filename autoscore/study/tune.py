"""Tuning a card: from Python, or from an edited tune.toml to a whole new build, with what each edit cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.items import NumericItem
from autoscore.card.names import find_columns
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, Declared, Rows
from autoscore.data.dataset import weighted_rows
from autoscore.data.outcomes import Observed
from autoscore.evaluate.calibration import equal_groups
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.names import MAIN_LABEL
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.results import Results
from autoscore.evaluate.targets import ranking_targets
from autoscore.fit.inputs import Declarations, as_frame, read_inputs, recipe_from, warn_of_concerns
from autoscore.fit.items import column_totals, item_bands
from autoscore.fit.review import review_card
from autoscore.fit.settings import Recipe
from autoscore.fit.tuning.edits import Edits
from autoscore.fit.tuning.tuner import Tuner
from autoscore.study.build import FILES, write_build
from autoscore.study.development import check_developed_on, develop
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.preparation import prepare
from autoscore.study.progress import Progress, silent
from autoscore.study.settings import Study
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


_TESTED_AGAIN = Finding(
    "tested_again",
    "",
    "The tuned card is tested on the same rows as its parent. Choose between edits by the development "
    "figures: choosing by the test figures would make those optimistic.",
)


def tune(
    source: StrPath, /, *, out: StrPath, data: StrPath | None = None, progress: Progress = silent
) -> Results:
    """Apply a build's edited tune.toml, or that of the folder `source`, and write a whole new build to `out`.

    The card and the study are found beside the file. Only the study's development rows shape the new card.
    """
    path = Path(source, "tune.toml") if Path(source).is_dir() else Path(source)
    if path.name in ("card.json", "study.toml"):
        raise InputError(f"Give the edited tune.toml that lies beside {path}, or their folder.")
    edits, folder = Edits.load(path), path.parent
    if absent := [name for name in ("card.json", "study.toml") if not (folder / name).is_file()]:
        raise InputError(f"There is no {listing(absent)} beside {path}. Keep it in the folder of its build.")
    if Path(out).resolve() == folder.resolve():
        raise InputError(f"Give `out` another folder than {folder}, so that the card before tuning is kept.")
    parent, study = Scorecard.load(folder / "card.json"), Study.load(folder / "study.toml")
    study = study.replace(data=str(data or study.data))
    with output_folder(out, "tune", FILES) as draft:
        progress("Reading and checking the table")
        prepared = prepare(
            study.replace(keep=list(dict.fromkeys([*study.keep, *edited_variables(parent, edits)])))
        )
        observed = prepared.development
        check_developed_on(prepared, parent)
        progress("Refitting what was left free")
        edits = spelled_edits(edits, prepared.table.columns, parent)
        tuned = apply_edits(parent, edits, prepared.columns, observed, **prepared.fit_options)
        card = tuned.card
        results = develop(prepared, card=card, progress=progress)
        findings = tuple(dict.fromkeys([*tuned.findings, *results.findings, _TESTED_AGAIN]))
        results = replace(results, tables=results.tables | {"tuning": tuned.table}, findings=findings)
        progress("Writing the card and the report")
        study = prepared.study.replace(name=card.name, population=card.population, actions=card.actions)
        return write_build(draft, study, results, destination=out)


BEFORE, AFTER = "Before", "After all edits"


def edit_costs(tuner: Tuner, edits: Edits, card: Scorecard) -> pd.DataFrame:
    """Judge the parent, the parent with each item's edit alone, and the `card` that has them all.

    `estimate` is the AUROC, mean AUROC or Harrell's C, and `change` is that less the parent's.
    `calibration_error` is the mean gap between predicted and observed risk, over up to ten groups of totals.
    """
    singly = [(words, tuner.apply(alone)) for words, alone in _one_at_a_time(tuner, edits)]
    cards = [(BEFORE, tuner.parent), *singly, (AFTER, card)]
    table = pd.DataFrame([{"edit": words, **_figures(tuner, each)} for words, each in cards])
    table.insert(2, "change", table["estimate"] - table["estimate"].iloc[0])
    return table


def _one_at_a_time(tuner: Tuner, edits: Edits) -> Iterator[tuple[str, Edits]]:
    # Items keep their place, and stay kept if the edits say so.
    wanted = {item.variable: item for item in edits.item}
    unedited = {
        item.variable: item.replace(keep_points=wanted.get(item.variable, item).keep_points)
        for item in Edits.of(tuner.parent).item
    }
    for item, change in zip(edits.item, tuner.changes(edits), strict=True):
        if change.edits:
            alone = unedited | {item.variable: item}
            yield f"{item.variable}: {'; '.join(change.edits)}", Edits(item=tuple(alone.values()))
    for name in unedited:
        if name not in wanted and len(unedited) > 1:
            yield (
                f"{name}: dropped",
                Edits(item=tuple(item for item in unedited.values() if item.variable != name)),
            )


def _figures(tuner: Tuner, card: Scorecard) -> dict[str, float]:
    totals = column_totals(card.items, tuner.columns)
    weights = np.ones(len(totals)) if tuner.weights is None else tuner.weights
    ranks = rank(totals)
    groups = equal_groups(ranks, 10)[ranks.codes]
    briers, errors = [], []
    for target in ranking_targets(tuner.observed):
        shares = weights if target.weights is None else weights * target.weights
        gaps = (target.risk(card.risk_of(totals)) if card.risk_table else np.nan) - target.event
        briers.append(np.average(gaps**2, weights=shares))
        errors.append(np.abs(np.bincount(groups, gaps * shares)).sum() / shares.sum())
    return {
        "estimate": discrimination(tuner.observed, totals, tuner.weights),
        "brier": float(np.mean(briers)),
        "calibration_error": float(np.mean(errors)),
        "highest_total": card.max_total,
    }
