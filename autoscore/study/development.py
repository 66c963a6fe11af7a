"""BRIDGE: see stages.py."""

from typing import Any

from autoscore.evaluate.results import Results
from autoscore.study.stages import compare_card, given_card


def check_developed_on(prepared: Any, card: Any) -> None:
    given_card(prepared.new, card)


def develop(prepared: Any, *, card: Any, progress: Any) -> Results:
    return compare_card(prepared.new, given_card(prepared.new, card), progress=progress)
