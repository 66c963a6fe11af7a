"""The card as a table, for a terminal or a notebook."""

import textwrap
from html import escape
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.risk import ActionBand, percent, totals_text

if TYPE_CHECKING:
    from autoscore.card.scorecard import Scorecard

Rows = list[tuple[str, ...]]


class RiskLine(NamedTuple):
    """One printed line of the risk table."""

    lowest: int
    highest: int
    risks: tuple[str, ...]
    action: ActionBand | None

    @property
    def totals(self) -> str:
        return totals_text(self.lowest, self.highest)


def risk_lines(card: "Scorecard", most: int = 20) -> list[RiskLine]:
    """Return total, risk and action in about `most` lines.

    Totals that share a line show the range of their risks. No line crosses an action band or the threshold.
    """
    if not card.risk_table and not card.actions:
        return []
    totals = range(card.max_total + 1)
    by_total = card.risk_of(totals) if card.risk_table else np.empty((len(totals), 0))
    texts = [tuple(map(percent, row)) for row in by_total]
    runs = [run for run, (_, alike) in enumerate(groupby(texts)) for _ in alike]
    width = -(-(runs[-1] + 1) // most)
    alert = card.threshold.total if card.threshold else 0

    def section(total: int) -> tuple[ActionBand | None, bool]:
        return card.action_of(total), total >= alert

    lines = []
    for (action, _), members in groupby(totals, section):
        span = list(members)
        steps = [(runs[total] - runs[span[0]]) // width for total in span]
        for step in sorted(set(steps)):
            shared = [total for total, at in zip(span, steps, strict=True) if at == step]
            risks = tuple(map(_range_text, by_total[shared].T))
            lines.append(RiskLine(shared[0], shared[-1], risks, action))
    return lines


def _range_text(risks: Floats) -> str:
    least, most = percent(risks.min()), percent(risks.max())
    return least if least == most else f"{least} to {most}"


def _item_rows(card: "Scorecard") -> Rows:
    rows: Rows = [("Item", "Band", "Points")]
    for item in card.items:
        lines = [*item.bands, ("not recorded", "no total" if item.missing is None else item.missing)]
        rows += [("" if at else item.heading, text, str(points)) for at, (text, points) in enumerate(lines)]
    return rows


def _risk_rows(card: "Scorecard") -> Rows:
    headings = card.outcome.risk_headings if card.risk_table else ()
    rows: Rows = [("Total", *headings, *(["Action"] if card.actions else []))]
    previous = None
    for line in risk_lines(card, most=12):
        action = line.action
        words = ": ".join(filter(None, (action.name, action.action))) if action and action != previous else ""
        rows.append((line.totals, *line.risks, *([words] if card.actions else [])))
        previous = action
    return rows if len(rows) > 1 else []


def _text_table(rows: Rows, right: int | None = None) -> str:
    wrapped = [[textwrap.wrap(cell, 44) or [""] for cell in row] for row in rows]
    lines = [line for row in wrapped for line in zip_longest(*row, fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(max(map(len, wrapped[0])), tuple("-" * width for width in widths))
    align = [str.rjust if at == right else str.ljust for at in range(len(widths))]
    padded = (
        [pad(cell, width) for pad, cell, width in zip(align, line, widths, strict=True)] for line in lines
    )
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def as_text(card: "Scorecard") -> str:
    parts = [f"{card.title} (0-{card.max_total} points)", _text_table(_item_rows(card), right=2)]
    if risks := _risk_rows(card):
        parts.append(_text_table(risks))
    return "\n\n".join(parts)


def _html_table(rows: Rows) -> str:
    def line(tag: str, row: tuple[str, ...]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in row) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def as_html(card: "Scorecard") -> str:
    tables = "".join(_html_table(rows) for rows in (_item_rows(card), _risk_rows(card)) if rows)
    return (
        f"<p><strong>{escape(card.title)}</strong> (0-{card.max_total} points)</p>"
        f'<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start">{tables}</div>'
    )
