"""The simulated hospital: who comes, how ill they are, and what becomes of them.

Nothing here is a real patient, and the risks are invented. Times are whole minutes from `OPENS`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from autoscore.card.errors import InputError

Array = NDArray[Any]

HOUR, DAY = 60, 1440
OPENS = np.datetime64("2016-01-01T00:00")
PANDEMIC = int((np.datetime64("2020-03-01T00:00") - OPENS).astype(int))
CLOSES = int((np.datetime64("2021-01-01T00:00") - OPENS).astype(int))

# Prevalence at 60, rise in log-odds per 20 years, and added frailty.
CONDITIONS = {
    "heart_failure": (0.07, 0.9, 0.9),
    "diabetes": (0.20, 0.5, 0.3),
    "lung_disease": (0.11, 0.4, 0.5),
    "kidney_disease": (0.08, 0.8, 0.7),
    "cancer": (0.06, 0.5, 1.2),
    "hypertension": (0.35, 0.9, 0.0),
}
# Share before the pandemic and during it, added illness, and added log-odds of admission.
COMPLAINTS = {
    "abdominal pain": (0.17, 0.13, 0.0, 0.2),
    "chest pain": (0.12, 0.10, 0.1, 0.6),
    "shortness of breath": (0.10, 0.17, 0.6, 0.6),
    "fever": (0.08, 0.14, 0.4, 0.2),
    "injury": (0.19, 0.10, -0.5, -0.9),
    "fall": (0.07, 0.06, 0.0, 0.1),
    "headache": (0.07, 0.05, -0.4, -0.7),
    "back pain": (0.07, 0.04, -0.5, -0.9),
    "dizziness": (0.06, 0.04, -0.1, -0.2),
    "confusion": (0.04, 0.04, 0.8, 1.0),
    "weakness": (0.03, 0.03, 0.4, 1.0),
    "suspected covid": (0.0, 0.10, 0.5, 0.5),
}
_BUSY = np.array([4, 3, 3, 2, 2, 2, 3, 5, 8, 10, 11, 11, 10, 10, 9, 9, 9, 9, 9, 9, 8, 7, 6, 5.0])
# The share of triage records that lack each sign.
_GAPS = {
    "heart_rate": 0.01,
    "resp_rate": 0.04,
    "sbp": 0.02,
    "temperature_c": 0.05,
    "spo2": 0.03,
    "acvpu": 0.02,
}


def draw_visits(n_visits: int, seed: int = 0) -> pd.DataFrame:
    """Return the whole truth about each visit, in order of arrival, hidden causes included."""
    if n_visits < 1 or seed < 0:
        raise InputError("The number of visits must be 1 or more, and the seed 0 or more.")
    random = np.random.default_rng(seed)
    # Some are spare: nobody arrives after death, or while still in hospital.
    visits = _arrivals(int(n_visits * 1.6) + 50, random)
    visits |= _illness(visits, random)
    visits |= vital_signs(visits["illness"], visits, random)
    visits |= _triage(visits, random)
    visits |= _emergency_care(visits, random)
    visits |= _stay(visits, random)
    kept = random.choice(np.flatnonzero(_possible(visits)), n_visits, replace=False)
    kept = kept[np.lexsort((kept, visits["arrival"][kept]))]
    table = pd.DataFrame({name: values[kept] for name, values in visits.items()}, copy=False)
    table["patient"] = pd.factorize(table["patient"])[0]
    return table


def chance(log_odds: "Array | pd.Series[float]", random: Generator) -> Array:
    """Draw events with the given log-odds."""
    return np.asarray(random.logistic(size=len(log_odds)) < log_odds)


def _minutes(median: Array | float, spread: float, n: int, random: Generator) -> Array:
    return np.ceil(median * random.lognormal(0, spread, n))


def _arrivals(n: int, random: Generator) -> dict[str, Array]:
    """Draw patients and their arrivals, sorted by patient and time. The frail come more often."""
    n_patients = int(n * 0.62)
    age = 18.1 + 76 * random.beta(1.4, 1.8, n_patients)
    people = {"born": np.floor(-age * 365.25) * DAY, "male": random.random(n_patients) < 0.49}
    people["ethnicity"] = random.choice(4, n_patients, p=[0.6, 0.2, 0.13, 0.07])
    frailty = (age - 55) / 22 + random.normal(0, 0.4, n_patients)
    for name, (share, rise, burden) in CONDITIONS.items():
        people[name] = chance(np.log(share / (1 - share)) + rise * (age - 60) / 20, random)
        frailty += burden * people[name]
    people["frailty"] = frailty
    habit = random.gamma(0.9, size=n_patients) * np.exp(0.2 * frailty)
    patient = np.repeat(np.arange(n_patients), random.multinomial(n, habit / habit.sum()))
    day = random.integers(CLOSES // DAY - 2, size=n)
    returns = np.flatnonzero((patient[1:] == patient[:-1]) & (random.random(n - 1) < 0.15)) + 1
    soon = day[returns - 1] + random.geometric(0.13, len(returns))
    day[returns] = np.where(soon < CLOSES // DAY - 2, soon, day[returns])
    arrival = day * DAY + random.choice(24, n, p=_BUSY / _BUSY.sum()) * HOUR + random.integers(HOUR, size=n)
    arrival = arrival[np.lexsort((arrival, patient))].astype(float)
    return {name: values[patient] for name, values in people.items()} | {
        "patient": patient,
        "arrival": arrival,
    }


def _illness(visits: dict[str, Array], random: Generator) -> dict[str, Array]:
    n = len(visits["arrival"])
    pandemic = visits["arrival"] >= PANDEMIC
    before, during, added, _ = np.array(list(COMPLAINTS.values())).T
    complaint = np.where(pandemic, *(random.choice(len(added), n, p=p) for p in (during, before)))
    names = np.array(list(COMPLAINTS))
    infectious = np.isin(names, ["fever", "suspected covid"])[complaint]
    breathless = np.isin(names, ["shortness of breath", "suspected covid"])[complaint]
    illness = 0.25 * visits["frailty"] + added[complaint] + 0.1 * pandemic + random.normal(-0.1, 0.85, n)
    return {
        "complaint": complaint,
        "illness": illness,
        # Where the illness is heading: it shows only in later observations and results.
        "trend": random.normal(-0.15, 0.6, n),
        "infected": chance(-2.2 + 4 * infectious + 0.8 * breathless, random),
        "breathless": breathless | (random.random(n) < 0.15),
        "covid": pandemic & chance(-3 + 3 * (infectious | breathless), random),
        # Some of the ill turn slow, cold or hypertensive, which makes the risks U-shaped.
        "slow": random.random(n) < 0.14,
        "cold": random.random(n) < 0.3,
        "surge": random.random(n) < 0.18,
    }


def vital_signs(illness: Array, traits: dict[str, Array], random: Generator) -> dict[str, Array]:
    """Draw a set of observations for each level of illness."""
    n = len(illness)
    ill = np.logaddexp(0, 3 * (illness - 0.3)) / 3

    def around(centre: Array, spread: float, low: float, high: float, decimals: int = 0) -> Array:
        return np.asarray(np.clip(random.normal(centre, spread, n), low, high).round(decimals))

    sbp = around(128 + 10 * traits["hypertension"] + np.where(traits["surge"], 34, -17) * ill, 16, 55, 260)
    warmth = np.where(traits["infected"], 0.7 + 0.6 * ill, -0.7 * ill * traits["cold"])
    lungs = ill * (1.3 + 2.6 * traits["breathless"]) + 1.3 * traits["lung_disease"] + 2 * traits["covid"]
    drowsy = ill + random.logistic(0, 0.4, n)
    return {
        "heart_rate": around(
            78 + np.where(traits["slow"], -19, 17) * ill + 6 * traits["infected"], 11, 28, 200
        ),
        "resp_rate": around(
            16 + ill * np.where(traits["slow"], -2.4, 3 + 2 * traits["breathless"]), 2, 5, 55
        ),
        "sbp": sbp,
        "dbp": np.minimum(around(0.45 * sbp + 17, 8, 28, 150), sbp - 12),
        "temperature_c": around(36.7 + warmth, 0.35, 32, 41.5, 1),
        "spo2": around(98.2 - lungs, 1.3, 60, 100),
        "on_oxygen": chance(-4 + 0.6 * lungs, random).astype(float),
        "acvpu": np.digitize(drowsy, [1.9, 2.4, 2.9, 3.4]).astype(float),
    }


def _triage(visits: dict[str, Array], random: Generator) -> dict[str, Array]:
    n, illness = len(visits["arrival"]), visits["illness"]
    level = 5 - np.digitize(illness + random.normal(0, 0.85, n), [-1.9, -0.6, 1.0, 2.4])
    signs = {name: np.where(random.random(n) < gaps, np.nan, visits[name]) for name, gaps in _GAPS.items()}
    triage = visits["arrival"] + _minutes(2.5 * level, 0.5, n, random)
    return signs | {
        "dbp": np.where(np.isnan(signs["sbp"]), np.nan, visits["dbp"]),
        "triage_level": level,
        "arrival_mode": np.where(chance(-1.6 + 0.8 * illness + 0.4 * visits["frailty"], random), 0, 1)
        + 2 * (random.random(n) < 0.04),
        "triage": triage,
        "seen": triage + _minutes(3.0 * level**2, 0.5, n, random),
    }


def _emergency_care(visits: dict[str, Array], random: Generator) -> dict[str, Array]:
    n = len(visits["arrival"])
    by_complaint = np.array([each[3] for each in COMPLAINTS.values()])[visits["complaint"]]
    later = visits["illness"] + 0.5 * visits["trend"]
    upset = np.logaddexp(0, 3 * (later - 0.3)) / 3
    # In the pandemic, beds are kept for the breathless: the same signs mean something else.
    rationed = (visits["arrival"] >= PANDEMIC) * np.where(visits["covid"], 0.9, -0.6)
    admitted = chance(
        -1.9 + 0.5 * later + 1.9 * upset + 0.55 * visits["frailty"] + by_complaint + rationed, random
    )
    decision = visits["seen"] + np.minimum(_minutes(140, 0.45, n, random), 12 * HOUR)
    wait = np.where(admitted, _minutes(100, 0.7, n, random), _minutes(15, 0.5, n, random))
    return {"admitted": admitted, "decision": decision, "departure": decision + np.minimum(wait, 20 * HOUR)}


def _stay(visits: dict[str, Array], random: Generator) -> dict[str, Array]:
    """Draw the times of ICU transfer, surgery, cardiac arrest, discharge and death; NaN for never."""
    n, admitted, start = len(visits["arrival"]), visits["admitted"], visits["departure"]
    peak = visits["illness"] + visits["trend"] + 0.4 * visits["covid"]
    frailty = visits["frailty"]
    dies = chance(-5.3 + 1.6 * peak + 0.55 * frailty - 0.8 * ~admitted, random)
    survives = _minutes(3.2 * DAY * np.exp(-0.55 * (peak - 1.5)), 1.4, n, random)
    elsewhere = np.where(chance(-5.2 + 0.7 * frailty, random), _minutes(150 * DAY, 1, n, random), np.nan)
    death = start + np.where(dies, survives, elsewhere)
    critical = admitted & chance(-3.9 + 1.5 * peak, random)
    stay = _minutes(3.2 * DAY * np.exp(0.25 * peak + 0.22 * frailty + 0.3 * critical), 0.8, n, random)
    end = np.where(admitted, np.fmin(start + stay, death), start)

    def during(happens: Array, delay: Array) -> Array:
        return np.where(admitted & happens & (start + delay < end), start + delay, np.nan)

    direct = chance(-2.2 + visits["illness"], random)
    return {
        "death": death,
        "end": end,
        "icu": during(critical, np.where(direct, 0, _minutes(40 * HOUR, 0.7, n, random))),
        "surgery": during(random.random(n) < 0.15, _minutes(DAY, 0.8, n, random)),
        "arrest": during(chance(np.where(dies, -0.7, -6.5 + peak), random), np.ceil(0.9 * survives)),
    }


def _possible(visits: dict[str, Array]) -> Array:
    """Mark the visits that begin after the patient's earlier ones are over."""
    busy = pd.Series(np.where(np.isnan(visits["death"]), visits["end"], np.inf)).groupby(visits["patient"])
    until = busy.cummax().groupby(visits["patient"]).shift(fill_value=-1)
    return np.asarray(visits["arrival"] > until.to_numpy())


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
