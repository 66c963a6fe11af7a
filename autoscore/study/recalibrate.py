"""Fitting a card to other patients, as a new card."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.scorecard import Scorecard
from autoscore.data.splits import split_rows
from autoscore.drift.patients import population_findings, population_table
from autoscore.drift.recording import SPOILT, refusal_findings, unreadable_share
from autoscore.drift.stream import read_variables
from autoscore.evaluate.prediction import card_prediction
from autoscore.evaluate.results import Results
from autoscore.fit.tuning.recalibration import CHANGES, Depth, update
from autoscore.report.in_use import (
    before_and_after,
    change_exhibits,
    change_tables,
    population_exhibit,
)
from autoscore.study.in_use import (
    CardSource,
    Day,
    TableSettings,
    for_card,
    load_card,
    read_visits,
    with_outcome,
)
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, silent
from autoscore.study.report import write_report
from autoscore.study.validate import measured, require_scores


def recalibrate(
    card: CardSource,
    data: pd.DataFrame | StrPath,
    *,
    outcome: str,
    depth: Depth | None = None,
    test_share: float = 0.3,
    seed: int = 0,
    date: str | None = None,
    start: Day | None = None,
    end: Day | None = None,
    day_first: bool | None = None,
    patient: str | None = None,
    event: Any = None,
    follow_up: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    sheet: str | None = None,
    out: StrPath | None = None,
    progress: Progress = silent,
) -> Results:
    """Fit a card to some of these patients, and compare the new card with the old on the others.

    Parameters
    ----------
    card : Scorecard, path or str
        A card, its file or folder, or a published score or its name. It is not changed.
    data : DataFrame or path
        The table of visits.
    outcome : str
        The column that says what happened.
    depth : {"intercept", "slope", "points"}, optional
        What to refit: the level of the risks, their spread too, or the points and then the risks. The default
        is the intercept, or the slope for a card without risks.
    test_share : float, default 0.3
        The share of patients kept aside to compare the two cards on.
    seed : int, default 0
        Decides who is kept aside.
    date, start, end, day_first, patient, event, follow_up, columns, units, sheet
        How to read the table, as for `validate`.
    out : path, optional
        A folder for the new card.json and the report.
    progress : callable, optional
        Is told of each step as it starts.

    Returns
    -------
    Results
        Its `card` is the new card. The models are `scorecard` (new) and `before` (old).
    """
    settings = TableSettings(
        date=date,
        start=start,
        end=end,
        day_first=day_first,
        patient=patient,
        event=event,
        follow_up=follow_up,
        columns=columns or {},
        units=units or {},
        sheet=sheet,
    )
    if depth not in (None, *get_args(Depth)):
        raise InputError(f"`depth` is {depth!r}. Give one of {listing(get_args(Depth))}.")
    if seed < 0:
        raise InputError("`seed` must be 0 or more.")
    _spare_the_parent(card, out)
    progress("Reading the table")
    loaded = load_card(card)
    parent, visits = for_card(loaded, read_visits(data, loaded, settings), settings)
    depth = depth or ("intercept" if parent.risk_table else "slope")
    visits, observed = with_outcome(
        visits, parent.outcome, outcome, settings, has_risks=bool(parent.risk_table)
    )
    variables = read_variables(parent.items, visits.table)
    refusals = list(refusal_findings(variables))
    before = card_prediction(parent, visits.table, "before", label="Old card")
    require_scores(before, refusals)
    if spoilt := {variable.name for variable in variables if unreadable_share(variable) >= SPOILT}:
        causes = " ".join(finding.message for finding in refusals if finding.variable in spoilt)
        raise InputError(f"A card fitted to misread values would be wrong. {causes}")

    progress("Fitting")
    split = split_rows(observed, patients=visits.patients, test_share=test_share, seed=seed)
    fitted, tested = split.development, split.tests["test"]
    asked = {"depth": depth, "test_share": test_share, "seed": seed}
    new, noticed = update(parent, visits.table.iloc[fitted], observed.take(fitted), depth, asked)

    progress("Comparing the two cards")
    # A random part of the rows says nothing of the alerts a day.
    held = replace(visits.take(np.isin(np.arange(len(observed)), tested)), days=None)
    predictions = [card_prediction(new, held.table, label="New card"), before.take(tested)]
    results = measured(new.title, new, predictions, held, observed.take(tested))
    population = population_table(parent, variables, observed)
    findings = (*noticed, *refusals, *population_findings(population), *results.findings)
    statements = {
        "objective": "We updated an existing point score, and tested it on rows that took no part in that.",
        "split": split.description,
        "counts": f"The update used {len(fitted):,} rows of {visits.description}, "
        f"with {observed.event[fitted].sum():,} events.",
        "updating": f"Card {new.version} was made from card {parent.version} by refitting {CHANGES[depth]}.",
    }
    results = replace(
        results,
        job="Recalibration",
        tables=results.tables | {"population": population} | change_tables(parent, new),
        findings=(_headline(results, parent, depth), *findings),
        statements=results.statements | statements,
    )
    if out is not None:
        progress("Writing the card and the report")
        with output_folder(out, "recalibrate") as folder:
            (folder / "card.json").write_bytes(new.to_json().encode())
            write_report(folder, results, [*change_exhibits(results), *population_exhibit(results.tables)])
    return results


def _headline(results: Results, parent: Scorecard, depth: Depth) -> Finding:
    ratios = [line for line in before_and_after(results) if line.startswith("Observed")]
    message = (
        f"This card comes from card {parent.version}, by refitting {CHANGES[depth]}. {ratios[-1].strip()}. "
        "Charts and exports of the old card do not change by themselves."
    )
    return Finding("recalibrated", "", message, concern=True)


def _spare_the_parent(card: CardSource, out: StrPath | None) -> None:
    if out is None or not isinstance(card, str | PathLike):
        return
    if Path(out, "card.json").resolve() in (Path(card).resolve(), Path(card, "card.json").resolve()):
        raise InputError(f"The new card would replace {card}, which it comes from. Choose another `out`.")
