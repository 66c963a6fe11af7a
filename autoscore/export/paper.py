"""The card on one sheet of paper, typeset by Typst."""

import json
import re
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import accumulate, groupby, pairwise, zip_longest
from pathlib import Path
from typing import Any, Literal

import typst

from autoscore import __version__
from autoscore.card import wording
from autoscore.card.display import RiskLine, risk_lines
from autoscore.card.errors import InputError
from autoscore.card.items import Item, LevelItem
from autoscore.card.scorecard import Scorecard
from autoscore.export.templates import source

Paper = Literal["a4", "letter"]
Layout = Literal["card", "chart"]

_PAPERS = {"a4": "a4", "letter": "us-letter"}
_FONT = "DejaVu Sans"
_TOO_FULL = re.compile(r"too full: (\d+)")
_NO_GLYPH = re.compile(
    r'the text `?"(.*)"`? could not be displayed|contains the disallowed codepoint `?"?(.*)'
)


def paper_card(
    cards: Scorecard | Sequence[Scorecard], *, paper: Paper = "a4", layout: Layout = "card"
) -> bytes:
    """Return a PDF with one page for each card: to score once, or as a `chart` of repeated observations.

    A card that cannot be printed legibly, or that has a character which no font has, is an InputError.
    """
    if paper not in _PAPERS or layout not in ("card", "chart"):
        raise InputError(f"Cannot print a {layout!r} on {paper!r}. Choose card or chart, on a4 or letter.")
    cards = [cards] if isinstance(cards, Scorecard) else list(cards)
    document = {
        "paper": _PAPERS[paper],
        "layout": layout,
        "cards": _printable([_page(card, layout) for card in cards]),
    }
    for system_fonts in (False, True):
        try:
            return _typeset(document, system_fonts=system_fonts)
        except typst.TypstError as error:
            if full := _TOO_FULL.search(error.message):
                raise InputError(
                    f"{cards[int(full[1])].title!r} has too many items or levels to be legible on one page. "
                    "Use fewer, or export it as html or md."
                ) from None
            if not (glyph := _NO_GLYPH.search(error.message)):
                raise
            character = glyph[1] or glyph[2]
    raise InputError(
        f"No font on this computer can print {character!r}, which is on the card. "
        "Install one that has it, such as the Noto font for its script, or change the label."
    )


def _typeset(document: dict[str, Any], *, system_fonts: bool) -> bytes:
    fonts = _fonts(system_fonts)
    # A "last resort" font has a box for every character, which would hide that one is missing.
    others = [name for name in fonts.families() if "lastresort" not in name.lower().replace(" ", "")]
    families = [_FONT, *sorted(others, key=lambda name: ("Sans" not in name, name))]
    # PDF/A makes a missing character an error. It needs a date, which is fixed so that the bytes repeat.
    pdf = typst.Compiler(source("paper/card.typ").encode(), font_paths=fonts).compile(
        sys_inputs={"document": json.dumps({**document, "fonts": families if system_fonts else [_FONT]})},
        pdf_standards="a-2b",
        timestamp=0,
    )
    assert isinstance(pdf, bytes)
    return pdf


@cache
def _fonts(system: bool) -> typst.Fonts:
    """Use the fonts that come with matplotlib, so that a card looks the same on every computer."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    return typst.Fonts(include_system_fonts=system, include_embedded_fonts=False, font_paths=[str(folder)])


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _printable(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(member) for member in value]
    return wording.one_line(value) if isinstance(value, str) else value


def _page(card: Scorecard, layout: Layout) -> dict[str, Any]:
    return {
        "title": card.title,
        "facts": wording.facts(card),
        "items": [_row(item) for item in card.items],
        "most": max(item.max_points for item in card.items),
        "max_total": card.max_total,
        "between": wording.between_bands(card),
        "alert": wording.alert(card),
        "headings": _headings(card),
        "has_actions": bool(card.actions),
        "blocks": _risk_blocks(card, height=13 if layout == "card" and len(card.items) <= 8 else 9),
        "caution": wording.CAUTION,
        "provenance": f"{wording.provenance(card)} Made with autoscore {__version__}.",
    }


def _headings(card: Scorecard) -> list[str]:
    headings = card.outcome.risk_headings if card.risk_table else ()
    return [text.removeprefix("Risk ") if card.outcome.kind == "survival" else text for text in headings]


def _row(item: Item) -> dict[str, Any]:
    return {
        "title": item.title,
        "unit": item.unit,
        "accepted": wording.accepted(item).removesuffix(item.unit),
        "numeric": item.kind == "numeric",
        "bands": [
            band._asdict() | {"pieces": pieces}
            for band, pieces in zip(item.bands, _pieces(item), strict=True)
        ],
        "missing": item.missing,
    }


def _pieces(item: Item) -> list[list[str]]:
    """Cut each band's text after each level and its comma or semicolon."""
    groups = (
        [list(map(item.level_text, group)) for group in item.groups] if isinstance(item, LevelItem) else []
    )
    bands = []
    for band, levels in zip_longest(item.bands, groups):
        ends = accumulate(len(level) + 2 for level in levels or [band.text])
        bands.append([band.text[start:end] for start, end in pairwise([0, *ends])])
    return bands


def _risk_blocks(card: Scorecard, height: int) -> list[list[dict[str, Any]]]:
    """Cut the risk table into blocks that stand side by side, each a run of sections with one action."""
    across = 1 if card.actions else {1: 3, 2: 2, 3: 2}.get(len(card.outcome.risk_columns), 1)
    # A few more lines are worth it if each total then has its own. Among many columns, a range takes two.
    room = 2 * height if len(card.outcome.risk_columns) > 4 else (height + 3) * across
    lines = risk_lines(card, most=room if card.max_total < room else height * across)
    depth = max(1, -(-len(lines) // across))
    return [
        [_section(card, list(run)) for _, run in groupby(lines[start : start + depth], lambda at: at.action)]
        for start in range(0, len(lines), depth)
    ]


def _section(card: Scorecard, lines: list[RiskLine]) -> dict[str, Any]:
    action = lines[0].action
    has_bars = card.risk_table and card.outcome.kind == "binary"
    highest = (card.risk_table[-1].risks[0] or 1) if has_bars else 1
    return {
        "action": action and {"name": action.name, "text": action.action},
        "level": card.actions.index(action) / max(1, len(card.actions) - 1) if action else 0,
        "lines": [
            {
                "totals": line.totals,
                "risks": line.risks,
                "bar": card.risk_of(line.highest).item() / highest if has_bars else None,
                "alert": bool(card.threshold and line.lowest >= card.threshold.total),
            }
            for line in lines
        ],
    }
