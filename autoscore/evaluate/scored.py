"""The rows that are judged together, their subgroups, and one prediction on them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import NOT_RECORDED, Floats, Mask, cell_text, distinct_cells, level_key, read_number
from autoscore.card.items import NumericItem
from autoscore.data.check.roles import role_by_name
from autoscore.data.columns import Rows
from autoscore.data.outcomes import Observed, Ordinal, Survival
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.data.splits import design_effect
from autoscore.evaluate.discrimination import auroc, bootstrap, concordance, percentile_counts
from autoscore.evaluate.intervals import Estimate, Linear, Sample, weighted_mean
from autoscore.evaluate.names import cohort_phrase
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.ranks import Codes, Ranks, rank
from autoscore.evaluate.targets import Target, grade_targets, ranking_targets

MOST_GROUPS = 12
UNRECORDED, POOLED = "not recorded", "all others"


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, as a position in `groups`."""

    variable: str
    codes: Codes
    groups: tuple[str, ...]

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])

    def pooled(self, patients: Codes | None = None, most: int = MOST_GROUPS) -> Self:
        """Keep the largest groups in their order, and pool the small ones and the rest."""
        sizes = np.bincount(self.codes, minlength=len(self.groups))
        largest = np.argsort(-sizes, kind="stable")[: most if np.count_nonzero(sizes) <= most else most - 1]
        kept = np.sort(largest[can_show(patients_by_group(self.codes, len(sizes), patients))[largest]])
        codes = np.full(len(sizes), len(kept))
        codes[kept] = np.arange(len(kept))
        rest = [POOLED] if sizes[kept].sum() < sizes.sum() else []
        return replace(self, codes=codes[self.codes], groups=(*(self.groups[at] for at in kept), *rest))

    def crossed(self, other: "Grouping", patients: Codes | None) -> "Grouping":
        groups = tuple(f"{mine}, {theirs}" for mine in self.groups for theirs in other.groups)
        codes = self.codes * len(other.groups) + other.codes
        return Grouping(f"{self.variable} and {other.variable}", codes, groups).pooled(patients, len(groups))


def read_grouping(variable: str, column: "pd.Series[Any]") -> Grouping:
    """Read levels as a card does, whatever their case. Numbers with many values are cut at their quartiles.

    A categorical column is always levels, in its own order. So are codes for a site, a payer or a race.
    """
    codes, cells = distinct_cells(column)
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind in "iuf" and len(cells) > MOST_GROUPS and role_by_name(variable) != "subgroup":
        return _quarters(variable, column)
    texts: dict[str, str] = {}
    for cell in cells:
        if level_key(cell) not in NOT_RECORDED:
            texts.setdefault(level_key(cell), cell_text(cell))
    keys = list(texts) if categorical else sorted(texts, key=lambda key: (read_number(key), key))
    places = {key: at for at, key in enumerate(keys)}
    recoded = np.array([*(places.get(level_key(cell), len(keys)) for cell in cells), len(keys)])
    return Grouping(variable, recoded[codes], (*(texts[key] for key in keys), UNRECORDED))


def _quarters(variable: str, column: "pd.Series[Any]") -> Grouping:
    values = column.to_numpy(np.float64, na_value=np.nan)
    known = values[np.isfinite(values)]
    whole = bool((known % 1 == 0).all())
    quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="higher")
    cuts = sorted({float(cut if whole else f"{cut:.3g}") for cut in quartiles if abs(cut) < 1e15})
    item = NumericItem(
        variable="group", cuts=tuple(cuts), points=(0,) * (len(cuts) + 1), decimals=0 if whole else None
    )
    codes = np.minimum(item.locate_numbers(values), item.n_bands).astype(np.intp)
    return Grouping(variable, codes, (*(band.text for band in item.bands), UNRECORDED))


# One line of a table, or several if some of its values are arrays.
Record = dict[Any, Any]


@dataclass(frozen=True, eq=False)
class MeasuredCohort:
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

    @cached_property
    def effective_events(self) -> int:
        """The events, or other rows that set the precision, counting a patient's repeats as what they add."""
        return round(self.observed.n_informative / design_effect(self.observed, self.sample.patients))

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
        return (*self.groupings, self.groupings[0].crossed(self.groupings[1], self.sample.patients))


@dataclass(frozen=True, eq=False)
class Scored:
    """A prediction on rows that all have a score. `rows` marks them in the cohort they were taken from."""

    prediction: Prediction
    cohort: MeasuredCohort
    rows: Mask

    @staticmethod
    def on(prediction: Prediction, cohort: MeasuredCohort) -> "Scored":
        """Leave out the rows without a score."""
        everyone = Scored(prediction, cohort, np.ones(len(prediction), bool))
        return everyone.within(~np.isnan(prediction.score))

    def within(self, rows: Mask, cohort: MeasuredCohort | None = None) -> "Scored":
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
        return [auroc(self.ranks, target) for target in self.cohort.targets]

    @cached_property
    def discrimination(self) -> Linear:
        """The AUROC, the mean AUROC or Harrell's C."""
        if isinstance(self.cohort.observed, Survival):
            return concordance(self.ranks, self.cohort.observed)
        defined = [area for area in self.aurocs if not math.isnan(area.value)]
        return (
            weighted_mean(defined, np.ones(len(defined))) if len(defined) > 1 else (defined or self.aurocs)[0]
        )

    @cached_property
    def bootstrap(self) -> dict[str, tuple[float, Floats]]:
        return bootstrap(self.ranks, self.cohort.observed.event, self.cohort.sample)

    @cached_property
    def percentile_counts(self) -> Floats:
        return percentile_counts(self.ranks, self.cohort.observed.event, self.cohort.sample)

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
