"""A study as a series of stages held in memory: read, check, derive, compare, report.

Each stage takes what the ones before it returned, and changes none of it. So after a change of settings a
study can start again from `check_study`, without reading its table again. Only `write_study` touches the
disk. A stage tells `progress` of each step, and stops there if that raises `Cancelled`.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, FindingKind, InputError
from autoscore.card.scorecard import Scorecard
from autoscore.cohort.dictionary import described
from autoscore.data.check.check import read_like
from autoscore.data.columns import Declared
from autoscore.data.dataset import Dataset, read_dataset
from autoscore.data.files.reading import read_table
from autoscore.data.splits import Split, split_rows
from autoscore.evaluate.characteristics import describe_development
from autoscore.evaluate.concerns import ENOUGH_EVENTS
from autoscore.evaluate.names import TableName
from autoscore.evaluate.prediction import card_prediction
from autoscore.evaluate.results import Job, Results
from autoscore.export.calculator import calculator
from autoscore.export.paper import paper_card
from autoscore.fit.derive import Derived, derive
from autoscore.fit.finish import review_card, summarise_items
from autoscore.fit.parsimony import survey_candidates
from autoscore.fit.settings import CardSettings
from autoscore.fit.tuning.edits import edits_text
from autoscore.report.methods import build_methods
from autoscore.report.page import write_report
from autoscore.study.cohort import PERIOD, StudyTable, build_cohort
from autoscore.study.comparison import check_safety, measure, subgroup_columns
from autoscore.study.outputs import StrPath
from autoscore.study.progress import Progress, StudyStage, announcer, silent
from autoscore.study.rivals import FittedRivals, run_rivals
from autoscore.study.settings import Study
from autoscore.study.stability import RESAMPLES, bootstrap_derivation, tradeoff_table

FILES = ("card.json", "card.pdf", "calculator.html", "report.html", "metrics.csv", "study.toml", "tune.toml")

# The most development rows that are bootstrapped unasked.
_MOST_BOOTSTRAPPED = 50_000


@dataclass(frozen=True, eq=False)
class Prepared:
    """A study's rows, split. `dataset` has all that have an outcome, and `development` those that were checked.

    `study` has names spelled as in the table, and what was found out (the patient, the comparators) filled in.
    `available` names the columns that are known when the score is taken.
    """

    study: Study
    source: StudyTable
    dataset: Dataset
    split: Split
    development: Dataset
    available: list[str]
    declared: dict[str, Declared]


def run_study(
    study: Study,
    source: StudyTable,
    *,
    draft: Path | None = None,
    destination: StrPath = "",
    estimators: Sequence[Any] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Results:
    """Run the stages after reading in turn. Files are written only if there is a `draft` folder for them."""
    tuned = Scorecard.load(study.tuned_card) if study.tuned_card else None
    prepared = check_study(study, source, progress=progress)
    derived = given_card(prepared, tuned) if tuned else derive_card(prepared, progress=progress)
    results = compare_card(prepared, derived, estimators=estimators, scheduler=scheduler, progress=progress)
    if draft is None:
        return results
    return write_study(draft, prepared.study, results, destination=destination, progress=progress)


def read_study(study: Study, table: pd.DataFrame | None = None, *, progress: Progress = silent) -> StudyTable:
    """Read the file or the raw tables that a study names, unless its `table` is given."""
    if table is None and not study.data:
        raise InputError("The study names no table. Give one with `data`.")
    if table is None and study.layout:
        with build_cohort(study.data, study.layout, progress=progress) as cohort:
            return StudyTable.of(cohort, study.stage or "triage", lstm=bool(study.lstm))
    if study.layout or study.stage or study.lstm:
        raise InputError(
            "`stage` and `lstm` need a `layout`, which needs a folder of raw tables as the data."
        )
    announcer(progress, StudyStage.READ)("Reading the table")
    texts = [study.patient] if study.patient else []  # As numbers, patients 1.1 and 1.10 would be one.
    table = read_table(
        study.data if table is None else table,
        sheet=study.sheet,
        encoding=study.encoding,
        decimal=study.decimal,
        text_columns=texts,
    )
    if not len(table):
        raise InputError(f"{study.data or 'The table'} has no rows below its headings. Check the export.")
    return StudyTable(table.rename(columns=str), described(study.data, study.outcome.variable))


def check_study(study: Study, source: StudyTable, *, progress: Progress = silent) -> Prepared:
    """Read the outcome, hold out the test rows, and run the data check on the others."""
    announcer(progress, StudyStage.CHECK)("Checking the table")
    dictionary = source.dictionary
    study = study.matched(source.table.columns, study.data or "The table")
    dataset = _dataset(study, source)
    split = split_rows(
        dataset.observed,
        patients=dataset.patients,
        dates=dataset.dates,
        test_from=study.split.test_from,
        test_share=study.split.test_share,
        seed=study.card.seed,
    )
    if study.date == PERIOD == source.date:  # A period orders visits, but counts no days.
        dataset = replace(dataset, dates=None)

    kept = (*study.keep, *study.card.named)
    used = (*kept, study.outcome.variable, study.date)
    withheld = {
        name: why for name, why in dictionary.withheld.items() if name in dataset.table and name not in used
    }
    ignored = (*study.ignore, *study.report.other_outcomes, *withheld)
    available = [name for name in dataset.table.columns if name not in (*ignored, *dataset.reserved)]
    declared = {
        name: each for name, each in (dictionary.declared | study.columns).items() if name in available
    }
    development = dataset.take(split.development).checked(
        declared=declared,
        keep=kept,
        ignore=ignored,
        exclude=study.card.exclude,
        comparators=study.rivals.columns,
        timely=dictionary.declared,
    )
    for name, why in withheld.items():
        development = development.noting(
            Finding("set_apart", name, f"{name!r} is no predictor: it is {why}.")
        )
    study = study.replace(
        patient=dataset.patient_column,
        outcome=study.outcome.completed(dataset.observed.outcome),
        rivals=study.rivals.replace(columns=development.comparators),
    )
    study.rivals.check(dataset.observed.outcome)
    return Prepared(study, source, dataset, split, development, available, declared)


def _dataset(study: Study, source: StudyTable) -> Dataset:
    dictionary = source.dictionary
    if study.date in dictionary.shifted:
        raise InputError(
            f"{study.date!r} is shifted for each patient, so it cannot split them. Leave out `date`."
        )
    dataset = read_dataset(
        source.table,
        outcome=study.outcome.stated.replace(label=study.outcome.label or dictionary.outcome_label),
        kind=study.outcome.kind,
        patients=study.patient,
        usual_patient=[dictionary.patient],
        dates=study.date,
        day_first=study.day_first,
        weights=study.weight,
    )
    return replace(dataset, findings=(*source.findings, *dataset.findings))


def derive_card(prepared: Prepared, *, progress: Progress = silent) -> Derived:
    """Derive the card from the development rows, and give it the study's title and action bands."""
    announcer(progress, StudyStage.DERIVE)("Deriving the card")
    study = prepared.study
    derived = derive(prepared.development, study.card)
    card, *alternatives = (
        each.replace(name=study.name, population=study.population, actions=study.actions)
        for each in (derived.card, *derived.alternatives)
    )
    return replace(derived, card=card, alternatives=tuple(alternatives))


