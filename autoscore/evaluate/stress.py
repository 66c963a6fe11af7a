"""The stress test: what a card says of the invented patients of scores/stress_test.toml."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats, number_text
from autoscore.card.errors import Finding
from autoscore.card.inputs import Input, LevelInput
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Tally
from autoscore.card.units import catalogue, score_data
from autoscore.data.vitals import measurement_named, step_among
from autoscore.evaluate.names import in_words


@dataclass(frozen=True, eq=False)
class _Reader:
    """One of a card's inputs, and the values that it read in real patients."""

    input: Input
    seen: Floats

    @property
    def measurement(self) -> str:
        own = self.input
        named = own.variable if own.variable in catalogue() else measurement_named(own.variable, own.label)
        return own.measurement or named

    @property
    def typical(self) -> Any:
        """The median, or the commonest level."""
        if not isinstance(self.input, LevelInput):
            return np.quantile(self.seen, 0.5, method="lower") if len(self.seen) else None
        listed = self.seen[self.seen >= 0].astype(np.intp)
        return self.input.levels[np.bincount(listed).argmax()] if len(listed) else None

    def cell(self, values: Mapping[str, Any]) -> Any:
        """Return a patient's value in this input's unit or levels; None if there is none, or no way to tell."""
        own, value = self.input, values.get(self.measurement)
        if value is None:
            return None
        known = catalogue()[self.measurement]
        if isinstance(own, LevelInput):
            meaning = step_among(known)
            return next((at for at in own.levels if meaning(own.level_labels.get(at, at)) == value), None)
        # An unstated unit is the one in which the real patients look typical.
        middle = self.typical or 0
        units = [each.unit for each in known.scales if each.typical[0] <= middle <= each.typical[1]]
        unit = own.unit or (units[0] if len(units) == 1 else "")
        if not known.scales or (number := known.in_unit(value, unit)) is None:
            return None
        if known.key == "age" and len(self.seen):
            number = np.clip(number, *np.quantile(self.seen, [0.05, 0.95]))
        return round(float(number), 2 if own.decimals is None else own.decimals)

    def words(self, cell: Any) -> str:
        text = self.input.level_text(cell) if isinstance(self.input, LevelInput) else number_text(cell)
        return f"{self.input.title} {text} {self.input.unit}".strip().replace(" %", "%")


def stress_table(card: Scorecard, real: Tally) -> pd.DataFrame:
    """Score each invented patient. `real` patients supply the inputs of which the file says nothing.

    `reads` is what the card sees of the values that set the patient apart, and `unread` names the rest.
    A patient with a danger sign is given no risk, as on the card.
    """
    invented = score_data("stress_test")
    readers = {
        name: _Reader(each, real.values(name)[np.isfinite(real.values(name))])
        for name, each in card.all_inputs.items()
    }
    ordinary = {name: each.typical for name, each in readers.items()} | _cells(readers, invented["ordinary"])
    lines, rows = [], []
    for state in ("sick", "well"):
        for patient, values in invented[state].items():
            cells = _cells(readers, values)
            read = {readers[name].measurement for name in cells}
            reads = "; ".join(readers[name].words(cell) for name, cell in cells.items())
            unread = "; ".join(catalogue()[key].label for key in values if key not in read)
            lines.append({"patient": patient, "state": state, "reads": reads, "unread": unread})
            rows.append(ordinary | cells)
    said = card.explain(pd.DataFrame(rows, dtype=object))
    if card.danger_signs:  # With no threshold, a scored patient who has no sign is let pass.
        said.loc[said["alert"].isna() & said["total"].notna(), "alert"] = False
    risks = said.filter(card.outcome.risk_columns).mask(said["danger_signs"] != "", axis=0)
    return pd.concat(
        [pd.DataFrame(lines), said[["danger_signs", "alert", "total"]], risks, said["refused"]], axis=1
    )


def _cells(readers: Mapping[str, _Reader], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: cell for name, each in readers.items() if (cell := each.cell(values)) is not None}


def stress_findings(table: pd.DataFrame) -> Iterator[Finding]:
    """Name the sick patients whom the card can see, and still lets pass."""
    seen = table[(table["state"] == "sick") & (table["reads"] != "")]
    if len(missed := seen[~seen["alert"].fillna(True)]):
        names = in_words([f"{row.patient} ({row.reads})" for row in missed.itertuples()])
        message = f"In the stress test, the card reads what is wrong and still raises no alert for: {names}."
        yield Finding("stress_missed", "", message, concern=True)
