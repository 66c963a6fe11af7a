"""The simulated visits as a hospital's systems would export them, faults included."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.random import Generator

from autoscore.cohort.extract import Database
from autoscore.cohort.simulate.visits import (
    ARRIVAL_MODES,
    CLOSES,
    COMPLAINTS,
    DAY,
    HOUR,
    SIGNS,
    Array,
    chance,
    clock_time,
    draw_visits,
    identifiers,
    named,
    vital_signs,
)

CONDITION_CODES = {
    "heart_failure": "I50.0",
    "diabetes": "E11.9",
    "lung_disease": "J44.9",
    "kidney_disease": "N18.3",
    "cancer": "C34.9",
    "hypertension": "I10",
}
# The unit, the usual result, its relative change with illness, its relative spread, and its decimals.
TESTS = {
    "CREA": ("umol/L", 78, 0.22, 0.22, 0),
    "K": ("mmol/L", 4.1, 0.04, 0.1, 1),
    "NA+": ("mmol/L", 139, -0.012, 0.022, 0),
    "HCO3": ("mmol/L", 25, -0.09, 0.1, 0),
    "ALB": ("g/L", 40, -0.1, 0.09, 0),
    "CRP": ("mg/L", 7, 0.75, 0.9, 0),
}
_TRAITS = ("hypertension", "surge", "infected", "cold", "breathless", "lung_disease", "covid", "slow")


def write_hospital(
    folder: Path, n_visits: int, *, seed: int = 0, kind: Literal["csv", "parquet"] = "csv"
) -> dict[str, int]:
    """Write the raw tables into an existing folder, and return each file's number of rows."""
    sizes = {}
    with closing(Database()) as database:
        for name, table in raw_tables(n_visits, seed):
            database.register("simulated", table)
            sizes[f"{name}.{kind}"] = database.copy(
                "FROM simulated", folder.absolute() / f"{name}.{kind}", kind
            )
    return sizes


