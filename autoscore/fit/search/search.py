"""The optimized search, which chooses variables, round cut-offs and whole points together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding
from autoscore.card.items import Item
from autoscore.data.columns import Column
from autoscore.data.outcomes import Observed
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.items import column_totals
from autoscore.fit.search.problem import Problem
from autoscore.fit.search.surface import Draft
from autoscore.fit.settings import Constraints

Items = tuple[Item, ...]

_SHAPE_WORDS = {"rising": "rising", "falling": "falling", "u": "U"}
_COSTLY_SHAPE = 0.01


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
    best = problem.selection().best(problem.blank(), problem.size)
    items = problem.finished(best, problem.rules)

    def measure(card: Items) -> float:
        return discrimination(observed, column_totals(card, columns), weights)

    findings = (*_size_findings(problem, best, items), *_shape_findings(problem, items, measure))
    return Found(items, _alternatives(problem, best, items, alternatives), findings)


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


def _size_findings(problem: Problem, best: Draft, items: Items) -> Iterator[Finding]:
    if not problem.required and best.gain < 1 + problem.item_cost * (1 + len(best.members)):
        message = "No variable predicts the outcome clearly better than chance, so the card may be noise."
        yield Finding("no_signal", "", message, concern=True)
    elif len(items) < min(problem.size, len(problem.rules)):
        message = (
            f"The card has {len(items)} of the {problem.size} variables allowed, "
            "as no other adds enough to earn a point within the limits."
        )
        yield Finding("fewer_variables", "", message)


def _shape_findings(problem: Problem, items: Items, measure: Callable[[Items], float]) -> Iterator[Finding]:
    """Search again without each shape in turn, to say what it cost."""
    for at, binned in enumerate(problem.table.columns):
        name, shape = binned.column.name, binned.request.shape
        if shape in (None, "any") or binned.request.points:
            continue
        rules = problem.unshaped(at)
        free = problem.finished(problem.selection(rules).best(problem.blank(), problem.size), rules)
        scoring = [any(item.variable == name and item.max_points for item in card) for card in (items, free)]
        if not any(scoring):
            continue
        held, freed = measure(items), measure(free)
        silenced = "" if scoring[0] else "leaves it no points, and "
        message = (
            f"Holding {name!r} to a {_SHAPE_WORDS[str(shape)]} shape {silenced}"
            f"costs {max(freed - held, 0):.3f} of discrimination on the development rows: "
            f"{held:.3f}, against {freed:.3f} without it."
        )
        yield Finding("shape_cost", name, message, concern=not scoring[0] or freed - held >= _COSTLY_SHAPE)


def _alternatives(problem: Problem, best: Draft, items: Items, count: int) -> tuple[Items, ...]:
    """Bar one variable of a card at a time, for the ward that lacks it, and keep the best of those cards."""
    cards = {frozenset(item.variable for item in items): items}
    waiting: list[tuple[Draft, frozenset[int]]] = []
    draft, barred = best, frozenset[int]()
    for _ in range(4 * count):
        for leaving in sorted(set(draft.members) - problem.required):
            selection = problem.selection(barred=barred | {leaving})
            other = selection.best(selection.without(draft, leaving), problem.size)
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
