"""The card in print: one sheet of paper, typeset by Typst, or Markdown tables for a manuscript."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from itertools import accumulate, groupby, pairwise, zip_longest
from pathlib import Path
from typing import Any, Literal

import typst

from autoscore import __version__
from autoscore.card import wording
from autoscore.card.conditions import Condition
from autoscore.card.display import RiskLine, risk_lines
from autoscore.card.errors import InputError
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import LevelInput
from autoscore.card.items import ColumnItem, Item, LevelItem
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.templates import render, source

Paper = Literal["a4", "letter"]
Layout = Literal["card", "chart"]

_PAPERS = {"a4": "a4", "letter": "us-letter"}
_FONT = "DejaVu Sans"
_TOO_FULL = re.compile(r"too full: (\d+)")
_ESCAPE = re.compile(r"\\u\{(\w+)\}")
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
        "words": asdict(WORDS),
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
            character = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), glyph[1] or glyph[2])
    raise InputError(
        f"No font on this computer can print {character!r}, which is on the card. "
        "Install one that has it, such as the Noto font for its script, or change the label."
    )


def markdown(card: Scorecard) -> str:
    """Return the card as Markdown tables."""
    return render(
        "paper/card.md.j2",
        card=card,
        items=[_row(card, item, 1) for item in card.items],
        notes=_notes(card, list(card.all_inputs)),
        footnote=_footnote(card),
        lines=risk_lines(card, most=40),
        wording=wording,
        say=WORDS,
        plain=wording.markdown_text,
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
    # Shades stay pale enough to write on, even where no band has many points.
    most = max(4, *(item.max_points for item in card.items))
    # An item that is a column shows its own accepted range.
    columns = [item.variable for item in card.items if isinstance(item, ColumnItem)]
    scored = [name for item in card.items for name in item.inputs if name not in columns]
    notes = wording.sentences(
        WORDS.missing_value,
        WORDS.missing_sign if card.signs else "",
        _notes(card, list(dict.fromkeys(scored))),
        WORDS.refused_value,
    )
    height = 13 if layout == "card" and len(card.items) <= 8 else 9
    danger = {
        "groups": [group._asdict() for group in wording.sign_groups(card)],
        "heading": wording.signs_heading(card, WORDS.check_signs),
        "rule": wording.danger_rule(card),
        "instead": wording.instead_of_risk(card),
    }
    return {
        "warning": card.origin.warning,
        "title": card.title,
        "facts": wording.facts(card),
        "danger": danger if card.signs else None,
        "items": [_row(card, item, most) for item in card.items],
        "totals": wording.totals(card),
        "alert": wording.alert(card),
        "headings": _headings(card),
        "has_actions": bool(card.actions),
        "blocks": _risk_blocks(card, height - 3 if card.signs else height),
        "notes": notes,
        "footnote": _footnote(card),
        "provenance": f"{wording.provenance(card)} {WORDS.made_with.format(version=__version__)}",
    }


def _notes(card: Scorecard, ranged: list[str]) -> str:
    """Give the rules that the rows do not show, and the accepted ranges of the inputs in `ranged`."""
    inputs = card.all_inputs
    assumed = {
        name: each.level_text(each.assumed)
        for name, each in inputs.items()
        if isinstance(each, LevelInput) and each.assumed
    }
    conditions = [
        each for item in card.items if isinstance(item, CountItem | HighestItem) for each in item.conditions
    ]
    tested = dict.fromkeys(_tested_alone(conditions))
    blank = [inputs[name].title for name in tested if inputs[name].optional and name not in assumed]
    return wording.sentences(
        wording.between_bands(card),
        WORDS.over_zero if any(isinstance(item, RatioItem) for item in card.items) else "",
        *(WORDS.assumed.format(name=inputs[name].title, level=level) for name, level in assumed.items()),
        WORDS.may_be_blank.format(names=", ".join(blank)) if blank else "",
        wording.accepted_values([inputs[name] for name in ranged]),
    )


def _tested_alone(conditions: Sequence[Condition]) -> Iterator[str]:
    """Yield the inputs whose values are tested, unless one stands in for another."""
    for each in conditions:
        if members := each.all or each.any or each.count:
            yield from _tested_alone(members)
        elif not each.otherwise and each.recorded is None:
            yield from each.variables


def _headings(card: Scorecard) -> list[str]:
    headings = card.outcome.risk_headings if card.risk_table else ()
    return [text.removeprefix("Risk ") if card.outcome.kind == "survival" else text for text in headings]


def _row(card: Scorecard, item: Item, most: float) -> dict[str, Any]:
    """A band is shaded by its share of the `most` points on the card. A checklist has only its ticks."""
    bands = [
        {"text": text, "points": wording.signed(points), "shade": max(points, 0) / most, "pieces": pieces}
        for text, points, pieces in zip(
            wording.band_texts(item), item.band_points, _pieces(item), strict=True
        )
    ]
    # "Accepts 0 to 125" would contradict "Only for: age 16 or more".
    narrowed = card.scope and item.variable in card.scope.variables
    accepted = "" if narrowed else wording.accepted(item).removesuffix(item.unit)
    return {
        "title": item.title,
        "unit": item.unit,
        "heading": item.heading,
        "note": wording.how_scored(item) or accepted,
        "is_column": isinstance(item, ColumnItem),
        "numeric": not isinstance(item, LevelItem | HighestItem),
        "ticks": wording.ticks(item),
        "bands": [] if isinstance(item, CountItem) and item.is_checklist else bands,
        "gap": _gap(item),
    }


def _gap(item: Item) -> dict[str, str | None] | None:
    """Return the box for "not recorded"; None where the recorded values are simply scored without it."""
    points = None if item.missing is None else wording.signed(item.missing)
    if not isinstance(item, CountItem | HighestItem):
        return {"text": WORDS.not_recorded, "points": points}
    if item.missing is not None and item.missing <= item.min_points:
        return None
    return {"text": f"{WORDS.not_recorded}*", "points": points}


def _footnote(card: Scorecard) -> str:
    starred = [item for item in card.items if isinstance(item, CountItem | HighestItem) and _gap(item)]
    has_points = any(item.missing is not None for item in starred)
    return wording.sentences(WORDS.if_it_matters if starred else "", WORDS.kept_within if has_points else "")


def _pieces(item: Item) -> list[list[str]]:
    """Cut each band's text after each level and its comma or semicolon."""
    groups = (
        [list(map(item.level_text, group)) for group in item.groups] if isinstance(item, LevelItem) else []
    )
    bands = []
    for text, levels in zip_longest(wording.band_texts(item), groups):
        ends = accumulate(len(level) + 2 for level in levels or [text])
        bands.append([text[start:end] for start, end in pairwise([0, *ends])])
    return bands


def _risk_blocks(card: Scorecard, height: int) -> list[list[dict[str, Any]]]:
    """Cut the risk table into blocks that stand side by side, each a run of sections with one action."""
    across = 1 if card.actions else {1: 3, 2: 2, 3: 2}.get(len(card.outcome.risk_columns), 1)
    # A few more lines are worth it if each total then has its own. Among many columns, a range takes two.
    room = 2 * height if len(card.outcome.risk_columns) > 4 else (height + 3) * across
    lines = risk_lines(card, most=room if len(card.possible_totals) <= room else height * across)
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
                "totals": wording.signed(line.totals),
                "risks": line.risks,
                "bar": card.risk_of(line.highest).item() / highest if has_bars else None,
                "alert": bool(card.threshold and line.lowest >= card.threshold.total),
            }
            for line in lines
        ],
    }
