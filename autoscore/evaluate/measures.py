"""One prediction's measures: overall, in each subgroup and through follow-up, and paired with the card's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autoscore.card.cells import Floats, number_text
from autoscore.data.outcomes import Binary, Ordinal, Survival
from autoscore.data.privacy import can_show
from autoscore.evaluate import calibration
from autoscore.evaluate.alerts import accuracy_at
from autoscore.evaluate.discrimination import (
    MEASURES,
    auroc,
    average_precision,
    concordance,
    permutation_test,
)
from autoscore.evaluate.intervals import Estimate, Linear, percentile_interval, weighted_mean
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.scored import MeasuredCohort, Record, Scored
from autoscore.evaluate.targets import FollowUp, by_horizon

STEPS = 60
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
            if not can_show(members.sample.n_patients):
                continue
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


def auc_through_time(scored: Scored, observed: Survival) -> tuple[Record, list[Record]]:
    """Return the integrated AUC, and the AUC at each tenth of the events up to the last horizon.

    The integral weighs each time by the Kaplan-Meier risk added since the one before.
    """
    follow_up, sample = FollowUp(observed), scored.cohort.sample
    times = observed.time[observed.event & (observed.time <= observed.outcome.horizons[-1])]
    tenths = np.quantile(times, np.arange(1, 11) / 10, method="higher") if len(times) else times
    targets = [by_horizon(observed, follow_up, float(time)) for time in np.unique(tenths)]
    targets = [target for target in targets if target.two_classes]
    found = [auroc(scored.ranks, target) for target in targets]
    added = np.diff(follow_up.at(np.array([target.horizon for target in targets])).risk, prepend=0)
    integrated = weighted_mean(found, added) if found else Linear.gap(len(observed))
    return scored.record("integrated_auc", sample.interval(integrated, "share")), [
        {**scored.names, "time": target.horizon, "time_unit": observed.outcome.time_unit}
        | scored.record("auc", sample.interval(area, "share"), target)
        for target, area in zip(targets, found, strict=True)
    ]


def kaplan_meier_records(card: Scored, observed: Survival, cuts: Sequence[float] = ()) -> Iterator[Record]:
    """Yield each score band's curve at round times, so that no step is one patient's own time.

    `cuts` are the lowest totals of the bands but the first; by default the bands are about quarters.
    """
    levels = card.ranks.levels
    bands = np.searchsorted(cuts, levels, side="right") if cuts else calibration.equal_groups(card.ranks, 4)
    # Past the last horizon, stop when a twentieth are left, as the tail would be noise.
    longest = max(observed.outcome.horizons[-1], np.quantile(observed.time, 0.95))
    times = round_times(float(min(longest, observed.time.max())))
    for band in np.unique(bands):
        rows = np.flatnonzero((bands == band)[card.ranks.codes])
        follow_up, sample = FollowUp(observed.take(rows)), card.cohort.sample.take(rows)
        risk, lower, upper = np.array([sample.interval(follow_up.risk_by(time), "logit") for time in times]).T
        followed = follow_up.at(times)
        ends = dict.fromkeys(number_text(float(f"{end:.4g}")) for end in levels[bands == band][[0, -1]])
        yield {
            **card.names,
            "band": "-".join(ends),
            "time": times,
            "time_unit": observed.outcome.time_unit,
            "survival": 1 - risk,
            "lower": 1 - upper,
            "upper": 1 - lower,
            "at_risk": followed.at_risk.astype(np.int64),
            "events": followed.events.astype(np.int64),
        }


def round_times(longest: float) -> Floats:
    """Return up to `STEPS` evenly spaced round times from 0.

    >>> round_times(365)[[1, -1]].tolist()
    [10.0, 360.0]
    """
    if longest <= 0:
        return np.zeros(1)
    power = 10.0 ** math.floor(math.log10(longest / STEPS))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit * STEPS >= longest)
    return (np.arange(math.floor(longest / step + 1e-9) + 1) * step).round(12).astype(float)
