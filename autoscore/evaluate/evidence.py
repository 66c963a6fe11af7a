"""Measuring a card and its rivals on each cohort, into plain tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.card.cells import Mask
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.risk import Threshold
from autoscore.data.columns import Rows
from autoscore.data.outcomes import Binary, Observed, Survival
from autoscore.evaluate import alerts, concerns, measures
from autoscore.evaluate.intervals import Estimate, Sample
from autoscore.evaluate.names import COMPLETE, TableName, date_precision
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.results import METRIC_COLUMNS, Results
from autoscore.evaluate.scored import MeasuredCohort, Record, Scored, paired, read_grouping

Tables = defaultdict[TableName, list[Record]]


def assess(
    predictions: Sequence[Prediction],
    observed: Observed,
    *,
    cohorts: Mapping[str, Rows] | None = None,
    patients: ArrayLike | None = None,
    dates: ArrayLike | None = None,
    subgroups: pd.DataFrame | None = None,
    threshold: Threshold | float | None = None,
    band_cuts: Sequence[float] = (),
    seed: int = 0,
) -> Results:
    """Measure predictions on each cohort, and compare the others with the first, which is the card.

    Everything but the positions in `cohorts` has a row per row of `observed`.
    An alert is a total of `threshold` or more, or a danger sign. `band_cuts` part the totals for Kaplan-Meier curves.
    """
    predictions = _checked(predictions, observed, patients=patients, dates=dates, subgroups=subgroups)
    everyone = MeasuredCohort("", observed, Sample(len(observed), patients, seed))
    days = None if dates is None else np.asarray(dates, "datetime64[D]")
    total = threshold.total if isinstance(threshold, Threshold) else threshold
    tables: Tables = defaultdict(list)
    findings: list[Finding] = []
    for name, rows in (cohorts or {"test": np.arange(len(observed))}).items():
        columns = () if subgroups is None else subgroups.iloc[rows].items()
        cohort = everyone.take(rows)
        groupings = (
            read_grouping(str(variable), column).pooled(cohort.sample.patients)
            for variable, column in columns
        )
        cohort = replace(
            cohort,
            name=name,
            groupings=tuple(grouping for grouping in groupings if len(grouping.groups) > 1),
            per_day=math.nan if days is None else _rows_per_day(days, rows),
        )
        findings += _add_cohort([each.take(rows) for each in predictions], cohort, total, band_cuts, tables)
    tables[TableName.MODELS] = [
        {"model": each.name, "label": each.label, "kind": each.kind, "note": each.note}
        for each in predictions
    ]
    frames: dict[str, pd.DataFrame] = {name: _stacked(records) for name, records in tables.items() if records}
    return Results(
        observed.outcome,
        metrics=frames[TableName.MEASURES][METRIC_COLUMNS],
        tables=frames,
        findings=tuple(findings),
    )


def across_outcomes(
    predictions: Sequence[Prediction],
    outcomes: Mapping[str, tuple[Observed, Mask]],
    *,
    patients: ArrayLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the same scores' discrimination against several outcomes or horizons.

    Each outcome is as `read_outcome` returns it. Risks are not judged, as they are for one outcome only.
    """
    records = []
    for name, (observed, known) in outcomes.items():
        cohort = MeasuredCohort("test", observed, Sample(len(known), patients, seed).take(known))
        for prediction in predictions:
            scored = Scored.on(prediction.take(known), cohort)
            records += [{"outcome": name, **each} for each in measures.discrimination_records(scored)]
    return pd.DataFrame(records)


def _checked(predictions: Sequence[Prediction], observed: Observed, **aligned: Any) -> list[Prediction]:
    """Refuse what does not line up. A row without a risk, of a prediction that has risks, has no score."""
    names = [prediction.name for prediction in predictions]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give one or more predictions, each with a name of its own, not {listing(names)}.")
    sizes = {name: len(values) for name, values in aligned.items() if values is not None}
    for name, size in (sizes | {each.name: len(each) for each in predictions}).items():
        if size != len(observed):
            raise InputError(f"{name!r} has {size:,} rows, but the outcome has {len(observed):,}.")
    checked: list[Prediction] = []
    for each in predictions:
        if each.risk is not None:
            risk, needed = np.column_stack([each.risk]), len(observed.outcome.risk_columns)
            if risk.shape != (len(observed), needed) or ((risk < 0) | (risk > 1 + 1e-6)).any():
                raise InputError(f"{each.name!r} must give {needed} risk(s) between 0 and 1 for each row.")
            each = replace(each, risk=risk, score=np.where(np.isnan(risk).any(axis=1), np.nan, each.score))
        if checked and each.kind == "published":  # As a rival, NEWS2 is its total.
            each = replace(each, danger=None)
        checked.append(each)
    return checked


def _rows_per_day(days: Rows, rows: Rows) -> float:
    """Count all rows over the cohort's dates, as a random fifth of them is a fifth of the work."""
    known = days[rows][~np.isnat(days[rows])]
    if not len(known) or date_precision(known) != "D":
        return math.nan
    first, last = known.min(), known.max()
    return float(((days >= first) & (days <= last)).sum() / ((last - first).astype(int) + 1))


def _stacked(records: list[Record]) -> pd.DataFrame:
    """Build one table from records, repeating each plain value along that record's arrays."""
    if not any(isinstance(value, np.ndarray) for value in records[0].values()):
        return pd.DataFrame(records)
    return pd.concat(map(pd.DataFrame, records), ignore_index=True)


