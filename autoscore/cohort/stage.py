"""The patients who can be scored at one moment, and what has been measured by then.

A measure has its value at triage, and its first, last, mean and count in the ED and in the first day on the
ward. A value belongs to the period in which it became known. First and last go by when it was taken.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.cohort.extract import HOUR, Extract, Moment
from autoscore.cohort.measurements import LARGEST, SCALE, ChartedMeasure
from autoscore.data.columns import Declared

_PERIODS: dict[Moment, str] = {
    "triage": "known <= triage",
    "ed": "known <= ed",
    "ward": "known > coalesce(ed, triage) AND known <= ward",
}
PLACES = {"ed": "in the ED", "ward": "on the ward"}

# Time and value are packed in one integer, so that a plain min or max finds the first or last value.
_HALF = LARGEST * SCALE + 1
_LATEST = 2**62 // _HALF - 1


@dataclass(frozen=True, eq=False)
class StageRows:
    """Four tables with the same rows, in order of arrival.

    Attributes
    ----------
    name : str
        The stage.
    visits : DataFrame
        `visit_id` and `patient_id` and, where known, `arrival`, `period` and `triage_level`.
    predictors : DataFrame
        What is known by this moment.
    vitals : DataFrame
        Age and the latest vital signs, as published scores read them.
    outcomes : DataFrame
        1, 0, or NaN where the outcome is unknown or came before this moment.
    declared : dict
        What each predictor is, to give as an estimator's `columns`.
    """

    name: str
    visits: pd.DataFrame
    predictors: pd.DataFrame
    vitals: pd.DataFrame
    outcomes: pd.DataFrame
    declared: dict[str, Declared]

    def eligible(self, outcome: str) -> NDArray[np.intp]:
        """Return the positions of the rows on which an outcome can be predicted and checked.

        Parameters
        ----------
        outcome : str
            A column of `outcomes`.
        """
        return np.flatnonzero(self.outcomes[outcome].notna())


@dataclass(frozen=True, eq=False)
class Sequences:
    """Each row's latest sets of observations, oldest first.

    Attributes
    ----------
    names : tuple of str
        The vital signs, and then `hours_before` the stage's moment.
    values : ndarray
        Rows × steps × `names`, padded with NaN.
    lengths : ndarray
        The number of sets in each row.
    """

    names: tuple[str, ...]
    values: NDArray[np.float32]
    lengths: NDArray[np.int64]


def observation_sequences(
    extract: Extract, vitals: list[ChartedMeasure], stage: str, steps: int, rows: NDArray[np.intp] | None
) -> Sequences:
    """Gather the vital signs known by a stage's moment, for the given positions among its rows."""
    names = (*(each.name for each in vitals), "hours_before")
    ranked = f"""SELECT visit, moment, row_number() OVER (ORDER BY arrival, visit_id) - 1 AS position
                 FROM {extract.joined((), stage)}"""
    if rows is None:
        rows = np.arange(extract.value(f"SELECT count(*) FROM {extract.joined((), stage)}"))
    values = np.full((len(rows), steps, len(names)), np.nan, np.float32)
    if not vitals:
        return Sequences(names, values, np.zeros(len(rows), np.int64))
    extract.register("asked", pd.DataFrame({"position": rows, "place": np.arange(len(rows))}))
    measures = ", ".join(f"coalesce(max({each.column}) / {SCALE}, 'nan')::FLOAT" for each in vitals)
    sets = extract.run(
        f"""SELECT place, row_number() OVER (PARTITION BY place ORDER BY taken DESC) AS back,
                {measures}, ((moment - taken) / {HOUR})::FLOAT
            FROM vitals JOIN ({ranked}) USING (visit) JOIN asked USING (position)
            WHERE known <= moment GROUP BY place, moment, taken QUALIFY back <= {steps}"""
    ).df()
    place = sets["place"].to_numpy()
    lengths = np.bincount(place, minlength=len(rows))
    values[place, lengths[place] - sets["back"].to_numpy()] = sets.iloc[:, 2:].to_numpy(np.float32)
    return Sequences(names, values, lengths)


def packed(seconds: str, value: str) -> str:
    """Return SQL for an integer that sorts by time, then by value."""
    return f"least({seconds}, {_LATEST}) * {2 * _HALF} + {_HALF} + {value}"


def unpacked(number: str) -> str:
    return f"({number} % {2 * _HALF} - {_HALF})"


def add_summaries(extract: Extract, measured: list[ChartedMeasure], stage: Moment) -> None:
    """Add the variables of one stage. At triage there are only vital signs and what else was taken there."""
    at_triage = {name for table in extract.layout.measurements if table.at_triage for name in table.measures}
    for family in ("vitals", "results"):
        members = [each for each in measured if each.family == family]
        if stage == "triage":
            members = [each for each in members if family == "vitals" or each.name in at_triage]
        if members and stage in extract.stages:
            _summarise(extract, family, members, stage)


def _summarise(extract: Extract, family: str, members: list[ChartedMeasure], stage: Moment) -> None:
    part, columns = f"{stage}_{family}", []
    for each in members:
        for summary, sql in _summaries(each, stage).items():
            column = f"{stage}_{each.column}_{summary}"
            columns.append(f"{sql} AS {column}")
            name, label = f"{stage}_{each.name}_{summary}", f"{each.label}, {summary} {PLACES.get(stage)}"
            if stage == "triage":
                name, label = each.name, each.label
            if summary == "count":
                count = f"CASE WHEN {stage} IS NOT NULL THEN coalesce({column}, 0) END"
                label = f"{each.label}, times measured {PLACES[stage]}"
                extract.add(name, label, stage, count, part, measurement="none")
            else:
                extract.add(name, label, stage, column, part, **each.description)
    # A view, since these are the widest parts and each result reads them only once.
    extract.run(
        f"""CREATE VIEW part_{part} AS SELECT visit, {", ".join(columns)}
            FROM {family} JOIN visits USING (visit) WHERE {_PERIODS[stage]} GROUP BY visit"""
    )


def _summaries(each: ChartedMeasure, stage: Moment) -> dict[str, str]:
    key = packed("taken - arrival", each.column)
    first, last = (each.shown(unpacked(f"{end}({key})")) for end in ("min", "max"))
    if stage == "triage":
        return {"last": last}
    count = f"count({each.column})::INTEGER"
    mean = f"round(sum({each.column}::DOUBLE) / {count} / {SCALE}, {min(each.decimals + 1, 4)})"
    return {"first": first, "last": last} | ({} if each.levels else {"mean": mean}) | {"count": count}
