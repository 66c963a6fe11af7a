"""The calculator: one web page that needs no network, for one card or for several that share their inputs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from autoscore import __version__
from autoscore.card import wording
from autoscore.card.display import risk_lines
from autoscore.card.errors import InputError
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.risk import percent
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.rules import card_rules
from autoscore.export.templates import render


@dataclass(frozen=True)
class StageCards:
    """A moment in a patient's visit, and the cards that are scored then."""

    name: str
    cards: Sequence[Scorecard]
    note: str = ""


@dataclass
class _Question:
    """One column, as each card reads it."""

    number: int
    inputs: list[Input] = field(default_factory=list)

    @property
    def options(self) -> list[tuple[str, str]]:
        """The value and the words of each choice; none if a number is typed."""
        levelled = [each for each in self.inputs if isinstance(each, LevelInput)]
        if len(levelled) < len(self.inputs):
            return []
        choices = wording.choices(levelled)
        if self.required:  # To the engine a space is a gap. To the form it is an answer.
            return [("", WORDS.unanswered), *choices, (" ", WORDS.not_recorded)]
        level, *others = {each.assumed and each.level_text(each.assumed) for each in levelled}
        return [
            ("", WORDS.taken_as.format(level=level) if level and not others else WORDS.not_recorded),
            *choices,
        ]

    @property
    def required(self) -> bool:
        """Whether it must be answered, if only by "not recorded", before the form is finished."""
        return not all(
            each.optional or (isinstance(each, LevelInput) and each.assumed) for each in self.inputs
        )

    @property
    def keypad(self) -> str:
        """A phone's number pad has no minus sign."""
        unsigned = all(isinstance(each, NumberInput) and each.limits[0] >= 0 for each in self.inputs)
        return "decimal" if unsigned else "text"


@dataclass(frozen=True)
class _Section:
    """What is first asked at a stage: what its items read, and apart from that, what only its signs do."""

    stage: StageCards
    scored: list[_Question]
    optional: list[_Question]


def calculator(cards: Scorecard | Sequence[StageCards], *, title: str = "") -> str:
    """Return the page for one card, or for stages of cards that follow one patient through a visit.

    Each input is asked for once, at the first stage that needs it.
    """
    stages = [StageCards("", [cards])] if isinstance(cards, Scorecard) else cards
    every = [card for stage in stages for card in stage.cards]
    if not every:
        raise InputError("A calculator needs at least one card.")
    only = every[0] if len(every) == 1 else None
    questions: dict[str, _Question] = {}
    return render(
        "calculator/page.html.j2",
        title=title or (only.title if only else WORDS.calculator),
        sections=[_section(stage, questions) for stage in stages],
        only=only,
        questions=questions,
        asked_with=wording.asked_with(only) if only else {},
        hints=wording.sign_hints(only) if only else {},
        lines=risk_lines(only, most=40) if only else [],
        data={"cards": [_card_data(card, questions) for card in every], "words": asdict(WORDS)},
        wording=wording,
        say=WORDS,
        version=__version__,
    )


def _section(stage: StageCards, questions: dict[str, _Question]) -> _Section:
    """Add a stage's inputs to `questions`, and return those that no earlier stage asked."""
    asked = len(questions)
    for card in stage.cards:
        for name, wanted in card.all_inputs.items():
            shared = questions.setdefault(name, _Question(len(questions))).inputs
            shared.append(wanted)
            if wanted.unit != shared[0].unit:
                raise InputError(
                    f"The cards read {name!r} in different units ({shared[0].unit!r} and "
                    f"{wanted.unit!r}), so they cannot share a calculator."
                )
    new = list(questions)[asked:]
    scored = {name for card in stage.cards for item in card.items for name in item.inputs}
    return _Section(
        stage,
        [questions[name] for name in new if name in scored],
        [questions[name] for name in new if name not in scored],
    )


def _card_data(card: Scorecard, questions: dict[str, _Question]) -> dict[str, Any]:
    """Return what the page needs beside the rules: each thing's words, and where each input is asked for."""
    return {
        "rules": card_rules(card),
        "questions": [questions[name].number for name in card.all_inputs],
        "input_titles": [each.title for each in card.all_inputs.values()],
        "item_titles": [item.title for item in card.items],
        "risks": [[row.total, *map(percent, row.risks)] for row in card.risk_table],
        "actions": [[band.lowest, band.name, band.action] for band in card.actions],
        "urgent_total": wording.urgent_total(card),
        "scope": card.scope.words if card.scope else "",
        "totals": [card.min_total, card.max_total],
    }
