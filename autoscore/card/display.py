"""The card as a table, for a terminal or a notebook."""

import textwrap
from html import escape
from itertools import groupby, zip_longest
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from autoscore.card.cells import Floats
from autoscore.card.conditions import Criterion
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.items import Item
from autoscore.card.risk import ActionBand, Outcome, RiskRow, Threshold, percent, totals_text

Rows = list[tuple[str, ...]]


class Printable(Protocol):
    """What the views need of a `Scorecard`, which imports them."""

    @property
    def outcome(self) -> Outcome: ...
    @property
    def items(self) -> tuple[Item, ...]: ...
    @property
    def actions(self) -> tuple[ActionBand, ...]: ...
    @property
    def threshold(self) -> Threshold | None: ...
    @property
    def risk_table(self) -> tuple[RiskRow, ...]: ...
    @property
    def danger_action(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def possible_totals(self) -> list[float]: ...
    @property
    def signs(self) -> tuple[Criterion, ...]: ...
    @property
    def scope(self) -> Criterion | None: ...
    def risk_of(self, totals: ArrayLike) -> Floats: ...
    def action_of(self, total: float) -> ActionBand | None: ...


class RiskLine(NamedTuple):
    """One printed line of the risk table."""

    lowest: float
    highest: float
    risks: tuple[str, ...]
    action: ActionBand | None

    @property
    def totals(self) -> str:
        return totals_text(self.lowest, self.highest)


def risk_lines(card: Printable, most: int = 20) -> list[RiskLine]:
    """Return total, risk and action in about `most` lines.

    Totals that share a line show the range of their risks. No line crosses an action band or the threshold.
    """
    if not card.risk_table and not card.actions:
        return []
    totals = card.possible_totals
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


def _sign_rows(card: Printable) -> Rows:
    heading = f"Danger signs. Any one, whatever the total: {card.danger_action}"
    return [(heading,), *((sign.words,) for sign in card.signs)] if card.signs else []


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


def _item_rows(card: Printable) -> Rows:
    rows: Rows = [("Item", "Band", "Points")]
    for item in card.items:
        rows += [("" if at else item.heading, *line) for at, line in enumerate(item_lines(item))]
    return rows


def _risk_rows(card: Printable) -> Rows:
    headings = card.outcome.risk_headings if card.risk_table else ()
    rows: Rows = [
        (
            "Total, if no danger sign" if card.signs else "Total",
            *headings,
            *(["Action"] if card.actions else []),
        )
    ]
    previous = None
    for line in risk_lines(card, most=12):
        action = line.action
        words = ": ".join(filter(None, (action.name, action.action))) if action and action != previous else ""
        rows.append((line.totals, *line.risks, *([words] if card.actions else [])))
        previous = action
    return rows if len(rows) > 1 else []


def _text_table(rows: Rows, right: int | None = None, wrap: int = 44) -> str:
    wrapped = [[textwrap.wrap(cell, wrap) or [""] for cell in row] for row in rows]
    lines = [line for row in wrapped for line in zip_longest(*row, fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(max(map(len, wrapped[0])), tuple("-" * width for width in widths))
    align = [str.rjust if at == right else str.ljust for at in range(len(widths))]
    padded = (
        [pad(cell, width) for pad, cell, width in zip(align, line, widths, strict=True)] for line in lines
    )
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def _points_range(card: Printable) -> str:
    lowest, highest = card.possible_totals[0], card.possible_totals[-1]
    return f"({lowest}{' to ' if lowest < 0 else '-'}{highest} points)"


def _scope_text(card: Printable) -> str:
    return f"Only for: {card.scope.words}" if card.scope else ""


def as_text(card: Printable) -> str:
    parts = [f"{card.title} {_points_range(card)}\n{_scope_text(card)}".rstrip()]
    if signs := _sign_rows(card):
        parts.append(_text_table(signs, wrap=88))
    parts.append(_text_table(_item_rows(card), right=2))
    if risks := _risk_rows(card):
        parts.append(_text_table(risks))
    return "\n\n".join(parts)


def _html_table(rows: Rows) -> str:
    def line(tag: str, row: tuple[str, ...]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in row) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def as_html(card: Printable) -> str:
    tables = "".join(_html_table(rows) for rows in (_item_rows(card), _risk_rows(card)) if rows)
    scope = f"<p>{escape(_scope_text(card))}</p>" if card.scope else ""
    signs = _html_table(_sign_rows(card)) if card.signs else ""
    return (
        f"<p><strong>{escape(card.title)}</strong> {_points_range(card)}</p>{scope}{signs}"
        f'<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start">{tables}</div>'
    )
