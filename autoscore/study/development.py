"""Deriving a card from prepared rows, and gathering the evidence on it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, InputError
from autoscore.card.scorecard import Scorecard
from autoscore.data.check.check import read_like
from autoscore.data.columns import Declared
from autoscore.data.dataset import Dataset, weighted_rows
from autoscore.evaluate.concerns import ENOUGH_EVENTS
from autoscore.evaluate.evidence import Evidence
from autoscore.evaluate.prediction import card_prediction
from autoscore.evaluate.results import Results
from autoscore.fit.derive import Derived as Fitted
from autoscore.fit.derive import derive
from autoscore.fit.finish import describe_items, review_card
from autoscore.fit.items import item_bands
from autoscore.fit.settings import Recipe
from autoscore.study.appraisal import appraise, subgroup_columns
from autoscore.study.description import describe_development, selection_tables
from autoscore.study.preparation import Prepared
from autoscore.study.progress import Progress, silent
from autoscore.study.rivals import RivalResults, run_rivals
from autoscore.study.stability import RESAMPLES, bootstrap_build
from autoscore.study.statements import build_statements

# The most development rows that are bootstrapped unasked.
_MOST_BOOTSTRAPPED = 50_000


def develop(
    prepared: Prepared,
    *,
    card: Scorecard | None = None,
    estimators: Sequence[Any] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Results:
    """Fit a card on the development rows, unless a tuned one is given, and test it against its rivals."""
    study, split = prepared.study, prepared.split
    development, options = prepared.development, prepared.fit_options
    study.rivals.check(development.outcome)
    progress("Deriving the card")
    fitted, eligible = _derive(prepared) if card is None else (_given(prepared, card), prepared)
    resamples = _resamples(prepared) if card is None else 0
    card = fitted.card
    stability = Evidence(pd.DataFrame(), {}, ())
    if resamples:
        stability = bootstrap_build(
            eligible.columns, development, study.card, card=card, resamples=resamples, scheduler=scheduler,
            progress=progress, **options,
        )  # fmt: skip
    progress("Ranking variables, and cross-validating cards of each size")
    tables, sampled = selection_tables(eligible)

    tested = np.concatenate(list(split.tests.values()))
    ends = np.cumsum([len(rows) for rows in split.tests.values()])
    table = prepared.table.iloc[tested]
    rivals = _rivals(prepared, table, estimators, progress)
    progress("Measuring on the test rows")
    evidence = appraise(
        [card_prediction(card, table), *rivals.predictions],
        table,
        prepared.observed.take(tested),
        card=card,
        cohorts=dict(zip(split.tests, np.split(np.arange(len(tested)), ends[:-1]), strict=True)),
        patients=None if prepared.patients is None else prepared.patients[tested],
        dates=None if prepared.dates is None else prepared.dates[tested],
        subgroups=subgroup_columns(table, study.report.subgroups, prepared.check.subgroups),
        other_outcomes=study.report.other_outcomes,
        seed=study.card.seed,
    )
    described, noticed = describe_development(prepared, card, tables["ranking"])
    tables |= described | evidence.tables | stability.tables | rivals.tables
    findings = (
        *fitted.findings,
        *evidence.findings,
        *stability.findings,
        *noticed,
        *_checked(prepared, card),
    )
    return Results(
        card.title,
        card.outcome,
        card,
        pd.concat([each.metrics for each in (evidence, stability) if len(each.metrics)], ignore_index=True),
        tables,
        (*findings, *sampled, *rivals.findings),
        build_statements(prepared, card, tables, eligible.columns),
        alternatives=fitted.alternatives,
        cross_validated=rivals.cross_validated,
        rival_seconds=rivals.seconds,
    )


def _derive(prepared: Prepared) -> tuple[Fitted, Prepared]:
    study = prepared.study
    dataset = Dataset(
        prepared.columns,
        prepared.development,
        kept=study.keep,
        patient_column=study.patient,
        **prepared.fit_options,
    )
    found = derive(dataset, study.card)
    card, *alternatives = (
        each.replace(name=study.name, population=study.population, actions=study.actions)
        for each in (found.card, *found.alternatives)
    )
    columns = tuple(each for each in prepared.columns if each.name not in found.barred)
    return Fitted(card, found.findings, tuple(alternatives)), replace(prepared, columns=columns)


def _given(prepared: Prepared, card: Scorecard) -> Fitted:
    check_developed_on(prepared, card)
    return Fitted(card, review_card(card, prepared.columns), ())


def check_developed_on(prepared: Prepared, card: Scorecard) -> None:
    """Refuse another table or split, where rows that shaped the card could be among those that test it."""
    columns = Recipe(variables=tuple(card.variables)).candidates(prepared.columns)
    kept, observed, _, _ = weighted_rows(columns, prepared.development, prepared.fit_options["weights"])
    now = describe_items(card.items, kept, item_bands(card.items, kept), observed)
    then = card.development.items if card.development else ()
    if [(each.patients, each.events) for each in now] != [(each.patients, each.events) for each in then]:
        raise InputError(
            "These are not the development rows that the card was made on: the table, or the split in "
            "study.toml, has changed. Give the original table with --data, or build again."
        )


def _checked(prepared: Prepared, card: Scorecard) -> list[Finding]:
    """Return the data check's findings. Bare codes matter once they are printed on the card."""
    return [
        replace(each, concern=True) if each.kind == "codes" and each.variable in card.variables else each
        for each in prepared.findings
    ]


def _rivals(
    prepared: Prepared, table: pd.DataFrame, estimators: Sequence[Any], progress: Progress
) -> RivalResults:
    """Fit the rivals, and predict the test rows in `table`."""
    study, stage, declared = prepared.study, prepared.stage, prepared.declared
    labelled = {
        each.name: declared.get(each.name, Declared()).replace(label=each.label)
        for each in prepared.check.columns
        if each.name in study.rivals.columns
    }
    rivals = run_rivals(
        study.rivals,
        prepared.columns,
        prepared.development,
        table[list(dict.fromkeys([*prepared.available, *study.rivals.columns]))],
        vitals=stage.vitals.iloc[table.index] if stage else None,
        declared=declared | labelled,
        estimators=estimators,
        seed=study.card.seed,
        progress=progress,
        **prepared.fit_options,
    )
    if study.lstm:
        progress("Training the LSTM")
        _add_lstm(rivals, prepared, table)
    return rivals


def _add_lstm(rivals: RivalResults, prepared: Prepared, table: pd.DataFrame) -> None:
    from autoscore.baselines.lstm import fit_lstm

    assert prepared.stage
    observations = prepared.stage.observations
    start = time.perf_counter()
    network = fit_lstm(
        prepared.columns,
        observations(prepared.table.index.to_numpy()[prepared.split.development]),
        prepared.development,
        patients=prepared.fit_options["patients"],
        seed=prepared.study.card.seed,
    )
    rivals.seconds += time.perf_counter() - start
    tested = read_like(prepared.columns, table), observations(table.index.to_numpy())
    rivals.predictions.append(network.predict(*tested))


def _resamples(prepared: Prepared) -> int:
    """Bootstrap as asked or, where the test rows hold too few events to judge the card, unasked."""
    if (asked := prepared.study.report.bootstraps) is not None:
        return asked
    event = prepared.observed.event[next(iter(prepared.split.tests.values()))]
    few = min(event.sum(), (~event).sum() or ENOUGH_EVENTS) < ENOUGH_EVENTS
    return RESAMPLES if few and len(prepared.split.development) <= _MOST_BOOTSTRAPPED else 0
