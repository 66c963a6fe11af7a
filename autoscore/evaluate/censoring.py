"""Kaplan-Meier estimates of the event, and of being lost to follow-up."""

from typing import NamedTuple

import numpy as np

from autoscore.card.cells import Floats
from autoscore.data.outcomes import Survival
from autoscore.evaluate.intervals import Linear
from autoscore.evaluate.ranks import at_or_above, rank, ratio


class Followed(NamedTuple):
    """Kaplan-Meier figures at some times. The risk is NaN once nobody is followed any longer."""

    risk: Floats
    at_risk: Floats
    events: Floats


class FollowUp:
    """Events and losses at each distinct time. Where they tie, the event comes first."""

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
