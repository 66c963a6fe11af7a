"""The card as a table, for a terminal or a notebook."""

import textwrap
from html import escape
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.definition import Definition
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.items import Item
from autoscore.card.risk import ActionBand, percent, totals_text

Rows = list[tuple[str, ...]]


class RiskLine(NamedTuple):
    """One printed line of the risk table."""

    lowest: float
    highest: float
    risks: tuple[str, ...]
    action: ActionBand | None

    @property
    def totals(self) -> str:
        return totals_text(self.lowest, self.highest)


def risk_lines(card: Definition, most: int = 20) -> list[RiskLine]:
    """Return total, risk and action in about `most` lines, for the totals that a patient can have.

    Totals that share a line show the range of their risks. No line crosses an action band or the threshold.
    """
    if not card.risk_table and not card.actions:
        return []
    totals = card.reachable_totals
    by_total = card.risk_of(totals) if card.risk_table else np.empty((len(totals), 0))
    texts = [tuple(map(percent, row)) for row in by_total]
    runs = [run for run, (_, alike) in enumerate(groupby(texts)) for _ in alike]
    width = -(-(runs[-1] + 1) // most)
    alert = card.threshold.total if card.threshold else totals[0]

    def section(position: int) -> tuple[ActionBand | None, bool]:
        return card.action_of(totals[position]), totals[position] >= alert

    lines = []
    for (action, _), members in groupby(range(len(totals)), section):
        span = list(members)
        steps = [(runs[position] - runs[span[0]]) // width for position in span]
        for step in sorted(set(steps)):
            shared = [position for position, at in zip(span, steps, strict=True) if at == step]
            risks = tuple(map(_range_text, by_total[shared].T))
            lines.append(RiskLine(totals[shared[0]], totals[shared[-1]], risks, action))
    return lines


def _range_text(risks: Floats) -> str:
    least, most = percent(risks.min()), percent(risks.max())
    return least if least == most else f"{least} to {most}"


def _sign_rows(card: Definition) -> Rows:
    """Give each measurement one line, as in "Heart rate 40 or less; 131 or more"."""
    lines: dict[str, str] = {}
    for sign in card.signs:
        titles = (card.all_inputs[name].title for name in sign.variables)
        title = next((each for each in titles if sign.words.startswith((f"{each} ", f"{each}:"))), sign.words)
        rest = sign.words.removeprefix(title).lstrip(": ")
        lines[title] = f"{lines[title]}; {rest}" if title in lines and rest else lines.get(title, sign.words)
    heading = f"Danger signs. Any one, whatever the total: {card.danger_action}"
    return [(heading,), *((line,) for line in lines.values())] if lines else []


def item_lines(item: Item) -> list[tuple[str, str]]:
    lines = [(band.text, str(band.points)) for band in item.bands]
    if isinstance(item, RatioItem):
        lines.insert(0, (" / ".join(item.inputs[name].title for name in item.ratio) + ":", ""))
    elif isinstance(item, CountItem) and item.is_checklist:
        lines = [(f"[ ] {text}", "1") for text in item.texts]
    elif isinstance(item, CountItem):
        ticks = [(f"[ ] {text}", "") for text in item.texts]
        lines = ticks + [(f"{text} ticked", points) for text, points in lines]
    elif isinstance(item, HighestItem):
        for band, each in enumerate(item.highest):
            lines[band] = (each.words(item.inputs, named=each.variable != item.variable), str(each.points))
        if len(item.highest) > 1:
            lines.insert(0, ("the highest of:", ""))
    if item.missing is None:
        return [*lines, ("not recorded", "no total")]
    if isinstance(item, CountItem | HighestItem):
        if item.missing <= item.min_points:
            return [*lines, ("not recorded: score what is known", "")]
        return [*lines, ("not recorded: the nearest possible score to", str(item.missing))]
    return [*lines, ("not recorded", str(item.missing))]


def _item_rows(card: Definition) -> Rows:
    rows: Rows = [("Item", "Band", "Points")]
    for item in card.items:
        rows += [("" if at else item.heading, *line) for at, line in enumerate(item_lines(item))]
    return rows


def _risk_rows(card: Definition) -> Rows:
    headings = card.outcome.risk_headings if card.risk_table else ()
    total = "Total, if no danger sign" if card.signs else "Total"
    rows: Rows = [(total, *headings, *(["Action"] if card.actions else []))]
    previous = None
    for line in risk_lines(card, most=12):
        action = line.action
        words = ": ".join(filter(None, (action.name, action.action))) if action and action != previous else ""
        rows.append((line.totals, *line.risks, *([words] if card.actions else [])))
        previous = action
    return rows if len(rows) > 1 else []


def _text_table(rows: Rows, right: int | None, wrap: int) -> str:
    wrapped = [[textwrap.wrap(cell, wrap) or [""] for cell in row] for row in rows]
    lines = [line for row in wrapped for line in zip_longest(*row, fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(max(map(len, wrapped[0])), tuple("-" * width for width in widths))
    align = [str.rjust if at == right else str.ljust for at in range(len(widths))]
    padded = (
        [pad(cell, width) for pad, cell, width in zip(align, line, widths, strict=True)] for line in lines
    )
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def _head(card: Definition) -> list[str]:
    totals = totals_text(card.reachable_totals[0], card.reachable_totals[-1])
    scope = f"Only for: {card.scope.words}" if card.scope else ""
    return list(filter(None, [card.origin.warning, f"{card.title} ({totals} points)", scope]))


def as_text(card: Definition) -> str:
    tables = [(_sign_rows(card), None, 100), (_item_rows(card), 2, 44), (_risk_rows(card), None, 44)]
    return "\n\n".join(["\n".join(_head(card)), *(_text_table(*table) for table in tables if table[0])])


def _html_table(rows: Rows) -> str:
    def line(tag: str, row: tuple[str, ...]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in row) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def as_html(card: Definition) -> str:
    tables = "".join(_html_table(rows) for rows in (_item_rows(card), _risk_rows(card)) if rows)
    first, *others = map(escape, _head(card))
    head = f"<p><strong>{first}</strong></p>" + "".join(f"<p>{line}</p>" for line in others)
    signs = _html_table(_sign_rows(card)) if card.signs else ""
    return (
        f'{head}{signs}<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start">{tables}</div>'
    )