def given_card(prepared: Prepared, card: Scorecard) -> Derived:
    """Take a finished card in place of deriving one.

    Another table or split than its own is refused, as rows that shaped it could be among those that test it.
    """
    development = prepared.development
    CardSettings(variables=tuple(card.variables)).candidates(development.columns)  # Refuses unusable ones.
    rows = development.with_columns(development.columns).weighted()
    now = summarise_items(card.items, rows)
    then = card.development.items if card.development else ()
    if [(each.patients, each.events) for each in now] != [(each.patients, each.events) for each in then]:
        raise InputError(
            "These are not the development rows that the card was made on: the table, or the split in "
            "study.toml, has changed. Give the original table with `data`, or build again."
        )
    return Derived(card, review_card(card, development), given=True)


def compare_card(
    prepared: Prepared,
    derived: Derived,
    *,
    estimators: Sequence[Any] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Results:
    """Gather the evidence on a card: bootstraps, other sizes, and the test rows beside its rivals."""
    announce = announcer(progress, StudyStage.COMPARE)
    study, split, development, card = prepared.study, prepared.split, prepared.development, derived.card
    stability = Results(card.outcome)
    if not derived.given and (resamples := _resamples(prepared)):
        stability = bootstrap_derivation(
            development, study.card, card, resamples=resamples, scheduler=scheduler, progress=progress
        )
    announce("Ranking variables, and cross-validating cards of each size")
    n_folds = study.split.n_folds
    survey = survey_candidates(development, study.card, max_variables=study.report.parsimony, n_folds=n_folds)
    if study.card.method == "optimized" and not derived.given:
        survey = survey.adding(tables={TableName.TRADEOFFS: tradeoff_table(development, study.card, n_folds)})

    tested = prepared.dataset.take(np.concatenate(list(split.tests.values())))
    ends = np.cumsum([len(rows) for rows in split.tests.values()])
    predictions, rivals = _rivals(prepared, tested, estimators, progress)
    announce("Measuring on the test rows")
    own = card_prediction(card, tested.table)
    measured = measure(
        [own, *predictions],
        tested,
        card=card,
        cohorts=dict(zip(split.tests, np.split(np.arange(len(tested)), ends[:-1]), strict=True)),
        subgroups=subgroup_columns(tested.table, study.report.subgroups, development.check.subgroups),
        other_outcomes=study.report.other_outcomes,
        seed=study.card.seed,
    )
    ranking = survey.tables[TableName.RANKING]
    description = describe_development(prepared.dataset, split, development, card, ranking)
    results = Results(
        card.outcome, card, job=Job.BUILD, findings=derived.findings, alternatives=derived.alternatives
    )
    results = check_safety(results.including(measured, stability), own, tested, development.check.columns)
    results = results.including(description).adding(findings=_data_findings(development, card))
    results = results.including(survey, rivals)
    methods = build_methods(
        results,
        study.card,
        prepared.dataset,
        development,
        split.description,
        ignored=study.ignore,
        weight=study.weight,
        n_folds=n_folds,
    )
    card = card.replace(origin=card.origin.replace(warning=results.warning))
    return replace(results, card=card).adding(methods=methods)


def _data_findings(development: Dataset, card: Scorecard) -> list[Finding]:
    """Return the data check's findings. Bare codes matter once they are printed on the card."""
    return [
        replace(each, concern=True)
        if each.kind == FindingKind.CODES and each.variable in card.variables
        else each
        for each in development.findings
    ]


def _rivals(
    prepared: Prepared, tested: Dataset, estimators: Sequence[Any], progress: Progress
) -> FittedRivals:
    """Fit the rivals on the development rows, and predict the test rows."""
    study, development, vitals = prepared.study, prepared.development, prepared.source.vitals
    labelled = {
        each.name: prepared.declared.get(each.name, Declared()).replace(label=each.label)
        for each in development.check.columns
        if each.name in study.rivals.columns
    }
    rivals = run_rivals(
        study.rivals,
        development,
        tested.table[list(dict.fromkeys([*prepared.available, *study.rivals.columns]))],
        vitals=None if vitals is None else vitals.iloc[tested.positions],
        declared=prepared.declared | labelled,
        estimators=estimators,
        seed=study.card.seed,
        progress=progress,
    )
    if not study.lstm:
        return rivals
    from autoscore.baselines.lstm import fit_lstm

    announcer(progress, StudyStage.COMPARE)("Training the LSTM")
    columns, history, start = development.columns, prepared.source.observations, time.perf_counter()
    network = fit_lstm(
        columns,
        history(development.positions),
        development.observed,
        patients=development.patients,
        seed=study.card.seed,
    )
    seconds = rivals.results.rival_seconds + time.perf_counter() - start
    prediction = network.predict(read_like(columns, tested.table), history(tested.positions))
    return FittedRivals([*rivals.predictions, prediction], replace(rivals.results, rival_seconds=seconds))


def _resamples(prepared: Prepared) -> int:
    """Bootstrap as asked or, where the test rows hold too few events to judge the card, unasked."""
    if (asked := prepared.study.report.bootstraps) is not None:
        return asked
    tested = prepared.dataset.take(next(iter(prepared.split.tests.values())))
    few = tested.observed.n_informative / tested.design_effect < ENOUGH_EVENTS
    return RESAMPLES if few and len(prepared.split.development) <= _MOST_BOOTSTRAPPED else 0


def write_study(
    folder: Path, study: Study, results: Results, *, destination: StrPath, progress: Progress = silent
) -> Results:
    """Write a build's files in `folder`, which will become `destination`. Returns the results as reported."""
    announcer(progress, StudyStage.REPORT)("Writing the card and the report")
    card = results.card
    assert card
    if card.origin.parent or study.tuned_card:
        study = study.replace(tuned_card=str(Path(destination, "card.json")))
    folder.mkdir(parents=True, exist_ok=True)
    texts = {
        "card.json": card.to_json(),
        "calculator.html": calculator(card),
        "study.toml": study.to_toml(destination),
        "tune.toml": edits_text(card),
    } | {f"card-alternative-{at}.json": each.to_json() for at, each in enumerate(results.alternatives, 1)}
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    try:
        (folder / "card.pdf").write_bytes(paper_card(card))
    except InputError as error:  # The card and its evidence stand, even if no page can hold it.
        unprinted = Finding("no_paper", "", f"card.pdf was not written. {error}", concern=True)
        results = results.adding(findings=[unprinted])
    write_report(folder, results)
    return results
