"""The scorecard."""

import warnings
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card import display, storage
from autoscore.card.cells import Floats, Mask
from autoscore.card.definition import Definition
from autoscore.card.errors import RefusedValueWarning
from autoscore.card.tables import Patients
from autoscore.card.tally import Tally, Texts, nullable


class Scorecard(Definition):
    """A point score: items to add up, and the risk and action that go with each total. It is immutable.

    Parameters
    ----------
    name, population : str
        The title, and who the card is for.
    outcome : Outcome or dict
        What the card predicts.
    inputs : sequence of dict
        The columns that expressions read, other than those that are items themselves.
    items : sequence of dict
        Each is a column of numbers or levels, a `ratio`, a `count` of conditions, or the `highest` of them.
    danger_signs : sequence of dict
        Conditions that raise an alert whatever the total. They change no total or risk.
    danger_action : str
        The action for a patient who has a danger sign.
    applies_to : dict, optional
        A condition. A patient for whom it is false gets no total.
    actions, threshold, risk_table
        What to do at each total, the lowest total that alerts, and the risk at each total.
    origin, development
        How the card was made, and summaries of the patients that it was made on.

    Examples
    --------
    >>> card = Scorecard(items=[
    ...     {"variable": "pulse", "cuts": [91, 131], "points": [0, 1, 3], "missing": 0, "accepted": [0, 350]},
    ...     {"variable": "oxygen", "groups": [["no"], ["yes"]], "points": [0, 2], "missing": 0},
    ... ], danger_signs=[{"variable": "pulse", "at_most": 40}])
    >>> card.total({"pulse": 131, "oxygen": True}).tolist()
    [5]
    >>> card.explain({"pulse": 30, "oxygen": "no"})[["total", "alert", "danger_signs"]]
       total  alert      danger_signs
    0      0   True  pulse 40 or less
    >>> card.explain({"pulse": -999, "oxygen": "no"})["refused"].item()
    'pulse is -999, outside the accepted range (0 to 350)'
    """

    def points(self, patients: Patients) -> pd.DataFrame:
        """Return each item's points. `patients` is as for `total`, and so is a refusal."""
        return self._warned_tally(patients).points()

    def total(self, patients: Patients) -> "pd.Series[Any]":
        """Return each patient's total. A row with a refused value gets none, with a warning that names it.

        Parameters
        ----------
        patients : DataFrame, list of dict, or dict
            A pandas, polars or Arrow table, or one patient's values. Columns are matched by name.
        """
        tally = self._warned_tally(patients)
        return pd.Series(nullable(tally.sums, tally.unscored), index=tally.index, name="total")

    def risk(self, patients: Patients) -> "pd.Series[float] | pd.DataFrame":
        """Return each patient's risk: a Series, or a column per grade or horizon. `patients` is as for `total`."""
        tally = self._warned_tally(patients)
        risks = self.risk_of(np.where(tally.unscored, np.nan, tally.sums))
        table = pd.DataFrame(risks, index=tally.index, columns=self.outcome.risk_columns)
        return table["risk"] if self.outcome.kind == "binary" else table

    def explain(self, patients: Patients) -> pd.DataFrame:
        """Return each patient's result, and what stands behind it. `patients` is as for `total`.

        Returns
        -------
        DataFrame
            `total`, the risks and `action`; `alert`, the `danger_signs` present, and the inputs lacking for
            `unchecked_signs`; the items `not_recorded`, and the `lowest_total` and `highest_total` once they
            are filled; and why a row was `refused`.
        """
        tally = self.tally(patients)
        totals, refused = np.where(tally.unscored, np.nan, tally.sums), tally.refused
        columns: dict[str, Any] = {"total": nullable(tally.sums, tally.unscored)}
        if self.risk_table:
            columns.update(zip(self.outcome.risk_columns, self.risk_of(totals).T, strict=True))
        if self.actions or self.danger_signs:
            columns["action"] = self._action_names(totals, tally.danger)
        lowest, highest = tally.possible_totals()
        columns |= {
            "alert": self.alerts(tally),
            "danger_signs": tally.sign_words(),
            "unchecked_signs": tally.unchecked_names(),
            "not_recorded": tally.missing_names(),
            "lowest_total": nullable(lowest, refused),
            "highest_total": nullable(highest, refused),
            "refused": tally.reasons(),
        }
        return pd.DataFrame(columns, index=tally.index)

    def tally(self, patients: Patients) -> Tally:
        """Look patients up on every item, for code that evaluates the card."""
        return Tally(self, patients)

    def alerts(self, tally: Tally) -> pd.arrays.BooleanArray:
        """Return who has a danger sign or reaches the threshold; blank where that cannot be told.

        Without a threshold no total is known to be low enough, so the answer is never false.
        """
        danger, unscored = tally.danger, tally.unscored
        if not self.threshold:
            return pd.arrays.BooleanArray(danger, ~danger, copy=True)
        alert = danger | (~unscored & (tally.sums >= self.threshold.total))
        return pd.arrays.BooleanArray(alert, unscored & ~danger, copy=True)

    def _action_names(self, totals: Floats, danger: Mask) -> Texts:
        """Name each patient's action. With a danger sign it is never a routine one."""
        names = []
        for band in [*map(self.action_of, self.possible_totals), None]:
            usual = band.name if band else ""
            urgent = band and self.threshold and band.lowest >= self.threshold.total
            names.append((usual, usual if urgent else self.danger_action))
        return np.array(names, object)[self._positions(totals), danger.view(np.uint8)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the card as JSON, whole or not at all. A file that is there is replaced only if it is a card."""
        storage.save(self, path)

    def to_json(self) -> str:
        """Return the text that `save` writes."""
        return storage.to_json(self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a card that was saved, in this format or an earlier one, or written by hand."""
        return storage.load(cls, path)

    def _warned_tally(self, patients: Patients) -> Tally:
        tally = self.tally(patients)
        if refusal := tally.first_refusal():
            count = sum(tally.refused_counts.values()) + int(tally.outside.sum())
            others = f"{count:,} value(s) refused: such rows get no total. `card.explain` lists them."
            warnings.warn(f"{refusal}. {others}", RefusedValueWarning, stacklevel=3)
        return tally

    def __str__(self) -> str:
        return display.as_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return display.as_html(self)
