"""Fitting a card to other patients, as a new card."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack, get_args

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.scorecard import Scorecard
from autoscore.data.splits import split_rows
from autoscore.drift.population import (
    SPOILT,
    population_findings,
    population_table,
    refusal_findings,
    unreadable_share,
)
from autoscore.drift.variables import read_variables
from autoscore.evaluate.prediction import card_prediction
from autoscore.evaluate.results import Results
from autoscore.fit.tuning.recalibration import CHANGES, Depth, update
from autoscore.report.in_use import (
    before_and_after,
    change_exhibits,
    change_tables,
    population_exhibit,
)
from autoscore.study.in_use import CardSource, TableOptions, for_card, load_card, read_visits, with_outcome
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
    date: str | None = None,
    test_share: float = 0.3,
    seed: int = 0,
    out: StrPath | None = None,
    progress: Progress = silent,
    **options: Unpack[TableOptions],
) -> Results:
    """Fit a new card on some patients, and compare it (`scorecard`) with the old (`before`) on the others.

    `depth` is "intercept", "slope" (with the intercept) or "points". The default is the intercept, or the
    slope for a card without risks. The new card is the result's `card`, and card.json in `out`.
    """
    if depth not in (None, *get_args(Depth)) or seed < 0:
        raise InputError(f"--depth must be one of {listing(get_args(Depth))}, and --seed 0 or more.")
    _spare_the_parent(card, out)
    progress("Reading the table")
    loaded = load_card(card)
    parent, visits = for_card(loaded, read_visits(data, date, loaded, options), options)
    depth = depth or ("intercept" if parent.risk_table else "slope")
    visits, observed = with_outcome(
        visits, parent.outcome, outcome, options, has_risks=bool(parent.risk_table)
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
    settings = {"depth": depth, "test_share": test_share, "seed": seed}
    new, noticed = update(parent, visits.table.iloc[fitted], observed.take(fitted), depth, settings)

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
        raise InputError(f"The new card would replace {card}, which it comes from. Choose another --out.")
