"""Testing a finished card, or a published score, on other patients."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.errors import Finding, InputError
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.data.check.check import check_columns
from autoscore.data.columns import Declared
from autoscore.data.dataset import Dataset
from autoscore.data.vitals import standard_vitals
from autoscore.drift.patients import population_findings, population_table
from autoscore.drift.recording import refusal_findings
from autoscore.drift.stream import read_variables
from autoscore.evaluate.characteristics import characteristics
from autoscore.evaluate.names import TableName, date_precision
from autoscore.evaluate.prediction import Prediction, card_prediction
from autoscore.evaluate.results import Job, Results, Topic
from autoscore.report.in_use import population_panels
from autoscore.report.methods import validation_methods
from autoscore.report.page import write_report
from autoscore.study.comparison import check_safety, measure, subgroup_columns
from autoscore.study.in_use import (
    CardSource,
    Day,
    TableSettings,
    days_of,
    declared_vitals,
    for_card,
    load_card,
    select_visits,
    source_text,
    with_outcome,
)
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, StudyStage, announcer, silent
from autoscore.study.rivals import Rivals, run_rivals

if TYPE_CHECKING:
    from autoscore.baselines.published import PublishedScore


def validate(
    card: CardSource,
    data: pd.DataFrame | StrPath,
    *,
    outcome: str,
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
    encoding: str | None = None,
    decimal: str | None = None,
    out: StrPath | None = None,
    progress: Progress = silent,
) -> Results:
    """Measure a card, unchanged, on every row with a known outcome.

    Parameters
    ----------
    card : Scorecard, path or str
        A card, its file or folder, or a published score or its name.
    data : DataFrame or path
        The table of visits.
    outcome : str
        The column that says what happened.
    date : str, optional
        The column of dates, for `start` and `end` and for the alerts a day.
    start, end : str, int or date, optional
        The first and last year, month or day to use, such as 2024, "2024-03" or "2024-03-31".
    day_first : bool, optional
        How to read a date such as 01/02/2024, if no other date settles it.
    patient : str, optional
        The column that identifies patients, where they come more than once.
    event : value or list, optional
        The values of the outcome that count as the event. The default is the card's.
    follow_up : str, optional
        The column of follow-up times, if it is not named as on the card.
    columns : dict, optional
        The table's name for any input of the card, as in ``{"sbp": "Systolic"}``.
    units : dict, optional
        The table's unit for any input, as in ``{"lactate": "mg/dL"}``. It is converted to the card's.
    sheet : str, optional
        The sheet of a workbook.
    encoding, decimal : str, optional
        A text file's encoding and decimal mark, where they cannot be told from it.
    out : path, optional
        A folder for the report, the metrics, and each table and figure.
    progress : callable, optional
        Is told of each step as it starts.

    Returns
    -------
    Results
        The card as model `scorecard`, beside the published scores that the table allows.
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
        encoding=encoding,
        decimal=decimal,
    )
    announcer(progress, StudyStage.READ)("Reading the table")
    loaded = load_card(card)
    visits, source = select_visits(data, loaded, settings), source_text(data, settings)
    announcer(progress, StudyStage.COMPARE)("Measuring")
    if isinstance(loaded, Scorecard):
        _, visits = for_card(loaded, visits, settings)
        dataset = with_outcome(visits, loaded.outcome, outcome, settings, has_risks=bool(loaded.risk_table))
        results = _validate_card(loaded, dataset, source)
    else:
        dataset = with_outcome(visits, Outcome(), outcome, settings, has_risks=False)
        results = _validate_published(
            loaded, dataset, source, declared_vitals(settings.columns, settings.units)
        )
    if out is not None:
        announcer(progress, StudyStage.REPORT)("Writing the report")
        with output_folder(out, "validate") as folder:
            write_report(folder, results, population_panels(results.tables))
    return results


