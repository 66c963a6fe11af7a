"""All the evidence on a card and its rivals, as plain tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.card.errors import InputError, listing
from autoscore.card.risk import Threshold
from autoscore.card.tally import Mask
from autoscore.data.columns import Rows
from autoscore.data.findings import Finding
from autoscore.data.outcomes import Binary, Observed, Survival
from autoscore.evaluate import alerts, concerns, measures, over_time
from autoscore.evaluate.fairness import fairness_records
from autoscore.evaluate.groups import read_grouping
from autoscore.evaluate.intervals import Estimate, Sample
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.scored import Cohort, Record, Scored, paired
from autoscore.evaluate.subgroups import subgroup_records

METRIC_COLUMNS = ["model", "cohort", "metric", "estimate", "lower", "upper", "n", "events"]

Tables = defaultdict[str, list[Record]]


@dataclass(frozen=True, eq=False)
class Evidence:
    """Every measure in one shape, the tables behind the figures, and what was noticed."""

    metrics: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        lines = [self.metrics.to_string(index=False, float_format="{:.3f}".format)]
        return "\n".join([*lines, *(finding.message for finding in self.findings)])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(finding.message)}</p>" for finding in self.findings)
        return self.metrics.to_html(index=False, float_format="{:.3f}".format) + notes


def assess(
    predictions: Sequence[Prediction],
    observed: Observed,
    *,
    cohorts: Mapping[str, Rows] | None = None,
    patients: ArrayLike | None = None,
    dates: ArrayLike | None = None,
    subgroups: pd.DataFrame | None = None,
    threshold: Threshold | float | None = None,
    development: Rows | None = None,
    band_cuts: Sequence[float] = (),
    seed: int = 0,
) -> Evidence:
    """Measure predictions on each cohort, and compare the others with the first, which is the card.

    Everything but the positions in `cohorts` and `development` has a row per row of `observed`. A cohort
    that shares patients with `development` is measured again without them, as `<cohort>_unseen`.
    `band_cuts` part the totals for Kaplan-Meier curves.
    """
    predictions = _checked(predictions, observed, patients=patients, dates=dates, subgroups=subgroups)
    everyone = Cohort("", observed, Sample(len(observed), patients, seed))
    days = None if dates is None else np.asarray(dates, "datetime64[D]")
    total = threshold.total if isinstance(threshold, Threshold) else threshold
    tables: Tables = defaultdict(list)
    findings: list[Finding] = []
    for name, rows in _with_unseen(cohorts or {"test": np.arange(len(observed))}, everyone, development):
        columns = () if subgroups is None else subgroups.iloc[rows].items()
        groupings = (read_grouping(str(variable), column).pooled() for variable, column in columns)
        cohort = replace(
            everyone.take(rows),
            name=name,
            groupings=tuple(grouping for grouping in groupings if len(grouping.groups) > 1),
            per_day=math.nan if days is None else _rows_per_day(days, rows),
        )
        findings += _assess_cohort(
            [each.take(rows) for each in predictions], cohort, total, band_cuts, tables
        )
    tables["models"] = [
        {"model": each.name, "label": each.label, "kind": each.kind, "note": each.note}
        for each in predictions
    ]
    frames = {name: _stacked(records) for name, records in tables.items() if records}
    return Evidence(frames["measures"][METRIC_COLUMNS], frames, tuple(findings))


def across_outcomes(
    predictions: Sequence[Prediction],
    outcomes: Mapping[str, tuple[Observed, Mask]],
    *,
    rows: Rows | None = None,
    patients: ArrayLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the same scores' discrimination against several outcomes or horizons, on `rows`.

    Each outcome is as `read_outcome` returns it. Risks are not judged, as they are for one outcome only.
    """
    records = []
    for name, (observed, known) in outcomes.items():
        wanted = np.zeros(len(known), bool)
        wanted[slice(None) if rows is None else rows] = True
        sample = Sample(len(known), patients, seed).take(wanted & known)
        cohort = Cohort("test", observed.take(wanted[known]), sample)
        for prediction in predictions:
            scored = Scored.on(prediction.take(wanted & known), cohort)
            records += [{"outcome": name, **each} for each in measures.discrimination_records(scored)]
    return pd.DataFrame(records)


def _assess_cohort(
    predictions: list[Prediction],
    cohort: Cohort,
    threshold: float | None,
    cuts: Sequence[float],
    tables: Tables,
) -> list[Finding]:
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
        tables["measures"] += records
        findings += concerns.prediction_findings(scored, records, is_card=scored is card)
    for rival in everything[1:]:
        findings += _complete_cases(card, rival, tables)
    findings += _match_news2(everything, tables)
    if len(card.prediction):
        _describe_card(card, cuts, tables)
        tables["decision"] += alerts.decision_records(everything)
    if threshold is not None and isinstance(cohort.observed, Binary):
        tables["fairness"] += _fairness(everything, threshold)
    by_group = list(subgroup_records(predictions, cohort, threshold))
    tables["subgroups"] += by_group
    return [*findings, *concerns.subgroup_findings(card, by_group)]


def _measure(scored: Scored, tables: Tables) -> list[Record]:
    records = list(measures.discrimination_records(scored))
    if isinstance(scored.cohort.observed, Survival):
        integrated, by_time = over_time.auc_through_time(scored, scored.cohort.observed)
        records.append(integrated)
        tables["auc_by_time"] += by_time
    of_calibration, curves = measures.calibration_records(scored)
    tables["calibration"] += curves
    tables["curves"] += alerts.curve_records(scored)
    return records + of_calibration


