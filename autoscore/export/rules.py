"""A card's rules as plain data, for the exports that apply them in another language."""

from typing import Any

from autoscore.card.cells import AMBIGUOUS_NUMBER, NOT_RECORDED, NUMBER
from autoscore.card.errors import listing
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.scorecard import Scorecard

# What `str.strip` removes. Other languages trim other characters.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"

READING = {"not_recorded": NOT_RECORDED, "number": NUMBER, "ambiguous": AMBIGUOUS_NUMBER, "spaces": SPACES}


def card_rules(card: Scorecard) -> dict[str, Any]:
    """Return what the JavaScript and Python engines need to score a patient."""
    return {
        "version": card.version,
        "items": [_item_rules(item) for item in card.items],
        "risk_keys": card.outcome.risk_keys,
        "risk_table": [[row.total, *row.risks] for row in card.risk_table],
        "actions": [[band.lowest, band.name] for band in card.actions],
        "threshold": card.threshold.total if card.threshold else None,
        "reading": READING,
    }


def _item_rules(item: Item) -> dict[str, Any]:
    rules = {"variable": item.variable, "points": item.band_points, "missing": item.missing}
    if isinstance(item, NumericItem):
        return rules | {"edges": item.edges, "limits": item.limits, "accepted": item.accepted_text}
    return rules | {
        "spellings": spellings_by_band(item.spellings, item.n_bands),
        "other": item.other is not None,
        "accepted": listing(item.levels),
    }


def spellings_by_band(spellings: dict[str, int], n_bands: int) -> list[list[str]]:
    """Return the spellings of each band, and last those of "not recorded"."""
    bands: list[list[str]] = [[] for _ in range(n_bands + 1)]
    for spelling, band in sorted(spellings.items(), key=lambda pair: pair[0]):
        bands[band].append(spelling)
    return bands


def case_folds(card: Scorecard) -> list[tuple[str, str]]:
    """Return the replacements that finish lowering the case of a card's levels, in any engine and locale.

    SQLite lowers only ASCII, a Turkish locale lowers I to a dotless i, and only some engines know that
    sigma has a form of its own at the end of a word.
    """
    levelled = [item for item in card.items if isinstance(item, LevelItem)]
    letters = {letter for item in levelled for spelling in item.spellings for letter in spelling}
    capitals = {capital for letter in letters for capital in (letter.upper(), letter.title())}
    capitals |= {"İ"} if "\u0307" in letters else set()
    capitals |= {"ẞ"} if "ß" in letters else set()
    folds = {
        c: c.lower() for c in capitals if len(c) == 1 and c != c.lower() and (c == "I" or not c.isascii())
    }
    return sorted((folds | ({_FINAL_SIGMA: _SIGMA} if "Σ" in folds else {})).items())


def folded_spellings(item: LevelItem) -> dict[str, int]:
    """Return an item's spellings as `case_folds` leaves them."""
    return {spelling.replace(_FINAL_SIGMA, _SIGMA): band for spelling, band in item.spellings.items()}


def result_names(card: Scorecard) -> list[str]:
    """Name the total and the risks, giving way to any of the card's own columns."""
    names = ["total", *card.outcome.risk_columns]
    while {name.lower() for name in names} & {variable.lower() for variable in card.variables}:
        names = [f"card_{name}" for name in names]
    return names
