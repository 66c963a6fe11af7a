"""From effects to whole points: choose what a point is worth, and band every item again for it."""

from dataclasses import replace

import numpy as np

from autoscore.fit.search.surface import Draft, Rules, Surface

# What a point may be worth, as multiples of the least worth at which no item is cut short.
_STEPS = np.geomspace(0.4, 1.2, 8)
_REFINED = 2


def whole_points(surface: Surface, draft: Draft, rules: Rules, max_score: int | None) -> Draft:
    """Return the best card, of the draft's members, that keeps to each item's cap and to the highest total."""

    def rounded(start: Draft, step: float) -> Draft:
        card = surface.refit(start, rules, step=step)
        return card if max_score is None else _within(surface, card, rules, max_score)

    # The strongest item is rounded first, so that the others can make up for it.
    draft = replace(draft, members=tuple(sorted(draft.members, key=draft.worth, reverse=True)))
    cards = [rounded(draft, step) for step in _steps(surface, draft, rules, max_score)]
    cards.sort(key=lambda card: -card.gain)
    for card in cards[:_REFINED]:
        for factor in (1, 0.95, 1.05, 1):
            card = max(card, rounded(card, card.step * factor), key=lambda each: each.gain)
        cards.append(card)
    return max(cards, key=lambda card: card.gain)


def top_points(surface: Surface, draft: Draft, column: int) -> int:
    return int(draft.points[surface.table.span(column)].max())


def _steps(surface: Surface, draft: Draft, rules: Rules, max_score: int | None) -> list[float]:
    """Return the worths of a point to try, among them those that suit any given points."""
    spreads = {}
    for column in draft.members:
        rule = rules[column]
        values = draft.values[rule["start"] :][: rule["size"] + rule["has_gaps"]]
        spreads[column] = float(values.max() - values.min())
    ample = max(spread / rules["cap"][column] for column, spread in spreads.items())
    ample = max(ample, sum(spreads.values()) / (max_score or np.inf), 1e-6)
    given = [
        spread / top
        for column, spread in spreads.items()
        if rules["fixed"][column] and spread > 0 and (top := top_points(surface, draft, column))
    ]
    return [*(ample * _STEPS).tolist(), *(step * factor for step in given for factor in (0.7, 1, 1.4))]


def _within(surface: Surface, card: Draft, rules: Rules, max_score: int) -> Draft:
    """Lower the cap of whichever item minds least until the highest total is met."""
    rules = rules.copy()
    caps, lowered = rules["cap"], False
    while sum(tops := [top_points(surface, card, column) for column in card.members]) > max_score:
        trials = []
        for column, top in zip(card.members, tops, strict=True):
            rule = rules[column]
            least = rule["least_cap"]
            caps[column] = top - 1
            if top > least:
                trials.append(surface.refit(card, rules, movers=[column], step=card.step))
            caps[column] = max(top, least)
        card, lowered = max(trials, key=lambda trial: trial.gain), True
    if not lowered:
        return card
    caps[list(card.members)] = tops
    return surface.refit(card, rules, step=card.step)
