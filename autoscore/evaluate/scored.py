"""A cohort, and one prediction on it: what every table of evidence is computed from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.tally import Mask
from autoscore.data.columns import Rows
from autoscore.data.outcomes import Observed, Ordinal, Survival
from autoscore.evaluate import areas, resampling
from autoscore.evaluate.groups import Grouping
from autoscore.evaluate.intervals import Estimate, Linear, Sample, weighted_mean
from autoscore.evaluate.names import cohort_phrase
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.ranks import Ranks, rank
from autoscore.evaluate.targets import Target, grade_targets, ranking_targets

# One line of a table, or several if some of its values are arrays.
Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows that are judged together. `per_day` is the number of rows a day, if dates are known."""

    name: str
    observed: Observed
    sample: Sample
    groupings: tuple[Grouping, ...] = ()
    per_day: float = math.nan

    def take(self, rows: Rows) -> Self:
        groupings = tuple(grouping.take(rows) for grouping in self.groupings)
        return replace(
            self, observed=self.observed.take(rows), sample=self.sample.take(rows), groupings=groupings
        )

    @property
    def place(self) -> str:
        """The cohort in a sentence."""
        return f"in {cohort_phrase(self.name)}"

    @cached_property
    def counts(self) -> dict[str, int]:
        return {"n": len(self.observed), "events": int(self.observed.event.sum())}

    @property
    def informative(self) -> int:
        """The rows that set the precision: events under censoring, else those outside the commonest class."""
        if isinstance(self.observed, Survival):
            return self.counts["events"]
        return len(self.observed) - int(np.bincount(self.observed.strata).max(initial=0))

    @cached_property
    def targets(self) -> list[Target]:
        return ranking_targets(self.observed)

    @cached_property
    def risk_targets(self) -> list[Target]:
        """The questions that the card prints a risk for."""
        return grade_targets(self.observed) if isinstance(self.observed, Ordinal) else self.targets

    @cached_property
    def target(self) -> Target:
        """What an alert is for: the event, the worst grade seen, or the last horizon that was reached."""
        return next((target for target in self.targets[::-1] if target.two_classes), self.targets[-1])

    @cached_property
    def fairness_groupings(self) -> tuple[Grouping, ...]:
        """The groupings, and the first two crossed."""
        if len(self.groupings) < 2:
            return self.groupings
        return (*self.groupings, self.groupings[0].crossed(self.groupings[1]))


@dataclass(frozen=True, eq=False)
class Scored:
    """A prediction on rows that all have a score. `rows` marks them in the cohort they were taken from."""

    prediction: Prediction
    cohort: Cohort
    rows: Mask

    @staticmethod
    def on(prediction: Prediction, cohort: Cohort) -> "Scored":
        """Leave out the rows without a score."""
        everyone = Scored(prediction, cohort, np.ones(len(prediction), bool))
        return everyone.within(~np.isnan(prediction.score))

    def within(self, rows: Mask, cohort: Cohort | None = None) -> "Scored":
        """Narrow to some of `rows`; `cohort` is those rows, if they have been taken already."""
        kept = rows[self.rows]
        if kept.all():
            return self if cohort in (None, self.cohort) else replace(self, cohort=cohort or self.cohort)
        positions = np.flatnonzero(kept)
        return Scored(
            self.prediction.take(positions), cohort or self.cohort.take(positions), rows & self.rows
        )

    @cached_property
    def ranks(self) -> Ranks:
        return rank(self.prediction.score)

    @cached_property
    def aurocs(self) -> list[Linear]:
        """The AUROC for each of the cohort's targets."""
        return [areas.auroc(self.ranks, target) for target in self.cohort.targets]

    @cached_property
    def discrimination(self) -> Linear:
        """The AUROC, the mean AUROC or Harrell's C."""
        if isinstance(self.cohort.observed, Survival):
            return areas.concordance(self.ranks, self.cohort.observed)
        defined = [area for area in self.aurocs if not math.isnan(area.value)]
        return (
            weighted_mean(defined, np.ones(len(defined))) if len(defined) > 1 else (defined or self.aurocs)[0]
        )

    @cached_property
    def bootstrap(self) -> dict[str, tuple[float, Floats]]:
        return resampling.bootstrap(self.ranks, self.cohort.observed.event, self.cohort.sample)

    @cached_property
    def percentile_counts(self) -> Floats:
        return resampling.percentile_counts(self.ranks, self.cohort.observed.event, self.cohort.sample)

    @property
    def names(self) -> Record:
        return {"model": self.prediction.name, "label": self.prediction.label, "cohort": self.cohort.name}

    def record(self, metric: str, estimate: Estimate, target: Target | None = None) -> Record:
        """Return a line in the shape that all measures share."""
        events = {} if target is None else {"events": int(np.count_nonzero(target.event))}
        return {**self.names, "metric": metric, **estimate._asdict(), **self.cohort.counts, **events}


def paired(first: Scored, second: Scored, rows: Mask | None = None, name: str = "") -> tuple[Scored, Scored]:
    """Narrow two predictions to the rows that both score, or to those among `rows`, as the cohort `name`."""
    shared = first.rows & second.rows if rows is None else first.rows & second.rows & rows
    first = first.within(shared)
    if name:
        first = replace(first, cohort=replace(first.cohort, name=name))
    return first, second.within(shared, first.cohort)
