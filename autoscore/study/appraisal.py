"""Measuring a card and its rivals on a table, as both `build` and `validate` do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from autoscore.card.names import find_columns
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.data.outcomes import Observed, outcome_in
from autoscore.data.vitals import find_vitals
from autoscore.evaluate.evidence import Evidence, across_outcomes, assess
from autoscore.evaluate.prediction import Prediction


def appraise(
    predictions: Sequence[Prediction],
    table: pd.DataFrame,
    observed: Observed,
    *,
    card: Scorecard | None,
    other_outcomes: Sequence[str] = (),
    **options: Any,
) -> Evidence:
    """Measure the predictions of `table`, at the card's threshold. `options` are those of `assess`."""
    if card:
        options = {
            "threshold": card.threshold,
            "band_cuts": [band.lowest for band in card.actions[1:]],
        } | options
    evidence = assess(predictions, observed, **options)
    if not other_outcomes:
        return evidence
    outcomes = {name: outcome_in(table, Outcome(variable=name), strict=False) for name in other_outcomes}
    side_by_side = across_outcomes(
        predictions, outcomes, patients=options.get("patients"), seed=options.get("seed", 0)
    )
    return replace(evidence, tables=evidence.tables | {"outcomes": side_by_side})


def subgroup_columns(table: pd.DataFrame, asked: Sequence[str] | None, found: Sequence[str]) -> pd.DataFrame:
    """Return the columns to compare groups by: those `asked` for, or else age and those `found`."""
    if asked is None:
        age = find_vitals(table).get("age")
        asked = [*([age.column] if age else []), *sorted(found, key=lambda name: "sex" not in name.lower())]
    return table.iloc[:, find_columns(table.columns, list(dict.fromkeys(asked)))]
