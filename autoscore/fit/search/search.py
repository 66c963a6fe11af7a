"""The optimized search, which chooses variables, round cut-offs and whole points together."""

from collections.abc import Sequence
from dataclasses import dataclass

from autoscore.card.items import Item
from autoscore.card.values import Floats
from autoscore.data.columns import Column
from autoscore.data.findings import Finding
from autoscore.data.outcomes import Observed
from autoscore.fit.constraints import Constraints
from autoscore.fit.search.problem import Problem
from autoscore.fit.search.selection import Selection
from autoscore.fit.search.surface import Draft

Items = tuple[Item, ...]


@dataclass(frozen=True)
class Found:
    """The best card's items, and those of the next best with other variables, the best first."""

    items: Items
    alternatives: tuple[Items, ...] = ()
    findings: tuple[Finding, ...] = ()


def search(
    columns: Sequence[Column],
    observed: Observed,
    constraints: Constraints,
    *,
    weights: Floats | None = None,
    seed: int = 0,
    alternatives: int = 0,
) -> Found:
    """Find the best card that obeys the constraints."""
    problem = Problem(columns, observed, constraints, weights, seed)
    best = _best(problem, problem.selection(), problem.blank())
    items = problem.finished(best, problem.rules)
    return Found(items, _alternatives(problem, best, items, alternatives))


def search_path(
    columns: Sequence[Column],
    observed: Observed,
    constraints: Constraints,
    *,
    weights: Floats | None = None,
    seed: int = 0,
) -> list[Items]:
    """Return what `search` finds for 1, 2, ... `n_variables` items, stopping where no variable helps.

    Required variables come first, so a card shorter than their list holds only some of them.
    """
    problem = Problem(columns, observed, constraints, weights, seed)
    selection = problem.selection()
    drafts = selection.growing(problem.blank(), problem.size)
    return [problem.finished(selection.swapped(draft), problem.rules) for draft in drafts]


def _best(problem: Problem, selection: Selection, start: Draft) -> Draft:
    *_, largest = start, *selection.growing(start, problem.size)
    return selection.swapped(largest)


def _alternatives(problem: Problem, best: Draft, items: Items, count: int) -> tuple[Items, ...]:
    """Bar one variable of a card at a time, for the ward that lacks it, and keep the best of those cards."""
    cards = {frozenset(item.variable for item in items): items}
    waiting: list[tuple[Draft, frozenset[int]]] = []
    draft, barred = best, frozenset[int]()
    for _ in range(4 * count):
        for leaving in sorted(set(draft.members) - problem.required):
            selection = problem.selection(barred=barred | {leaving})
            other = _best(problem, selection, selection.without(draft, leaving))
            if other.members:
                waiting.append((other, selection.barred))
        if not waiting:
            break
        waiting.sort(key=lambda entry: entry[0].gain)
        draft, barred = waiting.pop()
        items = problem.finished(draft, problem.rules)
        cards.setdefault(frozenset(item.variable for item in items), items)
        if len(cards) > count:
            break
    return tuple(cards.values())[1:]
