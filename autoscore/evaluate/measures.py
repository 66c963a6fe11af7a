"""The measures of one prediction, overall and in each subgroup, and its paired differences from the card."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from autoscore.data.outcomes import Binary, Ordinal
from autoscore.evaluate import calibration
from autoscore.evaluate.alerts import accuracy_at
from autoscore.evaluate.discrimination import MEASURES, average_precision, concordance, permutation_test
from autoscore.evaluate.intervals import Estimate, percentile_interval, weighted_mean
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.scored import MeasuredCohort, Record, Scored

# The spread of fewer events says little of the error, and their interval would look far too sure.
FEWEST_EVENTS = 5


def discrimination_records(scored: Scored) -> Iterator[Record]:
    cohort, main = scored.cohort, scored.discrimination
    observed, sample = cohort.observed, cohort.sample
    if isinstance(observed, Binary):
        resampled = _resampled(scored)
        for metric in MEASURES:
            estimate = resampled.get(
                metric, sample.interval(main, "share") if metric == "auroc" else Estimate()
            )
            yield scored.record(metric, estimate)
        return
    yield scored.record(observed.main_metric, sample.interval(main, "share"))
    if isinstance(observed, Ordinal):
        yield scored.record("c_index", sample.interval(concordance(scored.ranks, observed), "share"))
    stem = "auc" if observed.censored else "auroc"
    for target, area in zip(cohort.targets, scored.aurocs, strict=True):
        yield scored.record(stem + target.suffix, sample.interval(area, "share"), target)


def _resampled(first: Scored, second: Scored | None = None) -> dict[str, Estimate]:
    """Return the measures, or their differences, whose intervals come from the bootstrap."""
    if not first.cohort.target.two_classes:
        return {}
    found = {}
    for metric, (value, resamples) in first.bootstrap.items():
        if metric != "auroc" or first.cohort.sample.patients is not None:
            other, others = second.bootstrap[metric] if second else (0.0, np.zeros(1))
            found[metric] = percentile_interval(value - other, resamples - others)
    return found


def difference_records(card: Scored, rival: Scored) -> Iterator[Record]:
    """Yield the card's measures minus the rival's. The two must be `paired`."""
    cohort, sample = card.cohort, card.cohort.sample
    main = cohort.observed.main_metric
    difference = card.discrimination.minus(rival.discrimination)
    estimates = {main: sample.interval(difference)}
    values = {main: (card.discrimination.value, rival.discrimination.value)}
    permuted: dict[str, float] = {}
    if isinstance(cohort.observed, Binary) and cohort.target.two_classes:
        estimates |= _resampled(card, rival)
        values = {metric: (card.bootstrap[metric][0], rival.bootstrap[metric][0]) for metric in MEASURES}
        permuted = permutation_test(card.percentile_counts, rival.percentile_counts, sample)
    for metric, estimate in estimates.items():
        yield rival.record(metric, estimate) | {
            "card": values[metric][0],
            "rival": values[metric][1],
            "p_value": sample.p_value(difference) if metric == main else math.nan,
            "p_permutation": permuted.get(metric, math.nan),
        }


def calibration_records(scored: Scored) -> tuple[list[Record], list[Record]]:
    """Return the measures of calibration, and its curves."""
    cohort, risks = scored.cohort, scored.prediction.risk
    if risks is None or not len(risks):
        return [], []
    sample, outcome = cohort.sample, cohort.observed.outcome
    records, curves, briers = [], [], []
    for target in cohort.risk_targets:
        risk = target.risk(risks)
        ranks = scored.ranks if np.array_equal(risk, scored.prediction.score) else rank(risk)
        intercept, slope = calibration.calibration_line(ranks, target)
        briers.append(calibration.brier(risk, target))
        found = {
            "brier": sample.interval(briers[-1], "logit"),
            "observed_expected": sample.interval(calibration.observed_expected(risk, target), "log"),
            "calibration_intercept": sample.interval(intercept),
            "calibration_slope": sample.interval(slope),
        }
        records += [scored.record(metric + target.suffix, found[metric], target) for metric in found]
        curve = calibration.calibration_curve(ranks, target, cohort.observed, sample)
        curves.append({**scored.names, "target": target.label, **curve})
    if len(outcome.horizons) > 1:
        steps = np.diff(outcome.horizons)
        integrated = weighted_mean(briers, np.r_[steps, 0] + np.r_[0, steps])
        records.append(scored.record("integrated_brier", sample.interval(integrated, "logit")))
    return records, curves


def subgroup_records(
    predictions: list[Prediction], cohort: MeasuredCohort, threshold: float | None
) -> Iterator[Record]:
    """Yield each prediction's discrimination and, for the card, its calibration and alerts too."""
    plain = replace(cohort, groupings=())
    card, *rivals = (replace(each, complete=None, refused=None) for each in predictions)
    rivals = [replace(each, risk=None) for each in rivals]
    for grouping in cohort.groupings:
        for code, group in enumerate(grouping.groups):
            rows = np.flatnonzero(grouping.codes == code)
            members = plain.take(rows)
            for prediction in (card, *rivals):
                own = prediction.take(rows)
                scored = Scored.on(own, members)
                found = _within_group(scored)
                if prediction is card and members.target.label == cohort.target.label:
                    alerting = scored if own.danger is None else Scored.on(own.alerting(), members)
                    found |= _in_use(scored, alerting, threshold)
                place = {**scored.names, "variable": grouping.variable, "group": group}
                yield from (place | scored.record(metric, found[metric]) for metric in found)


def _within_group(scored: Scored) -> dict[str, Estimate]:
    observed, sample = scored.cohort.observed, scored.cohort.sample
    found = {observed.main_metric: sample.interval(scored.discrimination, "share")}
    if isinstance(observed, Binary):
        precision = average_precision(scored.ranks, scored.cohort.target)
        found["average_precision"] = sample.interval(precision, "logit")
    if scored.cohort.effective_events < FEWEST_EVENTS:
        return {metric: Estimate(each.estimate) for metric, each in found.items()}
    return found


def _in_use(card: Scored, alerting: Scored, threshold: float | None) -> dict[str, Estimate]:
    found, target = {}, card.cohort.target
    if card.prediction.risk is not None:
        seen = calibration.observed_expected(target.risk(card.prediction.risk), target)
        found["observed_expected"] = card.cohort.sample.interval(seen, "log")
    if threshold is not None:
        accuracy = accuracy_at(alerting, threshold)
        found |= {name: accuracy[name] for name in ("sensitivity", "specificity", "ppv", "alerts_per_100")}
    return found
