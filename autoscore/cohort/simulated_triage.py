"""The simulated visits as a tidy table of what is known at triage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.cohort.simulation import COMPLAINTS, DAY, OPENS, Array

SIGNS = ("heart_rate", "resp_rate", "sbp", "dbp", "temperature_c", "spo2")
ARRIVAL_MODES = ("ambulance", "walk-in", "transfer", "transfer")


def triage_table(visits: pd.DataFrame) -> pd.DataFrame:
    """Return one row per visit, with `admitted` as its only outcome."""
    arrival = clock_time(visits["arrival"])
    by_patient = visits.groupby("patient")
    # A condition is on record once an earlier visit has been coded.
    coded = by_patient.cumcount() > 0
    return pd.DataFrame(
        {
            "visit_id": identifiers("V", np.arange(len(visits))),
            "patient_id": identifiers("P", visits["patient"]),
            "arrival": arrival,
            "age": _age(pd.DatetimeIndex(clock_time(visits["born"])), pd.DatetimeIndex(arrival)),
            "sex": named(("female", "male"), visits["male"]),
            "arrival_mode": named(ARRIVAL_MODES, visits["arrival_mode"]),
            "complaint": named(list(COMPLAINTS), visits["complaint"]),
            **{name: visits[name] for name in SIGNS},
            "on_oxygen": visits["on_oxygen"].astype(int),
            "acvpu": named("ACVPU", visits["acvpu"]),
            "visits_365d": _in_past_year(visits, np.ones(len(visits), bool), "arrival"),
            "admissions_365d": _in_past_year(visits, visits["admitted"].to_numpy(), "departure"),
            **{name: (visits[name] & coded).astype(int) for name in ("heart_failure", "diabetes", "cancer")},
            "triage_level": visits["triage_level"],
            "admitted": visits["admitted"].astype(int),
        }
    )


def clock_time(minutes: Any) -> Array:
    """Turn the simulation's minutes into dates; NaN becomes NaT."""
    return np.asarray(OPENS + (np.asarray(minutes) * 60).astype("timedelta64[s]"))


def identifiers(letter: str, numbers: Any) -> Array:
    """Number records from 1, as text.

    >>> identifiers("V", [0, 41]).tolist()
    ['V0000001', 'V0000042']
    """
    return np.array([f"{letter}{number + 1:07}" for number in np.asarray(numbers).tolist()], object)


def named(names: Sequence[str], codes: Any) -> Array:
    """Replace codes with their names; NaN becomes None."""
    return np.asarray(np.array([*names, None])[np.nan_to_num(np.asarray(codes, float), nan=-1).astype(int)])


def _age(born: pd.DatetimeIndex, now: pd.DatetimeIndex) -> Array:
    before_birthday = now.month * 100 + now.day < born.month * 100 + born.day
    return np.asarray(now.year - born.year - before_birthday, int)


def _in_past_year(visits: pd.DataFrame, counted: Array, time: str) -> Array:
    apart = visits["patient"].to_numpy() * 1e8
    earlier = np.sort((apart + visits[time].to_numpy())[counted])
    now = apart + visits["arrival"].to_numpy()
    return np.asarray(np.searchsorted(earlier, now) - np.searchsorted(earlier, now - 365 * DAY))
