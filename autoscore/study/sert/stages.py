"""One stage of a hospital's raw tables, as the table of a study."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding
from autoscore.cohort.dictionary import Described
from autoscore.data.columns import Declared
from autoscore.data.splits import Positions, patient_codes
from autoscore.study.cohort import build_cohort
from autoscore.study.settings import Study

if TYPE_CHECKING:
    from autoscore.cohort.cohort import Cohort
    from autoscore.cohort.stage import Sequences, Stage

PATIENT, ARRIVAL, PERIOD = "patient_id", "arrival", "period"


@dataclass(frozen=True, eq=False)
class StageTable:
    """A row per visit. `vitals` are the latest by then, and `sequences` are there only for the LSTM.

    `table` has the patient's number, the predictors, the outcomes, and `date` if there is one to split by.
    """

    table: pd.DataFrame
    dictionary: Described
    date: str | None
    vitals: pd.DataFrame
    sequences: "Sequences | None"
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, cohort: "Cohort", name: str, *, lstm: bool = False) -> Self:
        stage = cohort.stage(name)
        dates = _dates(stage.visits, real=cohort.layout.times == "dates")
        patients = pd.DataFrame({PATIENT: patient_codes(stage.visits[PATIENT])})
        parts = [patients, dates, stage.predictors, stage.outcomes]
        withheld = dict.fromkeys(stage.outcomes.columns, "another outcome") | dict.fromkeys(
            dates.columns, "a date"
        )
        return cls(
            pd.DataFrame({key: cells for part in parts for key, cells in part.items()}, copy=False),
            Described(_declared(stage, cohort.variables(name)), withheld, PATIENT),
            next(map(str, dates), None),
            stage.vitals,
            cohort.sequences(name) if lstm else None,
            cohort.findings,
        )

    @classmethod
    def read(cls, study: Study) -> Self:
        """Link the raw tables that a study names."""
        stage = study.stage or "triage"
        with build_cohort(study.data, study.layout) as cohort:
            return cls.of(cohort, stage, lstm=bool(study.lstm))

    def observations(self, rows: Positions) -> pd.DataFrame:
        """Return these visits' sets of vital signs as the LSTM takes them; `row` is a position in `rows`."""
        assert self.sequences
        lengths = self.sequences.lengths[rows]
        row, step = np.nonzero(np.arange(self.sequences.values.shape[1]) < lengths[:, None])
        sets = pd.DataFrame(self.sequences.values[rows[row], step], columns=self.sequences.names)
        return sets.assign(row=row, hours=-sets["hours_before"]).drop(columns="hours_before")


def _dates(visits: pd.DataFrame, *, real: bool) -> pd.DataFrame:
    """Return the arrivals or, where those are shifted, the first day of the first year that a period names."""
    if real:
        return visits[[ARRIVAL]]
    if PERIOD in visits:
        years = visits[PERIOD].astype(str).str.extract(r"(?<!\d)((?:19|20)\d\d)(?!\d)", expand=False)
        if years.nunique() > 1:
            return pd.to_datetime(years, format="%Y").to_frame(PERIOD)
    return visits[[]]


def _declared(stage: "Stage", variables: pd.DataFrame) -> dict[str, Declared]:
    """On a later card, "Heart rate" alone would be taken for the latest one."""
    taken = variables.query("known_at == 'triage' and vital.fillna('') not in ('', 'age')")["variable"]
    earlier = set(taken) if stage.name != "triage" else set()
    return {
        name: each.replace(label=f"{each.label}, at triage") if name in earlier else each
        for name, each in stage.declared.items()
    }
