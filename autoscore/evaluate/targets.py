"""Any outcome as yes/no questions, so that one set of measures serves all three kinds.

Under censoring, rows are weighted by the inverse of their Kaplan-Meier chance of still being followed.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autoscore.card.cells import Floats, Mask, number_text
from autoscore.data.outcomes import Binary, Observed, Ordinal, Survival
from autoscore.evaluate.intervals import Linear
from autoscore.evaluate.ranks import at_or_above, rank, ratio


class Followed(NamedTuple):
    """Kaplan-Meier figures at some times. The risk is NaN once nobody is followed any longer."""

    risk: Floats
    at_risk: Floats
    events: Floats


class FollowUp:
    """Events and losses at each distinct time. Where they tie, the event comes first.

    statsmodels' `SurvfuncRight` draws the same curve, but cannot give errors by patient, which need each row's
    influence on it.
    """

    def __init__(self, observed: Survival) -> None:
        self.time, self.event = observed.time, observed.event
        self.times, self.codes = ranks = rank(observed.time)
        self.lost, self.events = ranks.counts(observed.event)
        self.at_risk = at_or_above(self.lost + self.events)
        self.stayed = self.at_risk - self.events - self.lost
        self.survival = np.r_[1.0, np.cumprod(1 - self.events / self.at_risk)]

    def at(self, times: Floats) -> Followed:
        passed = np.searchsorted(self.times, times, side="right")
        at_risk = np.r_[self.at_risk, 0][np.searchsorted(self.times, times)]
        survival = self.survival[passed]
        risk = np.where((at_risk > 0) | (survival == 0), 1 - survival, np.nan)
        return Followed(risk, at_risk, np.r_[0, np.cumsum(self.events)][passed])

    def risk_by(self, time: float) -> Linear:
        """Return the Kaplan-Meier risk; without repeated patients its error is Greenwood's."""
        risk = float(self.at(np.array([time])).risk[0])
        step = np.nan_to_num(ratio(self.times <= time, self.at_risk - self.events))
        expected = np.cumsum(step * self.events / self.at_risk)
        return Linear(risk, (1 - risk) * (self.event * step[self.codes] - expected[self.codes]))

    def weights(self, horizon: float) -> Floats:
        """Weigh rows whose state at the horizon is known by 1 / the chance of that, and the others by 0.

        A patient last seen well on the horizon itself is known to be well.
        """
        kept = np.r_[1.0, np.cumprod(1 - self.lost / np.maximum(self.at_risk - self.events, 1))]
        chance = kept[np.minimum(self.codes, np.searchsorted(self.times, horizon))]
        return np.where(self.event | (self.time >= horizon), ratio(1.0, chance), 0.0)

    def with_weighting(self, influence: Floats, horizon: float) -> Floats:
        """Add to each row's influence on a weighted statistic its influence through the weights."""
        own = np.bincount(self.codes, influence, len(self.times)).astype(float, copy=False)
        step = np.nan_to_num(ratio((at_or_above(own) - own) * (self.times < horizon), self.stayed))
        due = step * self.lost / np.maximum(self.at_risk - self.events, 1)
        through = (np.cumsum(due) - due)[self.codes]
        adjusted: Floats = influence - through + ~self.event * (step - due)[self.codes]
        return adjusted


@dataclass(frozen=True, eq=False)
class Target:
    """One question: the event, a grade, a grade or worse, or the event by a horizon.

    `suffix` ends the names of its metrics, and `columns` are those of a prediction's risk that answer it.
    """

    label: str
    event: Mask
    suffix: str = ""
    columns: slice = field(default_factory=lambda: slice(0, 1))
    follow_up: FollowUp | None = None
    horizon: float = 0.0

    @cached_property
    def weights(self) -> Floats | None:
        """What makes up for patients lost before the horizon. All 0 if nobody was followed that long."""
        if self.follow_up is None:
            return None
        known = not np.isnan(self.follow_up.at(np.array([self.horizon])).risk[0])
        return self.follow_up.weights(self.horizon) * known

    @cached_property
    def two_classes(self) -> bool:
        known = self.event if self.weights is None else self.event[self.weights > 0]
        return bool(known.any() and not known.all())

    def risk(self, risks: Floats) -> Floats:
        return np.asarray(np.clip(risks[:, self.columns].sum(axis=1), 0, 1))

    def linear(self, value: float, influence: Floats) -> Linear:
        """Return a statistic, given the influence that each row would have with a weight of 1."""
        if self.follow_up is None or self.weights is None:
            return Linear(value, influence)
        return Linear(value, self.follow_up.with_weighting(influence * self.weights, self.horizon))

    def mean(self, values: Floats) -> Linear:
        total = len(values) if self.weights is None else self.weights.sum()
        if not total:
            return Linear.gap(len(values))
        value = float(np.average(values, weights=self.weights))
        return self.linear(value, (values - value) / total)


def ranking_targets(observed: Observed) -> list[Target]:
    """Return the questions that a higher score should answer with yes; the gravest or longest is last."""
    if isinstance(observed, Binary):
        return [Target(observed.outcome.title, observed.event)]
    if isinstance(observed, Survival):
        follow_up = FollowUp(observed)
        return [
            by_horizon(observed, follow_up, horizon, at)
            for at, horizon in enumerate(observed.outcome.horizons)
        ]
    grades, headings = observed.outcome.grades, observed.outcome.risk_headings
    return [
        Target(
            headings[at] + (" or worse" if at < len(grades) - 1 else ""),
            worse,
            f"_{grades[at]}_or_worse",
            slice(at, None),
        )
        for at, worse in enumerate(observed.divisions, start=1)
    ]


def grade_targets(observed: Ordinal) -> list[Target]:
    """Return a question per grade."""
    outcome = observed.outcome
    return [
        Target(outcome.risk_headings[at], observed.grade == at, f"_{grade}", slice(at, at + 1))
        for at, grade in enumerate(outcome.grades)
    ]


def by_horizon(observed: Survival, follow_up: FollowUp, horizon: float, column: int = 0) -> Target:
    outcome, time = observed.outcome, number_text(horizon)
    label = f"{outcome.title} by {time} {outcome.time_unit}".strip()
    event = observed.event & (observed.time <= horizon)
    return Target(label, event, f"_{time}", slice(column, column + 1), follow_up, horizon)
