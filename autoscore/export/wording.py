"""The words that go with a card, the same in every format."""

import re
from collections.abc import Sequence

from autoscore.card.items import Item, LevelItem, NumericItem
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
    plain_event = {event.lower() for event in outcome.events} <= {"1", "true", "yes", "y"}
    if outcome.variable and not outcome.label and not plain_event:
        predicted += f" is {' or '.join(outcome.events)}"
    return [(name, text) for name, text in (("Outcome", predicted), ("Population", card.population)) if text]


def provenance(card: Scorecard) -> str:
    """Return the version, and how many rows the card was developed on."""
    rows = f" Developed on {card.development.patients:,} records." if card.development else ""
    return f"Version {card.version}.{rows}"


def alert(card: Scorecard) -> str:
    return f"Alert at a total of {card.threshold.total} or more." if card.threshold else ""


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


def unlisted_level(items: Sequence[LevelItem]) -> str:
    """Return a value that falls in the "any other" band, even where a level has that very name."""
    text = ANY_OTHER
    while any(text in item.spellings for item in items):
        text += " level"
    return text
