"""The card as Markdown tables, for a manuscript."""

from autoscore.card import wording
from autoscore.card.display import risk_lines
from autoscore.card.scorecard import Scorecard
from autoscore.export.templates import render


def markdown(card: Scorecard) -> str:
    return render(
        "code/card.md.j2",
        card=card,
        lines=risk_lines(card, most=40),
        wording=wording,
        plain=wording.markdown_text,
    )
