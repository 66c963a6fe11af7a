"""Choosing a card's variables by forward selection and swaps, and then its whole points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from autoscore.fit.search.objective import Objective, Rules, Trial

# How many of the best candidates get a full refit, when adding and when swapping.
_TRIED_TO_ADD, _TRIED_TO_SWAP = 3, 2
# The effects that a point may have, as multiples of the least at which no item is cut short.
_SCALES = np.geomspace(0.4, 1.2, 8)
_SCALES_REFINED = 2
BY_GAIN = attrgetter("gain")


@dataclass(frozen=True, eq=False)
class Selection:
    """A search that keeps every `required` column and uses none that is `barred`."""

    objective: Objective
    rules: Rules
    required: frozenset[int]
    item_penalty: float
    barred: frozenset[int] = frozenset()

    def growing(self, trial: Trial, size: int) -> Iterator[Trial]:
        """Yield ever larger cards, the required columns first, until no other gains `item_penalty`."""
        while len(trial.items) < size:
            owed = sorted(self.required.difference(trial.items))
            larger = self._best_with_one_more(trial, owed or self._spare(trial.items), _TRIED_TO_ADD)
            if larger is None or (trial.items and not owed and larger.gain <= trial.gain + self.item_penalty):
                return
            trial = larger
            yield trial

    def swapped(self, trial: Trial) -> Trial:
        """Replace one item at a time, the weakest first, until no replacement is better."""
        if not self._spare(trial.items) or self.required.issuperset(trial.items):
            return trial
        trial, staying = self._refitted(trial, trial.items), set(self.required)
        for _ in range(2 * len(trial.items)):
            if not (untried := [item for item in trial.items if item not in staying]):
                break
            leaving = min(untried, key=trial.worth)
            staying.add(leaving)
            rest, spare = self.without(trial, leaving), self._spare(trial.items)
            rival = self._best_with_one_more(rest, spare, _TRIED_TO_SWAP)
            if rival is not None and rival.gain > trial.gain + 1e-6:
                trial, staying = self._refitted(rival, rival.items), {*self.required, rival.items[-1]}
        return trial

    def best(self, start: Trial, size: int) -> Trial:
        trials = [start, *self.growing(start, size)]
        return self.swapped(trials[-1])

    def without(self, trial: Trial, leaving: int) -> Trial:
        return self._refitted(trial, [item for item in trial.items if item != leaving])

    def _refitted(self, trial: Trial, items: Sequence[int]) -> Trial:
        self.objective.cross(trial.items)
        return self.objective.refit(trial, self.rules, items=items)

    def _spare(self, items: Sequence[int]) -> list[int]:
        return [at for at in range(len(self.rules)) if at not in items and at not in self.barred]

    def _best_with_one_more(self, trial: Trial, candidates: Sequence[int], tried: int) -> Trial | None:
        """Try every candidate with the items held still, then the best few with all free to move."""
        self.objective.cross(trial.items)
        screened = self.objective.refit(trial, self.rules, refitted=candidates)
        worth = (screened.gains - screened.penalties).tolist()
        larger = []
        for new in sorted(candidates, key=lambda at: -worth[at])[:tried]:
            items = (*trial.items, new)
            larger.append(self.objective.refit(screened, self.rules, items=items, refitted=items * 2))
        return max(larger, key=BY_GAIN, default=None)


def whole_points(objective: Objective, trial: Trial, rules: Rules, max_score: int | None) -> Trial:
    """Choose the effect of a point, and band every item again for it, within its cap and the highest total."""

    def rounded(start: Trial, per_point: float) -> Trial:
        card = objective.refit(start, rules, per_point=per_point)
        return card if max_score is None else _within(objective, card, rules, max_score)

    # The strongest item is rounded first, so that the others can make up for it.
    trial = replace(trial, items=tuple(sorted(trial.items, key=trial.worth, reverse=True)))
    cards = [rounded(trial, per_point) for per_point in _scales(objective, trial, rules, max_score)]
    cards.sort(key=BY_GAIN, reverse=True)
    for card in cards[:_SCALES_REFINED]:
        for factor in (1, 0.95, 1.05, 1):
            card = max(card, rounded(card, card.per_point * factor), key=BY_GAIN)
        cards.append(card)
    best: Trial = max(cards, key=BY_GAIN)
    return best


def top_points(objective: Objective, trial: Trial, column: int) -> int:
    return int(trial.points[objective.table.span(column)].max())


def _scales(objective: Objective, trial: Trial, rules: Rules, max_score: int | None) -> list[float]:
    """Return the effects of a point to try, among them those that suit any given points."""
    spreads = {}
    for column in trial.items:
        rule = rules[column]
        spreads[column] = float(np.ptp(trial.effects[rule["start"] :][: rule["size"] + rule["has_gaps"]]))
    ample = max(spread / rules["cap"][column] for column, spread in spreads.items())
    ample = max(ample, sum(spreads.values()) / (max_score or np.inf), 1e-6)
    scales: list[float] = (ample * _SCALES).tolist()
    for column, spread in spreads.items():
        top = top_points(objective, trial, column)
        if rules["fixed"][column] and spread > 0 and top:
            scales += [spread / top * factor for factor in (0.7, 1, 1.4)]
    return scales


def _within(objective: Objective, card: Trial, rules: Rules, max_score: int) -> Trial:
    """Lower the cap of whichever item minds least until the highest total is met."""
    rules = rules.copy()
    caps, lowered = rules["cap"], False
    while sum(tops := [top_points(objective, card, column) for column in card.items]) > max_score:
        trials = []
        for column, top in zip(card.items, tops, strict=True):
            least = rules["least_cap"][column]
            caps[column] = top - 1
            if top > least:
                trials.append(objective.refit(card, rules, refitted=[column], per_point=card.per_point))
            caps[column] = max(top, least)
        card, lowered = max(trials, key=BY_GAIN), True
    if not lowered:
        return card
    caps[list(card.items)] = tops
    return objective.refit(card, rules, per_point=card.per_point)
