"""The patients who can be scored at one moment, and what is known of them by then."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.cohort.database import HOUR
from autoscore.cohort.extract import Extract
from autoscore.cohort.measures import SCALE, Quantity
from autoscore.cohort.selection import joined
from autoscore.data.columns import Declared


@dataclass(frozen=True, eq=False)
class Stage:
    """Four tables with the same rows, in order of arrival.

    `visits` has `visit_id` and `patient_id` and, where known, `arrival`, `period` and `triage_level`. `vitals` has
    age and the latest vital signs, as published scores read them. `outcomes` are 1, 0, or NaN where the outcome
    is unknown or came before this moment.
    """

    name: str
    visits: pd.DataFrame
    predictors: pd.DataFrame
    vitals: pd.DataFrame
    outcomes: pd.DataFrame
    declared: dict[str, Declared]

    def eligible(self, outcome: str) -> NDArray[np.intp]:
        """Return the positions of the rows on which an outcome can be predicted and checked."""
        return np.flatnonzero(self.outcomes[outcome].notna())


@dataclass(frozen=True, eq=False)
class Sequences:
    """Each row's latest sets of observations, oldest first. `values` is rows × steps × `names`, padded with NaN."""

    names: tuple[str, ...]
    values: NDArray[np.float32]
    lengths: NDArray[np.int64]


def observation_sequences(
    extract: Extract, vitals: list[Quantity], stage: str, steps: int, rows: NDArray[np.intp] | None
) -> Sequences:
    """Gather the vital signs known by a stage's moment, for the given positions among its rows."""
    database, names = extract.database, (*(each.name for each in vitals), "hours_before")
    ranked = f"""SELECT visit, {stage} AS moment, row_number() OVER (ORDER BY arrival, visit_id) - 1 AS position
                 FROM {joined(extract, (), stage)}"""
    if rows is None:
        rows = np.arange(database.value(f"SELECT count(*) FROM {joined(extract, (), stage)}"))
    values = np.full((len(rows), steps, len(names)), np.nan, np.float32)
    if not vitals:
        return Sequences(names, values, np.zeros(len(rows), np.int64))
    database.register("asked", pd.DataFrame({"position": rows, "place": np.arange(len(rows))}))
    measures = ", ".join(f"coalesce(max({each.column}) / {SCALE}, 'nan')::FLOAT" for each in vitals)
    sets = database.frame(
        f"""SELECT place, row_number() OVER (PARTITION BY place ORDER BY taken DESC) AS back,
                {measures}, ((moment - taken) / {HOUR})::FLOAT
            FROM vitals JOIN ({ranked}) USING (visit) JOIN asked USING (position)
            WHERE known <= moment GROUP BY place, moment, taken QUALIFY back <= {steps}"""
    )
    place = sets["place"].to_numpy()
    lengths = np.bincount(place, minlength=len(rows))
    values[place, lengths[place] - sets["back"].to_numpy()] = sets.iloc[:, 2:].to_numpy(np.float32)
    return Sequences(names, values, lengths)
