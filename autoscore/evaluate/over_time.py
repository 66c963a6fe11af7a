"""Survival outcomes through follow-up: the AUC at each time, and Kaplan-Meier curves by score band."""

import math
from collections.abc import Iterator

import numpy as np

from autoscore.card.cells import Floats, number_text
from autoscore.data.outcomes import Survival
from autoscore.evaluate.calibration import equal_groups
from autoscore.evaluate.discrimination import auroc
from autoscore.evaluate.intervals import Linear, weighted_mean
from autoscore.evaluate.scored import Record, Scored
from autoscore.evaluate.targets import FollowUp, by_horizon

STEPS = 60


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


def kaplan_meier_records(card: Scored, observed: Survival, cuts: Floats | None = None) -> Iterator[Record]:
    """Yield each score band's curve at round times, so that no step is one patient's own time.

    `cuts` are the lowest totals of the bands but the first; by default the bands are about quarters.
    """
    levels = card.ranks.levels
    bands = equal_groups(card.ranks, 4) if cuts is None else np.searchsorted(cuts, levels, side="right")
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
