"""Any outcome as yes/no questions, so that one set of measures serves all three kinds."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from autoscore.card.cells import Floats, number_text
from autoscore.card.tally import Mask
from autoscore.data.outcomes import Binary, Observed, Ordinal, Survival
from autoscore.evaluate.censoring import FollowUp
from autoscore.evaluate.discrimination import grade_splits
from autoscore.evaluate.intervals import Linear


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
        for at, worse in enumerate(grade_splits(observed), start=1)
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