def _add_cohort(
    predictions: list[Prediction],
    cohort: MeasuredCohort,
    threshold: float | None,
    cuts: Sequence[float],
    tables: Tables,
) -> list[Finding]:
    """Add one cohort's lines to `tables`, and return what was noticed."""
    everything = [Scored.on(prediction, cohort) for prediction in predictions]
    alerting = [
        scored if prediction.danger is None else Scored.on(prediction.alerting(), cohort)
        for prediction, scored in zip(predictions, everything, strict=True)
    ]
    card, alert = everything[0], alerting[0]
    findings = list(concerns.cohort_findings(cohort))
    for scored in everything:
        records = _measure(scored, tables)
        if scored is card and threshold is not None:
            found = alerts.accuracy_at(alert, threshold)
            records += [alert.record(metric, found[metric], alert.cohort.target) for metric in found]
        if scored is not card:
            records += _compare(*paired(card, scored), tables)
        tables[TableName.MEASURES] += records
        findings += concerns.prediction_findings(scored, records, is_card=scored is card)
    for rival in everything[1:]:
        findings += _complete_cases(card, rival, tables)
    findings += _match_news2(everything, alerting, tables)
    if len(card.prediction):
        if card.prediction.kind != "model":
            tables[TableName.TOTALS] += alerts.totals_records(card, alert)
        if isinstance(observed := card.cohort.observed, Survival):
            tables[TableName.KAPLAN_MEIER] += measures.kaplan_meier_records(card, observed, cuts)
        tables[TableName.DECISION] += alerts.decision_records(everything)
    if threshold is not None and isinstance(cohort.observed, Binary):
        tables[TableName.FAIRNESS] += _fairness(alerting, threshold)
    by_group = list(measures.subgroup_records(predictions, cohort, threshold))
    tables[TableName.SUBGROUPS] += by_group
    return [*findings, *concerns.subgroup_findings(card, by_group)]


def _measure(scored: Scored, tables: Tables) -> list[Record]:
    records = list(measures.discrimination_records(scored))
    if isinstance(scored.cohort.observed, Survival):
        integrated, by_time = measures.auc_through_time(scored, scored.cohort.observed)
        records.append(integrated)
        tables[TableName.AUC_BY_TIME] += by_time
    of_calibration, curves = measures.calibration_records(scored)
    tables[TableName.CALIBRATION] += curves
    tables[TableName.CURVES] += alerts.curve_records(scored)
    return records + of_calibration


def _compare(card: Scored, rival: Scored, tables: Tables) -> list[Record]:
    differences = list(measures.difference_records(card, rival))
    tables[TableName.DIFFERENCES] += differences
    return [
        rival.record(
            f"{each['metric']}_card_minus_model", Estimate(each["estimate"], each["lower"], each["upper"])
        )
        for each in differences
    ]


def _complete_cases(card: Scored, rival: Scored, tables: Tables) -> Iterator[Finding]:
    """Measure both again on the rows where the rival had every input, unless those are all the rows."""
    complete = rival.rows.copy()
    if rival.prediction.complete is not None:
        complete[rival.rows] = rival.prediction.complete
    if complete[card.rows].all():
        return
    pair = paired(card, rival, complete, card.cohort.name + COMPLETE + rival.prediction.name)
    if np.isnan(pair[0].discrimination.value):
        counts = concerns.counts_text(pair[0].cohort.counts)
        message = (
            f"{rival.prediction.label} has no complete-case figures {card.cohort.place}: "
            f"too few have all its inputs ({counts})."
        )
        yield Finding("gap", rival.prediction.name, message)
        return
    for scored in pair:
        tables[TableName.MEASURES] += measures.discrimination_records(scored)
    tables[TableName.MEASURES] += _compare(*pair, tables)


def _match_news2(everything: list[Scored], alerting: list[Scored], tables: Tables) -> Iterator[Finding]:
    """Judge each alert where it is as sensitive as NEWS2, whose triggers are totals alone."""
    news2 = next((each for each in everything if alerts.is_news2(each.prediction)), None)
    if news2 is None or not news2.cohort.target.two_classes:
        return
    for total, alert in zip(everything, alerting, strict=True):
        scored = news2 if total is news2 else alert
        for record in alerts.matched_records(scored, news2):
            tables[TableName.MATCHED_SENSITIVITY].append(record)
            for metric in ("ppv", "nne"):
                estimate = Estimate(*(record[metric + end] for end in ("", "_lower", "_upper")))
                counts = {key: record[key] for key in ("n", "events")}
                tables[TableName.MEASURES].append(
                    scored.record(f"{metric}_at_news2_{record['news2']}", estimate) | counts
                )
    if missed := [trigger for trigger in alerts.NEWS2_TRIGGERS if not alerts.sensitivity_at(news2, trigger)]:
        message = (
            f"{missed[0]} or more on {news2.prediction.label} catches no event {news2.cohort.place}, "
            "so there is no sensitivity to match from there up."
        )
        yield Finding("gap", news2.prediction.name, message)


def _fairness(everything: list[Scored], threshold: float) -> Iterator[Record]:
    """Judge the card at its threshold, and each rival where it is at least as sensitive on the rows they share."""
    for each in everything if everything[0].cohort.groupings else ():
        card, scored = paired(everything[0], each)
        if scored.cohort.target.two_classes and (wanted := alerts.sensitivity_at(card, threshold)):
            own = threshold if each is everything[0] else alerts.threshold_for(scored, wanted)
            yield from alerts.fairness_records(scored, own)