def _validate_card(card: Scorecard, dataset: Dataset, source: str) -> Results:
    variables = read_variables(card, dataset.table, dataset.patients)
    refusals = list(refusal_findings(variables))
    prediction = card_prediction(card, dataset.table)
    require_scores(prediction, refusals)
    results = measured(card.title, card, [prediction], dataset, source)
    population = population_table(card, variables, dataset.observed)
    foremost = (*refusals, *population_findings(population))
    methods = {}
    if card.development:
        methods[Topic.DIFFERENCES] = (
            "Its variables are compared with the development data's, which the card summarises, under Data."
        )
    results = results.adding(tables={TableName.POPULATION: population}, methods=methods)
    return replace(results, findings=(*foremost, *results.findings))


def _validate_published(
    score: "PublishedScore", dataset: Dataset, source: str, declared: dict[str, Declared]
) -> Results:
    """Measure a published score as it is measured beside any card: it may be partial, or a bare ratio."""
    prediction = score.prediction(dataset.table, declared)
    require_scores(prediction, [Finding("published", "", prediction.note, concern=True)])
    partial = prediction.name != score.name
    note = Finding("published", score.name, f"{prediction.label}: {prediction.note}", concern=partial)
    card = None if partial or score.is_ratio else score.card
    results = measured(prediction.label, card, [prediction], dataset, source, declared)
    # The score under test is always `scorecard`. It keeps its own name too, to stack with other runs.
    own = results.metrics[results.metrics["model"] == prediction.name].assign(model="scorecard")
    metrics = pd.concat([own, results.metrics], ignore_index=True)
    return replace(results, metrics=metrics, findings=(note, *results.findings))


def require_scores(prediction: Prediction, refusals: Iterable[Finding]) -> None:
    if np.isnan(prediction.score).all():
        causes = " ".join(finding.message for finding in refusals if finding.concern)
        raise InputError(
            "No row gets a total. "
            + (causes or "Each lacks a value for an item whose `missing` points are not set.")
        )


def measured(
    title: str,
    card: Scorecard | None,
    predictions: Sequence[Prediction],
    dataset: Dataset,
    source: str,
    declared: dict[str, Declared] | None = None,
) -> Results:
    """Measure predictions, the first of which is under test. One that comes alone gets rivals."""
    observed, outcome = dataset.observed, dataset.observed.outcome
    table = dataset.table.rename(columns=str)
    table = table.loc[
        :, ~table.columns.duplicated() & ~table.columns.isin(["", outcome.variable, outcome.follow_up])
    ]
    check = check_columns(table, observed, declared=declared)
    tested = replace(dataset, table=table, columns=check.columns, dates=_exact_days(dataset))
    skipped: tuple[Finding, ...] = ()
    if len(predictions) == 1:
        plain = Rivals(models=(), columns=check.comparators)
        labels = {
            each.name: Declared(label=each.label) for each in check.columns if each.name in plain.columns
        }
        rivals = run_rivals(plain, tested, table, declared=labels | (declared or {}))
        predictions = [
            *predictions,
            *(each for each in rivals.predictions if each.name != predictions[0].name),
        ]
        skipped = rivals.results.findings
    results = measure(
        predictions, tested, card=card, subgroups=subgroup_columns(table, None, check.subgroups)
    )
    scored = dataset.table
    if card and predictions[0].kind == "published":
        scored = standard_vitals(table, declared).reindex(columns=list(card.all_inputs))
    results = check_safety(results, predictions[0], replace(dataset, table=scored), check.columns)
    tables: dict[str, pd.DataFrame] = {}
    if on_card := [column for column in check.columns if card and column.name in card.all_inputs]:
        tables[TableName.CHARACTERISTICS] = characteristics(on_card, observed, patients=dataset.patients)
    methods = validation_methods(source, dataset)
    results = results.adding(tables=tables, findings=(*dataset.findings, *skipped), methods=methods)
    return replace(results, job=Job.VALIDATION, title=title)


def _exact_days(dataset: Dataset) -> NDArray[np.datetime64] | None:
    """Return each visit's day, unless the dates give only a month or a year."""
    if dataset.dates is None:
        return None
    days = days_of(dataset)
    known = days[~np.isnat(days)]
    return days if len(known) and date_precision(known) == "D" else None
