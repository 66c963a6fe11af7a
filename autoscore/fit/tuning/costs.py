"""What each of a clinician's edits costs, on the development rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from autoscore.card.scorecard import Scorecard
from autoscore.evaluate.calibration import equal_groups
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.targets import ranking_targets
from autoscore.fit.items import column_totals
from autoscore.fit.tuning.edits import Edits
from autoscore.fit.tuning.tuner import Tuner

BEFORE, AFTER = "Before", "After all edits"


def edit_costs(tuner: Tuner, edits: Edits, card: Scorecard) -> pd.DataFrame:
    """Judge the parent, the parent with each item's edit alone, and the `card` that has them all.

    `estimate` is the AUROC, mean AUROC or Harrell's C, and `change` is that less the parent's.
    `calibration_error` is the mean gap between predicted and observed risk, over up to ten groups of totals.
    """
    singly = [(words, tuner.apply(alone)) for words, alone in _one_at_a_time(tuner, edits)]
    cards = [(BEFORE, tuner.parent), *singly, (AFTER, card)]
    table = pd.DataFrame([{"edit": words, **_figures(tuner, each)} for words, each in cards])
    table.insert(2, "change", table["estimate"] - table["estimate"].iloc[0])
    return table


def _one_at_a_time(tuner: Tuner, edits: Edits) -> Iterator[tuple[str, Edits]]:
    # Items keep their place, and stay kept if the edits say so.
    wanted = {item.variable: item for item in edits.item}
    unedited = {
        item.variable: item.replace(keep_points=wanted.get(item.variable, item).keep_points)
        for item in Edits.of(tuner.parent).item
    }
    for item, change in zip(edits.item, tuner.changes(edits), strict=True):
        if change.edits:
            alone = unedited | {item.variable: item}
            yield f"{item.variable}: {'; '.join(change.edits)}", Edits(item=tuple(alone.values()))
    for name in unedited:
        if name not in wanted and len(unedited) > 1:
            yield (
                f"{name}: dropped",
                Edits(item=tuple(item for item in unedited.values() if item.variable != name)),
            )


def _figures(tuner: Tuner, card: Scorecard) -> dict[str, float]:
    totals = column_totals(card.items, tuner.columns)
    weights = np.ones(len(totals)) if tuner.weights is None else tuner.weights
    ranks = rank(totals)
    groups = equal_groups(ranks, 10)[ranks.codes]
    briers, errors = [], []
    for target in ranking_targets(tuner.observed):
        shares = weights if target.weights is None else weights * target.weights
        gaps = (target.risk(card.risk_of(totals)) if card.risk_table else np.nan) - target.event
        briers.append(np.average(gaps**2, weights=shares))
        errors.append(np.abs(np.bincount(groups, gaps * shares)).sum() / shares.sum())
    return {
        "estimate": discrimination(tuner.observed, totals, tuner.weights),
        "brier": float(np.mean(briers)),
        "calibration_error": float(np.mean(errors)),
        "highest_total": card.max_total,
    }
