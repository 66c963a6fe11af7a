"""Filling the tables of evidence for one cohort."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from autoscore.card.errors import Finding
from autoscore.data.outcomes import Binary, Survival
from autoscore.evaluate import alerts, concerns, measures, over_time
from autoscore.evaluate.fairness import fairness_records
from autoscore.evaluate.intervals import Estimate
from autoscore.evaluate.names import COMPLETE, TableName
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.scored import Cohort, Record, Scored, paired
from autoscore.evaluate.subgroups import subgroup_records

Tables = defaultdict[TableName, list[Record]]


def add_cohort(
    predictions: list[Prediction],
    cohort: Cohort,
    threshold: float | None,
    cuts: Sequence[float],
    tables: Tables,
) -> list[Finding]:
    """Add one cohort's lines to `tables`, and return what was noticed."""
    everything = [Scored.on(prediction, cohort) for prediction in predictions]
    card = everything[0]
    findings = list(concerns.cohort_findings(cohort))
    for scored in everything:
        records = _measure(scored, tables)
        if scored is card and threshold is not None:
            found = alerts.accuracy_at(card, threshold)
            records += [card.record(metric, found[metric], card.cohort.target) for metric in found]
        if scored is not card:
            records += _compare(*paired(card, scored), tables)
        tables[TableName.MEASURES] += records
        findings += concerns.prediction_findings(scored, records, is_card=scored is card)
    for rival in everything[1:]:
        findings += _complete_cases(card, rival, tables)
    findings += _match_news2(everything, tables)
    if len(card.prediction):
        _describe_card(card, cuts, tables)
        tables[TableName.DECISION] += alerts.decision_records(everything)
    if threshold is not None and isinstance(cohort.observed, Binary):
        tables[TableName.FAIRNESS] += _fairness(everything, threshold)
    by_group = list(subgroup_records(predictions, cohort, threshold))
    tables[TableName.SUBGROUPS] += by_group
    return [*findings, *concerns.subgroup_findings(card, by_group)]


def _measure(scored: Scored, tables: Tables) -> list[Record]:
    records = list(measures.discrimination_records(scored))
    if isinstance(scored.cohort.observed, Survival):
        integrated, by_time = over_time.auc_through_time(scored, scored.cohort.observed)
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


def _match_news2(everything: list[Scored], tables: Tables) -> Iterator[Finding]:
    news2 = next((each for each in everything if alerts.is_news2(each.prediction)), None)
    if news2 is None or not news2.cohort.target.two_classes:
        return
    for scored in everything:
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


def _describe_card(card: Scored, cuts: Sequence[float], tables: Tables) -> None:
    if card.prediction.kind != "model":
        tables[TableName.TOTALS] += alerts.totals_records(card)
    if isinstance(observed := card.cohort.observed, Survival):
        tables[TableName.KAPLAN_MEIER] += over_time.kaplan_meier_records(
            card, observed, np.array(cuts) if cuts else None
        )


def _fairness(everything: list[Scored], threshold: float) -> Iterator[Record]:
    """Judge the card at its threshold, and each rival where it is at least as sensitive."""
    card = everything[0]
    wanted = alerts.sensitivity_at(card, threshold)
    for scored in everything if card.cohort.groupings and wanted > 0 else ():
        if scored.cohort.target.two_classes:
            yield from fairness_records(
                scored, threshold if scored is card else alerts.threshold_for(scored, wanted)
            )
