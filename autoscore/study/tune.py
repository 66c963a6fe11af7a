"""Tuning a card: from Python, or from an edited tune.toml to a whole new build, with what each edit cost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.conditions import Condition, variables_of
from autoscore.card.errors import Finding, InputError, listing, warn_of_concerns
from autoscore.card.inputs import LevelInput, NumberInput
from autoscore.card.logic import TRUE
from autoscore.card.names import find_columns, name_key, present_names
from autoscore.card.risk import percent
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Declared, LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset, Declarations, as_frame, column_in, listed
from autoscore.data.mapping import card_columns
from autoscore.data.norms import age_column
from autoscore.evaluate.calibration import equal_groups
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.names import MAIN_LABEL, TableName
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.results import Results
from autoscore.evaluate.targets import ranking_targets
from autoscore.fit.derive import Derived, checked_inputs
from autoscore.fit.finish import review_card
from autoscore.fit.settings import CardSettings, respelled_variables
from autoscore.fit.tuning.edits import Edits, ItemEdits
from autoscore.fit.tuning.refitting import scored_rows
from autoscore.fit.tuning.tuner import Tuner
from autoscore.report.plots.selection import costs_figure
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, StudyStage, announcer, silent
from autoscore.study.settings import Study
from autoscore.study.stages import FILES, check_study, compare_card, given_card, read_study, write_study
from autoscore.study.steps import StepResult


def fine_tune(
    card: Scorecard,
    X: Any,
    y: Any,
    edits: StrPath | None = None,
    *,
    cuts: Mapping[str, Sequence[float]] | None = None,
    groups: Mapping[str, Sequence[Sequence[Any]]] | None = None,
    points: Mapping[str, Sequence[float]] | None = None,
    missing_points: Mapping[str, float] | None = None,
    add: Sequence[str] = (),
    drop: Sequence[str] = (),
    danger_signs: Sequence[Condition | Mapping[str, Any]] | None = None,
    columns: Declarations | None = None,
    sample_weight: Any = None,
    patients: Any = None,
) -> StepResult:
    """Edit a card, and refit what was left free. The result has the `card`, and a `table` of each edit's cost.

    Parameters
    ----------
    card : Scorecard
        The card to start from. It is not changed.
    X, y
        Its development rows and their outcomes, as for `AutoScore.fit`.
    edits : path, optional
        An edited tune.toml. The keywords below are applied on top of it.
    cuts, groups : dict, optional
        By item, the lowest value of each band but the first, or the levels of each band.
    points, missing_points : dict, optional
        By item, the points of each band, and the points if it is not recorded. They are kept exactly.
    add, drop : list of str
        Columns to put on the card, and items to take off it.
    danger_signs : list of dict, optional
        All of the signs that the new card is to have, each such as ``{"variable": "sbp", "at_most": 90}``.
        ``[*card.danger_signs, new]`` adds one and ``[]`` removes them all. By default they stay.
    columns : dict, optional
        What is known of each column, as for `AutoScore`.
    sample_weight, patients : array or str, optional
        Each row's weight and patient, as for `AutoScore.fit`.
    """
    headers = as_frame(X).columns
    spell = _speller(headers, card)
    wanted = Edits.of(card) if edits is None else Edits.load(edits)
    if danger_signs is not None:
        signs = [parse(Condition, sign, "`danger_signs`") for sign in danger_signs]
        wanted = wanted.replace(format=2, danger_sign=signs)
    keywords = {"cuts": cuts, "groups": groups, "points": points, "missing_points": missing_points}
    wanted = _with_keywords(respelled_variables(wanted, spell), keywords, listed(add), listed(drop), spell)
    dataset, _ = checked_inputs(
        X,
        y,
        CardSettings(),
        card.outcome,
        columns={**_as_the_card_reads(card, headers), **(columns or {})},
        keep=_needed_columns(card, wanted),
        sample_weight=sample_weight,
        patients=patients,
    )
    tuned = _apply(card, wanted, dataset)
    warn_of_concerns(tuned.findings)
    return tuned


def _apply(parent: Scorecard, edits: Edits, dataset: Dataset) -> StepResult:
    """Refit `parent` under the edits, on checked development rows."""
    needed = _needed_columns(parent, edits)
    columns = CardSettings(variables=tuple(needed)).candidates(dataset.columns)
    optional = present_names(
        dataset.table.columns, [name for name in parent.all_inputs if name not in needed]
    )
    columns += card_columns(
        parent, pd.DataFrame({name: column_in(dataset.table, name, name).array for name in optional})
    )
    if (age := age_column(dataset.columns)) and age.name not in (column.name for column in columns):
        columns.append(age)  # It says whether the adult norms hold.
    checked = {
        column.name: column.values
        if isinstance(column, NumericColumn)
        else pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
        for column in columns
    }
    dataset = replace(dataset, table=pd.DataFrame(checked), columns=tuple(columns))
    tuner = Tuner(parent, dataset.weighted())
    card = tuner.apply(edits)
    findings = (
        *tuner.cautions(card),
        *_sign_cautions(parent, card, tuner.rows),
        *_stale_labels(parent, card),
        *review_card(card, tuner.dataset),
    )
    draw = partial(costs_figure, measure=MAIN_LABEL[card.outcome.kind])
    return StepResult(_edit_costs(tuner, edits, card), findings, draw, made=card)


def _sign_cautions(parent: Scorecard, card: Scorecard, dataset: Dataset) -> Iterator[Finding]:
    """Name each danger sign that went or came, so that none does so unnoticed."""
    for sign, was in zip(parent.danger_signs, parent.signs, strict=True):
        if sign not in card.danger_signs:
            yield Finding("sign_removed", "", f"The danger sign {was.words!r} is gone.", concern=True)
    present = card.tally(dataset.table).signs
    for sign, now, truth in zip(card.danger_signs, card.signs, present, strict=True):
        if sign in parent.danger_signs:
            continue
        share = float(np.mean(truth == TRUE))
        found = f"{percent(share)} of the development rows have it"
        if not share:
            found = "no development row has it, so check its value and unit"
        yield Finding("sign_added", "", f"The danger sign {now.words!r} is new: {found}.", concern=True)
    for column in dataset.columns:
        read = card.all_inputs.get(column.name)
        is_new = column.name not in (*parent.all_inputs, *card.item_names)
        if is_new and isinstance(read, LevelInput) and isinstance(column, LevelColumn):
            for level in sorted(set(read.levels) - set(column.levels)):
                message = f"A danger sign names {level!r}, which no patient has in {column.name!r}. Check the spelling."
                yield Finding("unseen_level", column.name, message, concern=True)


def _stale_labels(parent: Scorecard, card: Scorecard) -> Iterator[Finding]:
    """A label is printed in place of its condition, so an edit can leave it saying something untrue."""

    def labelled(each: Scorecard) -> list[Condition]:
        edits = Edits.of(each)
        in_items = [condition for item in edits.item for condition in item.conditions or ()]
        return [condition for condition in (*edits.danger_sign, *in_items) if condition.label]

    before = labelled(parent)
    for condition in labelled(card):
        if condition not in before and any(each.label == condition.label for each in before):
            message = f"The condition behind {condition.label!r} has changed, but not its `label`. Check those words."
            yield Finding("stale_label", "", message, concern=True)


def _needed_columns(card: Scorecard, edits: Edits) -> list[str]:
    """Return the columns that the card reads before or after the edits, but for its optional inputs."""
    conditions = [*edits.danger_sign, *(each for item in edits.item for each in item.conditions or ())]
    added = [item.variable for item in edits.item if item.variable not in card.item_names]
    added += [name for name in variables_of(conditions) if name not in card.all_inputs]
    return list(dict.fromkeys([*card.variables, *added]))


def _speller(headers: Iterable[Any], card: Scorecard) -> Callable[[str], str]:
    """Return a function that spells a name as the card does or, if it is new, as the table does."""
    texts, known = [str(header) for header in headers], [*card.item_names, *card.all_inputs]
    loosely = {name_key(name): name for name in known}

    def spell(name: str) -> str:
        if name in known:
            return name
        return loosely.get(name_key(name)) or texts[find_columns(texts, [name])[0]]

    return spell


def _as_the_card_reads(card: Scorecard, headers: Iterable[Any]) -> dict[str, Declared]:
    """Declare each input, so that it is not read otherwise than when the card was made."""
    inputs, declared = card.all_inputs, {}
    for name in present_names(headers, list(inputs)):
        each = inputs[name]
        accepted = each.limits if isinstance(each, NumberInput) and None not in each.accepted else None
        declared[name] = Declared(kind=each.kind, accepted=accepted)
    return declared


def _with_keywords(
    edits: Edits,
    keywords: Mapping[str, Any],
    add: Sequence[str],
    drop: Sequence[str],
    spell: Callable[[str], str],
) -> Edits:
    """Apply the keywords of `fine_tune`: each of `keywords` holds a value by item."""
    given: dict[str, dict[str, Any]] = {spell(name): {} for name in add}
    for key, by_item in keywords.items():
        if not isinstance(by_item or {}, Mapping):
            raise InputError(f"`{key}` takes a dict, with an entry for each item to change.")
        for name, value in CardSettings.from_python(key, by_item or {}).items():
            given.setdefault(spell(name), {})[key] = value
    items = {item.variable: dict(item) for item in edits.item}
    for name in map(spell, drop):
        if name in given:
            raise InputError(f"{name!r} is both asked for and in `drop`.")
        if items.pop(name, None) is None:
            raise InputError(f"{name!r} cannot be dropped: the card has {listing(items)}.")
    for name, own in given.items():
        fields = items.setdefault(name, {"variable": name})
        if "cuts" in own or "groups" in own:
            fields |= {
                "cuts": own.get("cuts"),
                "groups": own.get("groups"),
                "points": None,
                "keep_points": False,
            }
        if "points" in own:
            fields |= {"points": own["points"], "keep_points": True}
        if "missing_points" in own:
            fields |= {"not_recorded": own["missing_points"], "keep_not_recorded": True}
    return edits.replace(item=[parse(ItemEdits, fields, f"Item {name!r}") for name, fields in items.items()])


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
        raise InputError(f"Choose another `out` than {folder}, so that the card before tuning is kept.")
    parent, study = Scorecard.load(folder / "card.json"), Study.load(folder / "study.toml")
    with output_folder(out, "tune", FILES) as draft:
        study = study.replace(data=str(data or study.data))
        table = read_study(study, progress=progress)
        edits = respelled_variables(edits, _speller(table.table.columns, parent))
        keep = list(dict.fromkeys([*study.keep, *_needed_columns(parent, edits)]))
        prepared = check_study(study.replace(keep=keep), table, progress=progress)
        given_card(prepared, parent)  # Refuses other rows than the parent's own.
        announcer(progress, StudyStage.DERIVE)("Refitting what was left free")
        tuned = _apply(parent, edits, prepared.development)
        card = tuned.card
        results = compare_card(prepared, Derived(card, tuned.findings, given=True), progress=progress)
        results = results.adding(tables={TableName.TUNING: tuned.table}, findings=[_TESTED_AGAIN])
        study = prepared.study.replace(name=card.name, population=card.population, actions=card.actions)
        return write_study(draft, study, results, destination=out, progress=progress)


def _edit_costs(tuner: Tuner, edits: Edits, card: Scorecard) -> pd.DataFrame:
    """Judge the parent, the parent with each item's edit alone, and the `card` that has them all.

    `estimate` is the AUROC, mean AUROC or Harrell's C, and `change` is that less the parent's.
    `calibration_error` is the mean gap between predicted and observed risk, over up to ten groups of totals.
    """
    singly = [(words, tuner.apply(alone)) for words, alone in _one_at_a_time(tuner, edits)]
    cards = [("Before", tuner.parent), *singly, ("After all edits", card)]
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
    rows, totals = scored_rows(card, tuner.rows)
    weights = np.ones(len(totals)) if rows.weights is None else rows.weights
    ranks = rank(totals)
    groups = equal_groups(ranks, 10)[ranks.codes]
    briers, errors = [], []
    for target in ranking_targets(rows.observed):
        shares = weights if target.weights is None else weights * target.weights
        gaps = (target.risk(card.risk_of(totals)) if card.risk_table else np.nan) - target.event
        briers.append(np.average(gaps**2, weights=shares))
        errors.append(np.abs(np.bincount(groups, gaps * shares)).sum() / shares.sum())
    return {
        "estimate": discrimination(rows.observed, totals, rows.weights),
        "brier": float(np.mean(briers)),
        "calibration_error": float(np.mean(errors)),
        "highest_total": card.max_total,
    }