def raw_tables(n_visits: int, seed: int = 0) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each table: `n_visits` usable visits, and about 3% more that cleaning removes."""
    random = np.random.default_rng([abs(seed), 1])
    visits = _with_unusable(draw_visits(n_visits, seed), random)
    visits["visit_id"] = identifiers("V", visits.index)
    visits["patient_id"] = identifiers("P", visits["patient"])
    visits["admission_id"] = np.where(visits["admitted"], identifiers("A", visits.index), np.array(None))
    for name in ("visit_id", "patient_id", "admission_id"):
        visits[name] = pd.Categorical.from_codes(*pd.factorize(visits[name]))
    stays = visits[visits["admitted"]]
    yield "patients", _patients(visits.drop_duplicates("patient"))
    yield "visits", _visits(visits, random)
    yield "admissions", _admissions(stays)
    yield "ward_moves", _moves(stays, random)
    yield "vital_signs", _vital_signs(visits, random)
    yield "lab_results", _results(visits, random)
    yield "treatments", _treatments(visits, random)
    yield "diagnoses", _diagnoses(visits)
    yield "deaths", _records(visits, "patient_id", visits["death"])


def _with_unusable(visits: pd.DataFrame, random: Generator) -> pd.DataFrame:
    """Add children, and adults who leave unseen, each as a new patient."""
    well = np.flatnonzero(~visits["admitted"] & visits["death"].isna())
    extra = visits.iloc[random.choice(well, len(well) // 25, replace=False)].copy()
    extra["patient"] = visits["patient"].max() + 1 + np.arange(len(extra))
    extra["left"] = random.random(len(extra)) < 0.6
    child = (extra["arrival"] // DAY - random.integers(400, 6000, len(extra))) * DAY
    extra["born"] = extra["born"].where(extra["left"], child)
    extra.loc[extra["left"], ["seen", "decision"]] = np.nan
    return pd.concat([visits.assign(left=False), extra], ignore_index=True)


def _clock(minutes: "pd.Series[float] | Array") -> Array:
    """Return the times that fall before the extract was taken."""
    return clock_time(np.where(minutes < CLOSES, minutes, np.nan))


def _records(
    rows: pd.DataFrame, key: str, minutes: "pd.Series[float] | Array", **more: object
) -> pd.DataFrame:
    table = pd.DataFrame({key: rows[key].array, "time": _clock(minutes), **more})
    return table[table["time"].notna()]


def _patients(people: pd.DataFrame) -> pd.DataFrame:
    return people[["patient_id"]].assign(
        birth_date=clock_time(people["born"]).astype("datetime64[D]").astype(str),
        sex=named(("female", "male"), people["male"]),
        ethnicity=named([f"group {letter}" for letter in "ABCD"], people["ethnicity"]),
    )


def _visits(visits: pd.DataFrame, random: Generator) -> pd.DataFrame:
    table = visits[["visit_id", "patient_id", "admission_id"]].assign(
        **{
            f"{name}_time": _clock(visits[name])
            for name in ("arrival", "triage", "seen", "decision", "departure")
        },
        arrival_mode=named(ARRIVAL_MODES, visits["arrival_mode"]),
        complaint=named([name.capitalize() for name in COMPLAINTS], visits["complaint"]),
        triage_level=visits["triage_level"],
        disposition=named(("Discharged", "Admitted", "Left unseen"), visits["admitted"] + 2 * visits["left"]),
    )
    return pd.concat([table, table[random.random(len(table)) < 0.002]])


def _admissions(stays: pd.DataFrame) -> pd.DataFrame:
    died = np.where(stays["end"] < CLOSES, stays["death"] == stays["end"], np.nan)
    return stays[["admission_id", "patient_id"]].assign(
        admit_time=_clock(stays["departure"]),
        discharge_time=_clock(stays["end"]),
        discharge_status=named(("Alive", "Died"), died),
    )


def _moves(stays: pd.DataFrame, random: Generator) -> pd.DataFrame:
    ward = np.where(stays["surgery"].notna(), "Surgical ward", "Medical ward")
    back = stays["icu"] + random.integers(DAY, 5 * DAY, len(stays))
    steps = [
        (stays["departure"].mask(stays["icu"] == stays["departure"]), ward),
        (stays["icu"], "ICU"),
        (back.where(back < stays["end"]), ward),
    ]
    return pd.concat([_records(stays, "admission_id", time, ward=place) for time, place in steps])


def _later_moments(visits: pd.DataFrame, in_ed: Array, on_ward: Array, random: Generator) -> pd.DataFrame:
    """Spread measurements over the ED stay and the first 36 hours on the ward, as the illness runs its course."""
    counts = in_ed + on_ward * visits["admitted"].to_numpy()
    row = np.repeat(np.arange(len(visits)), counts)
    turn = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts) + random.random(len(row))
    moments = visits[
        ["visit_id", "triage", "decision", "departure", "end", "illness", "trend", *_TRAITS]
    ].iloc[row]
    share, ward = turn / np.maximum(in_ed, 1)[row], (turn - in_ed[row]) / np.maximum(on_ward, 1)[row]
    emergency = moments["triage"] + share * (moments["decision"] - moments["triage"])
    time = np.ceil(np.where(ward < 0, emergency, moments["departure"] + ward * 36 * HOUR))
    course = np.where(ward < 0, 0.6 * share, np.minimum(0.7 + ward, 1.3))
    moments = moments.assign(time=time, illness=moments["illness"] + course * moments["trend"], row=row)
    return moments.loc[moments["time"] < moments["end"]]


def _vital_signs(visits: pd.DataFrame, random: Generator) -> pd.DataFrame:
    in_ed = random.poisson(np.clip(2.9 - 0.5 * visits["triage_level"], 0, None))
    later = _later_moments(visits, in_ed, random.integers(4, 8, len(visits)), random)
    signs = vital_signs(
        later["illness"].to_numpy(), {name: later[name].to_numpy() for name in _TRAITS}, random
    )
    for name in SIGNS:
        signs[name][random.random(len(later)) < 0.05] = np.nan
    signs["heart_rate"][random.random(len(later)) < 0.001] = 999
    values = {name: np.concatenate([visits[name], signs[name]]) for name in signs}
    rows = pd.concat([visits[["visit_id"]], later[["visit_id"]]])
    table = _records(
        rows,
        "visit_id",
        np.concatenate([visits["triage"], later["time"]]),
        **{
            name: values[name] if name == "temperature_c" else pd.array(values[name], "Int16")
            for name in SIGNS
        },
        on_oxygen=pd.Categorical.from_codes(values["on_oxygen"].astype(int), pd.Index(["no", "yes"])),
        acvpu=pd.Categorical.from_codes(
            np.nan_to_num(values["acvpu"], nan=-1).astype(int), pd.Index([*"ACVPU"])
        ),
    )
    return table.sort_values("time", kind="stable")


def _results(visits: pd.DataFrame, random: Generator) -> pd.DataFrame:
    ordered = chance(-0.5 + 0.7 * visits["illness"] + 0.5 * visits["frailty"], random)
    samples = _later_moments(visits, ordered.astype(int), random.integers(2, size=len(visits)), random)
    n, row = len(samples), samples["row"].to_numpy()
    burden = np.logaddexp(0, 2 * samples["illness"].to_numpy()) / 2
    chronic = {
        "CREA": 0.7 * visits["kidney_disease"],
        "CRP": 1.3 * visits["infected"],
        "ALB": -0.1 * visits["cancer"],
    }
    tables, units = [], list(dict.fromkeys(unit for unit, *_ in TESTS.values()))
    for code, (test, (unit, usual, slope, spread, decimals)) in enumerate(TESTS.items()):
        shift = chronic[test].to_numpy()[row] if test in chronic else 0
        value = np.minimum(usual * np.exp(slope * burden + shift + random.normal(0, spread, n)), 900).round(
            decimals
        )
        results = _records(
            samples,
            "visit_id",
            samples["time"].where(random.random(n) < 0.9),
            result_time=_clock(samples["time"] + random.integers(20, 70, n)),
            test=pd.Categorical.from_codes(np.full(n, code), pd.Index(list(TESTS))),
            result=value,
            unit=pd.Categorical.from_codes(np.full(n, units.index(unit)), pd.Index(units)),
        )
        tables.append(results.dropna())
    return pd.concat(tables).sort_values("time", kind="stable")


def _treatments(visits: pd.DataFrame, random: Generator) -> pd.DataFrame:
    illness = visits["illness"] + 0.5 * visits["trend"]
    log_odds = {
        "Ceftriaxone 2 g IV": -3.5 + 3 * visits["infected"] + 0.6 * illness,
        "Sodium chloride 0.9% 1 L": -2 + 0.8 * illness,
        "Morphine 5 mg IV": -2.5 + 0 * illness,
        "Noradrenaline infusion": -7.5 + 1.9 * illness,
    }
    times = {
        name: (visits["seen"] + random.integers(5, 120, len(visits))).where(chance(odds, random))
        for name, odds in log_odds.items()
    }
    times |= {"Operation": visits["surgery"], "CPR": visits["arrest"]}
    during = {name: time.where(time <= visits["end"]) for name, time in times.items()}
    return pd.concat([_records(visits, "visit_id", time, treatment=name) for name, time in during.items()])


def _diagnoses(visits: pd.DataFrame) -> pd.DataFrame:
    """Code each finished visit, with complications that would give the outcome away if used too soon."""
    coded = {code: visits[name] for name, code in CONDITION_CODES.items()}
    coded |= {"U07.1": visits["covid"], "R69": ~visits["covid"], "E87.2": visits["icu"].notna()}
    finished = visits["end"] < CLOSES
    return pd.concat(
        [visits.loc[has & finished, ["visit_id"]].assign(icd10=code) for code, has in coded.items()]
    )
