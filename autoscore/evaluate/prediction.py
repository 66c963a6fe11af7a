"""What one card, score or model says of each patient."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from autoscore.card.cells import Floats, Mask
from autoscore.card.scorecard import Scorecard
from autoscore.card.tables import Patients
from autoscore.data.columns import Rows


@dataclass(frozen=True, eq=False)
class Prediction:
    """A score per row, where higher is sicker and NaN is none.

    `risk` has a column per `outcome.risk_columns`. `complete` marks the rows that had every input, and
    `refused` those with a value that was refused and so counted as not recorded. `danger` marks those with a
    danger sign, if the card has any.
    """

    name: str
    label: str
    score: Floats
    risk: Floats | None = None
    kind: Literal["scorecard", "published", "column", "model"] = "model"
    note: str = ""
    complete: Mask | None = None
    refused: Mask | None = None
    danger: Mask | None = None

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Rows) -> Self:
        by_row: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **by_row)

    def alerting(self) -> Self:
        """Return the score as alerts see it: a danger sign passes every threshold, even without a total."""
        if self.danger is None:
            return self
        return replace(self, score=np.where(self.danger, np.inf, self.score), danger=None)


def card_prediction(
    card: Scorecard, table: Patients, name: str = "scorecard", *, label: str = ""
) -> Prediction:
    """Score a table for evaluation: a refused value counts as not recorded, and `note` says how many did."""
    tally = card.tally(table)
    totals, counts = tally.totals, tally.refused_counts
    listed = ", ".join(f"{variable} {count:,}" for variable, count in counts.items())
    note = f"{sum(counts.values()):,} refused value(s) counted as not recorded ({listed})." if counts else ""
    return Prediction(
        name,
        label or ("Scorecard" if name == "scorecard" else name),
        totals,
        card.risk_of(totals) if card.risk_table else None,
        "scorecard",
        note,
        refused=np.any([tally.item_refused(at) for at in range(len(card.items))], axis=0) if counts else None,
        danger=tally.danger if card.danger_signs else None,
    )
