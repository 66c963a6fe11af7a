"""The words that go with a card, the same in every format."""

import re
from collections.abc import Sequence

from autoscore.card.cells import YES, level_key
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.risk import ActionBand
from autoscore.card.scorecard import Scorecard

CAUTION = "This score needs local validation before clinical use. It does not replace clinical judgement."
ANY_OTHER = "any other"
NO_TOTAL = "no total"


def one_line(text: str) -> str:
    """Return text without line breaks or control characters, fit for a heading or a comment.

    >>> one_line("Heart\\n rate\\x00")
    'Heart rate'
    """
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", text).split())


def facts(card: Scorecard) -> list[tuple[str, str]]:
    """Return the outcome and the population under their headings, where the card gives them."""
    outcome = card.outcome
    predicted = outcome.label or outcome.variable
    plain_event = {event.lower() for event in outcome.events} <= set(YES)
    if outcome.variable and not outcome.label and not plain_event:
        predicted += f" is {' or '.join(outcome.events)}"
    return [(name, text) for name, text in (("Outcome", predicted), ("Population", card.population)) if text]


def provenance(card: Scorecard) -> str:
    """Return the version, and how many rows the card was developed on."""
    made = "Recalibrated" if card.origin.method == "recalibrated" else "Developed"
    rows = f" {made} on {card.development.patients:,} records." if card.development else ""
    return f"Version {card.version}.{rows}"


def alert(card: Scorecard) -> str:
    return f"Alert at a total of {card.threshold.total} or more." if card.threshold else ""


def action(band: ActionBand) -> str:
    return f"{band.name}: {band.action}" if band.action else band.name


def accepted(item: Item) -> str:
    return f"Accepts {item.accepted_text}" if isinstance(item, NumericItem) and item.accepted_text else ""


def between_bands(card: Scorecard) -> str:
    """Say where a value goes that is finer than the printed bands; "" if there can be none."""
    stepped = [item for item in card.items if isinstance(item, NumericItem) and item.decimals is not None]
    rounded = [item.title for item in stepped if item.rounding == "nearest"]
    if not rounded:
        return "A value between two bands goes in the lower one." if stepped else ""
    if len(rounded) == len(stepped):
        return "Round a value between two bands to the nearer one; halves go up."
    return (
        "A value between two bands goes in the lower one, "
        f"but round {', '.join(rounded)} to the nearer one (halves go up)."
    )


def choices(items: Sequence[LevelItem]) -> list[tuple[str, str]]:
    """Return the value and the words of each entry in a drop-down list that serves all of `items`."""
    distinct = {level_key(level): (level, item.level_text(level)) for item in items for level in item.levels}
    listed = list(distinct.values())
    if all(level.isdecimal() for level, _ in listed) and len(listed) <= 8:
        listed.sort(key=lambda choice: int(choice[0]))
    elif len(listed) > 8:
        listed.sort(key=lambda choice: (choice[1].isdecimal() and len(choice[1]), choice[1].casefold()))
    if any(item.other is not None for item in items):
        listed.append((unlisted_level(items),) * 2)
    return listed


def unlisted_level(items: Sequence[LevelItem]) -> str:
    """Return a value that falls in the "any other" band, even where a level has that very name."""
    text = ANY_OTHER
    while any(text in item.spellings for item in items):
        text += " level"
    return text


def heading(card: Scorecard) -> list[str]:
    """Return the lines of the comment that opens a file of code."""
    inputs = [
        f"- {item.variable}: {item.heading}. {accepted(item)}".removesuffix(". ") for item in card.items
    ]
    lines = [
        f"Card: {card.title}",
        *(f"{name}: {text}" for name, text in facts(card)),
        provenance(card),
        CAUTION,
    ]
    # A comment must not end early or, on Python's first two lines, name an encoding.
    return [
        one_line(line)
        for line in ["Made with autoscore. Export it again; do not edit it.", "", *lines, "", *inputs]
    ]


def markdown_text(text: str) -> str:
    r"""Escape what Markdown would read as markup, a table's border or HTML.

    >>> print(markdown_text("a|b <i> 21-24 heart_rate"))
    a\|b \<i\> 21-24 heart_rate
    """
    return re.sub(r"[\\`*\[\]<>|#&~$^@{}]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
