"""What an alert would do: who is caught, who is flagged, at what cost in work, and how evenly."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from autoscore.card.cells import Floats
from autoscore.evaluate.discrimination import block_counts
from autoscore.evaluate.intervals import Estimate, percentile_interval
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.ranks import Ranks, at_or_above, choose_level, coarsened, ratio
from autoscore.evaluate.scored import Record, Scored, paired
from autoscore.evaluate.targets import Target

NEWS2_TRIGGERS = (3, 5, 7)
MOST_TOTALS = 250

Shares = tuple[Floats, Floats, Floats]


def is_news2(prediction: Prediction) -> bool:
    renamed = prediction.kind == "published" and prediction.label.startswith("NEWS2")
    return renamed or prediction.name.lower() in ("news2", "news2_partial")


def _accuracy(scored: Scored, by_block: Floats) -> dict[str, Shares]:
    """Return the measures of an alert at each level or above, with their intervals."""
    alerts = at_or_above(by_block)
    false, found = alerts[:, 0], alerts[:, 1]
    others, events = (np.broadcast_to(each[:, :1], each.shape) for each in (false, found))
    share = scored.cohort.sample.share
    return {
        "alerted": share(false + found, others + events),
        "sensitivity": share(found, events),
        "specificity": share(others - false, others),
        "ppv": share(found, false + found),
        "npv": share(others - false, others - false + events - found),
    }


def accuracy_at(scored: Scored, threshold: float) -> dict[str, Estimate]:
    """Return the measures of an alert at `threshold` or more."""
    target, sample = scored.cohort.target, scored.cohort.sample
    alert = Ranks(np.arange(2.0), (scored.prediction.score >= threshold).astype(np.intp))
    found = _accuracy(scored, block_counts(alert, target.event, sample, target.weights))
    estimates = {name: Estimate(*(float(part[1]) for part in parts)) for name, parts in found.items()}
    alerted, ppv = estimates.pop("alerted"), estimates["ppv"]
    estimates["nne"] = Estimate(*ratio(1.0, [ppv.estimate, ppv.upper, ppv.lower]).tolist())
    for name, scale in _alert_scales(scored).items():
        estimates[name] = Estimate(*(scale * part for part in alerted))
    return estimates


def _alert_scales(scored: Scored) -> dict[str, float]:
    per_day = scored.cohort.per_day
    return {"alerts_per_100": 100.0} | ({} if math.isnan(per_day) else {"alerts_per_day": per_day})


def with_ends(name: str, parts: Iterable[Any]) -> Record:
    """Name a figure and the ends of its interval, as three columns."""
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), parts, strict=True))


def totals_records(card: Scored, alerting: Scored) -> Iterator[Record]:
    """Yield, for each total, its risk and share of patients, and what an alert from there up would do.

    `alerting` is the card with its danger signs, which alert whatever the threshold.
    """
    cohort, risks = card.cohort, card.prediction.risk
    ranks = coarsened(card.ranks, cohort.target.event, MOST_TOTALS)
    rows = np.bincount(ranks.codes)
    whole = (ranks.levels % 1 == 0).all()
    passed = ranks
    if alerting is not card:
        passed = Ranks(ranks.levels, ranks.levels.searchsorted(alerting.prediction.score, side="right") - 1)
    for target, alerted in zip(cohort.targets, alerting.cohort.targets, strict=True):
        by_block = block_counts(ranks, target.event, cohort.sample, target.weights)
        record = {
            **card.names,
            "target": target.label,
            "total": ranks.levels.astype(np.int64) if whole else ranks.levels,
            "n": rows,
            "events": np.bincount(ranks.codes[target.event], minlength=len(rows)),
            "share": rows / rows.sum(),
            "risk": math.nan if risks is None else np.bincount(ranks.codes, target.risk(risks)) / rows,
            **with_ends("observed", cohort.sample.share(by_block[:, 1], by_block.sum(axis=1))),
        }
        if alerting is not card:
            by_block = block_counts(passed, alerted.event, alerting.cohort.sample, alerted.weights)
        for name, parts in _accuracy(alerting, by_block).items():
            record |= with_ends(name, parts)
        yield record


def curve_records(scored: Scored) -> Iterator[Record]:
    """Yield the points of the ROC, precision-recall, alert and entropy curves, thinned to about 100."""
    target = scored.cohort.target
    if not target.two_classes:
        return
    ranks = coarsened(scored.ranks, target.event)
    false, found = at_or_above(ranks.counts(target.event, target.weights))
    size = false[0] + found[0]
    yield {
        **scored.names,
        "target": target.label,
        # A model's threshold would be one patient's prediction.
        "threshold": math.nan if scored.prediction.kind == "model" else ranks.levels,
        "sensitivity": found / found[0],
        "specificity": 1 - false / false[0],
        "ppv": ratio(found, false + found),
        **{name: scale * (false + found) / size for name, scale in _alert_scales(scored).items()},
        "entropy": generalised_entropy(false, found[0] - found, size),
    }


def threshold_for(scored: Scored, sensitivity: float) -> float:
    """Return the highest threshold that is at least this sensitive."""
    target = scored.cohort.target
    level, _ = choose_level(scored.ranks.counts(target.event, target.weights), sensitivity)
    return float(scored.ranks.levels[level])


def sensitivity_at(scored: Scored, threshold: float) -> float:
    target = scored.cohort.target
    weights = target.event if target.weights is None else target.event * target.weights
    caught = ratio(weights[scored.prediction.score >= threshold].sum(), weights.sum())
    return float(np.minimum(caught, 1))  # Rounding can take a sum of weights past the whole.


def matched_records(scored: Scored, news2: Scored) -> Iterator[Record]:
    """Yield what a prediction does when it catches at least as many events as NEWS2 at 3, 5 and 7."""
    itself = scored is news2
    scored, news2 = paired(scored, news2)
    for trigger in NEWS2_TRIGGERS if scored.cohort.target.two_classes else ():
        if not (wanted := sensitivity_at(news2, trigger)):
            continue
        threshold = trigger if itself else threshold_for(scored, wanted)
        # A model's threshold would be one patient's prediction. An infinite one is danger signs alone.
        shown = math.nan if scored.prediction.kind == "model" or math.isinf(threshold) else threshold
        record = {**scored.names, "news2": trigger, "threshold": shown}
        for name, estimate in accuracy_at(scored, threshold).items():
            record |= with_ends(name, estimate)
        yield record | scored.cohort.counts | {"events": int(scored.cohort.target.event.sum())}


def decision_records(predictions: list[Scored]) -> Iterator[Record]:
    """Yield net benefit: true alerts less false ones, weighed by the odds of the risk that merits action.

    Curves are comparable only on the same rows, so a prediction that lacks some of the card's has none.
    """
    card = predictions[0]
    target = card.cohort.target
    if not target.two_classes:
        return
    rate = target.mean(target.event.astype(float)).value
    thresholds = np.linspace(0, min(0.9, float(f"{max(0.02, 5 * rate):.1g}")), 51)[1:].round(6)
    shared = {"cohort": card.cohort.name, "target": target.label, "risk_threshold": thresholds}
    for scored in predictions:
        if (card.rows & ~scored.rows).any():
            continue
        prediction = scored.within(card.rows, card.cohort).prediction
        if prediction.risk is not None:
            label, risk = prediction.label, target.risk(prediction.risk)
        elif is_news2(prediction):
            label, risk = f"5 or more on {prediction.label}", (prediction.score >= 5).astype(float)
        else:
            continue
        benefit = net_benefit(risk, target, thresholds)
        yield {"model": prediction.name, "label": label, **shared, "net_benefit": benefit}
    for model, label, risk_of_all in (
        ("alert_all", "Alert on all", 1.0),
        ("alert_none", "Alert on none", 0.0),
    ):
        benefit = net_benefit(np.full(len(target.event), risk_of_all), target, thresholds)
        yield {"model": model, "label": label, **shared, "net_benefit": benefit}


def net_benefit(risk: Floats, target: Target, thresholds: Floats) -> Floats:
    passed = Ranks(np.r_[0, thresholds], np.searchsorted(thresholds, risk, side="right"))
    false, found = at_or_above(passed.counts(target.event, target.weights))
    return ratio(found[1:] - false[1:] * thresholds / (1 - thresholds), false[0] + found[0])


def generalised_entropy(false: Floats, missed: Floats, size: Floats | float) -> Floats:
    """Return the index of order 2 from the numbers of false alerts, of misses and of patients.

    A patient's benefit is alert - event + 1: 2 for a false alert, 0 for a miss, and otherwise 1.
    """
    return (ratio((size + 3 * false - missed) * size, (size + false - missed) ** 2) - 1) / 2


def fairness_of(counts: Floats) -> dict[str, Floats]:
    """Return the measures from counts by group, then event, then alert, or from a stack of such counts."""
    false, missed, sizes = counts[..., 0, 1], counts[..., 1, 0], counts.sum(axis=(-2, -1))
    size, benefit = sizes.sum(axis=-1), sizes + false - missed
    between = ratio((benefit**2 / np.maximum(sizes, 1)).sum(axis=-1) * size, benefit.sum(axis=-1) ** 2)
    return {
        "entropy": generalised_entropy(false.sum(axis=-1), missed.sum(axis=-1), size),
        "entropy_between_groups": np.maximum(between - 1, 0) / 2,
        "bias_amplification": _epsilon(counts.sum(axis=-2)) - _epsilon(counts.sum(axis=-1)),
    }


def _epsilon(counts: Floats) -> Floats:
    """Return the largest log ratio between two groups' rates, each smoothed by one yes and one no."""
    sizes = counts.sum(axis=-1)
    rates = (counts[..., 1] + 1) / (sizes + 2)
    highest = rates.max(axis=-1, where=sizes > 0, initial=0)
    return np.asarray(np.log(highest / rates.min(axis=-1, where=sizes > 0, initial=1)))


def fairness_records(scored: Scored, threshold: float) -> Iterator[Record]:
    """Yield the measures of an alert at `threshold` for each grouping, and for the first two crossed."""
    cohort, sample = scored.cohort, scored.cohort.sample
    cells = 2 * cohort.target.event + (scored.prediction.score >= threshold)
    for grouping in cohort.fairness_groupings:
        by_block = sample.counts(4 * grouping.codes + cells, 4 * len(grouping.groups))
        by_block = by_block.reshape(len(by_block), -1, 2, 2)
        resampled = fairness_of(sample.resampled(by_block))
        for metric, value in fairness_of(by_block.sum(axis=0)).items():
            # Noise alone inflates a spread between groups, so the resamples are centred on the estimate.
            centred = resampled[metric] - np.median(resampled[metric]) + value
            floor = -np.inf if metric == "bias_amplification" else 0
            estimate = percentile_interval(float(value), np.maximum(centred, floor))
            yield {**scored.names, "variable": grouping.variable} | scored.record(
                metric, estimate, cohort.target
            )
