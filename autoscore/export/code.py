"""The card as JavaScript and as Python, each one file with no dependencies."""

import json
from collections.abc import Callable
from typing import Any

from autoscore.card.scorecard import Scorecard
from autoscore.export.rules import card_rules, opening_comment
from autoscore.export.templates import render

_WIDTH = 100


def javascript(card: Scorecard) -> str:
    """Return an ES module that exports `score(patient)`."""
    rules = _literal(card_rules(card), json.dumps, "  ")
    return render("code/score.js.j2", heading=opening_comment(card), rules=rules)


def typescript_declarations(card: Scorecard) -> str:
    """Return the declaration file that goes beside the module."""
    return render("code/score.d.ts.j2", heading=opening_comment(card), card=card, quoted=json.dumps)


def python(card: Scorecard) -> str:
    """Return a module that offers `score(patient)`."""
    rules = _literal(card_rules(card), ascii, "    ")
    points = "int" if card.step == 1 else "float"
    return render("code/score.py.j2", heading=opening_comment(card), rules=rules, points=points)


def _literal(value: Any, write: Callable[[Any], str], step: str, indent: str = "") -> str:
    """Write data with `write`, which escapes all text, keeping what fits on one line."""
    line = write(value)
    if not isinstance(value, dict | list | tuple) or len(indent + line) <= _WIDTH - 20:
        return line
    inner = indent + step
    if isinstance(value, dict):
        members = [f"{write(key)}: {_literal(each, write, step, inner)}" for key, each in value.items()]
    else:
        members = [_literal(each, write, step, inner) for each in value]
    lines = [""]
    for member in members:
        if lines[-1] and (isinstance(value, dict) or len(inner + lines[-1] + member) > _WIDTH):
            lines.append("")
        lines[-1] += f"{member}, "
    return "\n".join([line[0], *(inner + text.rstrip() for text in lines), indent + line[-1]])
