"""Any kind of outcome as one yes-or-no question per visit, allowing for answers that are not in yet."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.tally import Mask
from autoscore.data.outcomes import Observed, Survival
from autoscore.evaluate.periods import Calendar
from autoscore.evaluate.ranks import Codes, ratio
from autoscore.evaluate.targets import ranking_targets


@dataclass(frozen=True, eq=False)
class Events:
    """`observed` covers the `known` visits, and the arrays every visit.

    A visit that is not known has no weight. Nor has one censored early, for which others weigh more.
    `question` is a position among `ranking_targets`, and `risk` picks its risk from a prediction's.
    """

    observed: Observed
    known: Mask
    question: int
    title: str
    event: Mask
    weight: Floats
    risk: Callable[[Floats], Floats]

    @property
    def variable(self) -> str:
        return self.observed.outcome.variable or "outcome"

    def overdue(self, calendar: Calendar) -> Floats:
        """Return the share of each period's absent outcomes that are beyond the usual, and so are late."""
        visits, absent = calendar.sums(), calendar.sums(~self.known)
        shares = ratio(absent, visits)[absent < visits]
        usual = float(np.quantile(shares, 0.25, method="lower")) if len(shares) else 0.0
        excess = absent - usual * visits - 3 * np.sqrt(usual * (1 - usual) * visits)
        return ratio(np.maximum(excess, 0), np.maximum(absent, 1))


def events_of(observed: Observed, known: Mask, calendar: Calendar) -> Events:
    """Ask for the event, the split of the grades that is nearest to even, or the event by the first horizon."""
    targets = ranking_targets(observed)
    question = (
        0
        if isinstance(observed, Survival)
        else int(np.argmin([abs(each.event.mean() - 0.5) for each in targets]))
    )
    target, weights = targets[question], np.ones(len(observed))
    if isinstance(observed, Survival):
        # Recent visits are censored sooner than old ones, so each period has weights of its own.
        for rows in filter(len, rows_by_period(calendar.period[known], len(calendar))):
            weights[rows] = ranking_targets(observed.take(rows))[0].weights
    event, weight = np.zeros(len(known), bool), np.zeros(len(known))
    event[known], weight[known] = target.event, weights
    title = target.label
    if observed.outcome.kind == "ordinal":
        title = f"{observed.outcome.title} ({title})"
    return Events(observed, known, question, title, event, weight, target.risk)


def rows_by_period(period: Codes, n_periods: int) -> list[Codes]:
    order = np.argsort(period, kind="stable")
    return np.split(order, np.bincount(period, minlength=n_periods).cumsum()[:-1])