def _compare(card: Scored, rival: Scored, tables: Tables) -> list[Record]:
    differences = list(measures.difference_records(card, rival))
    tables["differences"] += differences
    return [
        rival.record(f"{each['metric']}_card_minus_model", Estimate(*map(each.__getitem__, Estimate._fields)))
        for each in differences
    ]


def _complete_cases(card: Scored, rival: Scored, tables: Tables) -> Iterator[Finding]:
    """Measure both again on the rows where the rival had every input, unless those are all the rows."""
    complete = rival.rows.copy()
    if rival.prediction.complete is not None:
        complete[rival.rows] = rival.prediction.complete
    if complete[card.rows].all():
        return
    pair = paired(card, rival, complete, f"{card.cohort.name}_complete_{rival.prediction.name}")
    if np.isnan(pair[0].discrimination.value):
        counts = "{n:,} rows with {events:,} events".format(**pair[0].cohort.counts)
        message = (
            f"{rival.prediction.label} has no complete-case figures in cohort {card.cohort.name!r}: "
            f"all its inputs are recorded in {counts}."
        )
        yield Finding("gap", rival.prediction.name, message)
        return
    for scored in pair:
        tables["measures"] += measures.discrimination_records(scored)
    tables["measures"] += _compare(*pair, tables)


def _match_news2(everything: list[Scored], tables: Tables) -> Iterator[Finding]:
    news2 = next((each for each in everything if each.prediction.name in alerts.NEWS2_NAMES), None)
    if news2 is None or not news2.cohort.target.two_classes:
        return
    for scored in everything:
        for record in alerts.matched_records(scored, news2):
            tables["matched_sensitivity"].append(record)
            for metric in ("ppv", "nne"):
                estimate = Estimate(*(record[metric + end] for end in ("", "_lower", "_upper")))
                counts = {key: record[key] for key in ("n", "events")}
                tables["measures"].append(
                    scored.record(f"{metric}_at_news2_{record['news2']}", estimate) | counts
                )
    if missed := [trigger for trigger in alerts.NEWS2_TRIGGERS if not alerts.sensitivity_at(news2, trigger)]:
        message = (
            f"{news2.prediction.label} of {missed[0]} or more catches no event in cohort {news2.cohort.name!r}, "
            "so there is no sensitivity to match from there up."
        )
        yield Finding("gap", news2.prediction.name, message)


def _describe_card(card: Scored, cuts: Sequence[float], tables: Tables) -> None:
    if card.prediction.kind != "model":
        tables["totals"] += alerts.totals_records(card)
    if isinstance(observed := card.cohort.observed, Survival):
        tables["kaplan_meier"] += over_time.kaplan_meier_records(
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


def _checked(predictions: Sequence[Prediction], observed: Observed, **aligned: object) -> list[Prediction]:
    """Refuse what does not line up. A row without a risk, of a prediction that has risks, has no score."""
    names = [prediction.name for prediction in predictions]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give one or more predictions, each with a name of its own, not {listing(names)}.")
    sizes = {name: np.shape(values)[0] for name, values in aligned.items() if values is not None}  # type: ignore[arg-type]
    for name, size in (sizes | {each.name: len(each) for each in predictions}).items():
        if size != len(observed):
            raise InputError(f"{name!r} has {size:,} rows, but the outcome has {len(observed):,}.")
    checked = []
    for each in predictions:
        if each.risk is not None:
            risk, needed = np.column_stack([each.risk]), len(observed.outcome.risk_columns)
            if risk.shape != (len(observed), needed) or ((risk < 0) | (risk > 1 + 1e-6)).any():
                raise InputError(f"{each.name!r} must give {needed} risk(s) between 0 and 1 for each row.")
            each = replace(each, risk=risk, score=np.where(np.isnan(risk).any(axis=1), np.nan, each.score))
        checked.append(each)
    return checked


def _with_unseen(
    cohorts: Mapping[str, Rows], everyone: Cohort, development: Rows | None
) -> Iterator[tuple[str, Rows]]:
    patients, positions = everyone.sample.patients, np.arange(len(everyone.observed))
    for name, rows in cohorts.items():
        yield name, positions[rows]
        if patients is not None and development is not None:
            seen = np.isin(patients[rows], patients[development])
            if seen.any() and not seen.all():
                yield f"{name}_unseen", positions[rows][~seen]


def _rows_per_day(days: Rows, rows: Rows) -> float:
    """Count all rows over the cohort's dates, as a cohort that is a random fifth holds a fifth of the work."""
    known = days[rows][~np.isnat(days[rows])]
    if not len(known):
        return math.nan
    first, last = known.min(), known.max()
    return float(((days >= first) & (days <= last)).sum() / ((last - first).astype(int) + 1))


def _stacked(records: list[Record]) -> pd.DataFrame:
    """Build one table from records, repeating each plain value along that record's arrays."""
    sizes = [
        max(np.size(value) if isinstance(value, np.ndarray) else 1 for value in each.values())
        for each in records
    ]
    if max(sizes) == 1 and not any(isinstance(value, np.ndarray) for value in records[0].values()):
        return pd.DataFrame(records)
    columns = dict.fromkeys(key for record in records for key in record)
    return pd.DataFrame(
        {
            key: np.concatenate(
                [
                    np.broadcast_to(each.get(key, math.nan), size)
                    for each, size in zip(records, sizes, strict=True)
                ]
            )
            for key in columns
        }
    )
