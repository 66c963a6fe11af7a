"""The calculator: one web page that needs no network, for one card or for several that share their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from autoscore.card import wording
from autoscore.card.display import risk_lines
from autoscore.card.errors import InputError
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.risk import percent
from autoscore.card.scorecard import Scorecard
from autoscore.export.rules import card_rules
from autoscore.export.templates import render


@dataclass(frozen=True)
class Stage:
    """A moment in a patient's visit, and the cards that are scored then."""

    name: str
    cards: Sequence[Scorecard]
    note: str = ""


@dataclass
class _Question:
    """One input, and the items of every card that read it."""

    number: int
    items: list[Item] = field(default_factory=list)

    @property
    def options(self) -> list[tuple[str, str]]:
        """The value and the words of each choice; none if a number is typed."""
        levelled = [item for item in self.items if isinstance(item, LevelItem)]
        return wording.choices(levelled) if len(levelled) == len(self.items) else []

    @property
    def keypad(self) -> str:
        """A phone's number pad has no minus sign."""
        unsigned = all(isinstance(item, NumericItem) and item.limits[0] >= 0 for item in self.items)
        return "decimal" if unsigned else "text"


def calculator(cards: Scorecard | Sequence[Stage], *, title: str = "") -> str:
    """Return the page for one card, or for stages of cards that follow one patient through a visit.

    Each input is asked for once, at the first stage that needs it.
    """
    stages = [Stage("", [cards])] if isinstance(cards, Scorecard) else cards
    every = [card for stage in stages for card in stage.cards]
    if not every:
        raise InputError("A calculator needs at least one card.")
    questions: dict[str, _Question] = {}
    sections = [(stage, _new_questions(stage, questions)) for stage in stages]
    return render(
        "calculator/page.html.j2",
        title=title or (every[0].title if len(every) == 1 else "Score calculator"),
        sections=sections,
        only=every[0] if len(every) == 1 else None,
        cards=[_card_data(card, questions) for card in every],
        wording=wording,
        risk_lines=risk_lines,
    )


def _new_questions(stage: Stage, questions: dict[str, _Question]) -> list[_Question]:
    """Add a stage's items to `questions`, and return those that no earlier stage asked."""
    asked = len(questions)
    for item in (item for card in stage.cards for item in card.items):
        question = questions.setdefault(item.variable, _Question(len(questions)))
        question.items.append(item)
        if item.unit != question.items[0].unit:
            raise InputError(
                f"The cards read {item.variable!r} in different units ({question.items[0].unit!r} and "
                f"{item.unit!r}), so they cannot share a calculator."
            )
    return list(questions.values())[asked:]


def _card_data(card: Scorecard, questions: dict[str, _Question]) -> dict[str, Any]:
    return {
        "rules": card_rules(card),
        "inputs": [questions[variable].number for variable in card.variables],
        "titles": [item.title for item in card.items],
        "risks": [[row.total, *map(percent, row.risks)] for row in card.risk_table],
        "actions": [[band.lowest, band.name, band.action] for band in card.actions],
        "max_total": card.max_total,
    }
