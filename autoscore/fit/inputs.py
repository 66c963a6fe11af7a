"""BRIDGE: see data/dataset.py and fit/derive.py."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from autoscore.card.errors import Finding, warn_of_concerns
from autoscore.data.dataset import Declarations, as_frame, level_texts, listed
from autoscore.data.dataset import stated_outcome as outcome_from
from autoscore.fit.derive import checked_inputs
from autoscore.fit.settings import CardSettings

__all__ = ["Declarations", "as_frame", "level_texts", "listed", "outcome_from", "warn_of_concerns"]
Inputs = SimpleNamespace


def unknown_outcomes(known: Any) -> list[Finding]:
    message = f"{(~known).sum():,} of {len(known):,} rows have no known outcome, and are left out."
    return [] if known.all() else [Finding("unknown_outcome", "", message)]


def read_inputs(X: Any, y: Any, recipe: CardSettings, outcome: Any, **options: Any) -> Inputs:
    dataset, recipe = checked_inputs(X, y, recipe, outcome, **options)
    known = np.isin(np.arange(len(as_frame(X))), dataset.positions)
    return Inputs(**vars(dataset), recipe=recipe, known=known)


def recipe_from(settings: Mapping[str, Any]) -> CardSettings:
    return CardSettings.of(**settings)
