"""The MIMIC-IV-ED demo, against a derivation in pandas that shares no code with ours."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from autoscore.study.cohort import build_cohort

DAY = pd.Timedelta(days=1)
MILDER = {
    "moderate_severe_liver_disease": "mild_liver_disease",
    "diabetes_complicated": "diabetes_uncomplicated",
    "metastatic_solid_tumour": "malignancy",
    "metastatic_cancer": "solid_tumour_without_metastasis",
}


@pytest.fixture(scope="module")
def folder(real_data):
    return real_data / "raw" / "mimic_iv_ed_demo"


@pytest.fixture(scope="module")
def cohort(folder):
    with build_cohort(folder, "mimic-iv-ed", outcomes=["death_14d"]) as cohort:
        yield cohort


@pytest.fixture(scope="module")
def raw(folder):
    tables = {path.stem: pd.read_csv(path, dtype={"icd_code": str}) for path in folder.glob("*/*.csv")}
    for table in tables.values():
        for column in (name for name in table if name.endswith("time") or name == "dod"):
            table[column] = pd.to_datetime(table[column])
    lists = pd.read_csv(files("autoscore.scores") / "codes/comorbidities.csv", dtype={"prefix": str})
    return tables | {
        "lists": lists.groupby(["index", "condition", "icd_version", "weight"])["prefix"].agg(tuple)
    }


def index_of(codes, lists, index):
    written = {version: group["icd_code"].tolist() for version, group in codes.groupby("icd_version")}
    found = {
        condition: weight
        for (condition, version, weight), prefixes in lists[index].items()
        if any(code.startswith(prefixes) for code in written.get(version, []))
    }
    outranked = {MILDER.get(name) for name in found}
    return sum(weight for name, weight in found.items() if name not in outranked)


def derive(visit, raw):
    own = {name: t[t["subject_id"] == visit.subject_id] for name, t in raw.items() if "subject_id" in t}
    person, triage = own["patients"].iloc[0], own["triage"].set_index("stay_id").loc[visit.stay_id]
    stay = own["admissions"][own["admissions"]["hadm_id"] == visit.hadm_id]
    others = own["admissions"].drop(stay.index)
    decision = visit.outtime
    if visit.disposition == "ADMITTED" and visit.intime <= stay["admittime"].item() < decision:
        decision = stay["admittime"].item()
    signs = own["vitalsign"].query("stay_id == @visit.stay_id").sort_values("charttime")
    pulses = pd.Series(
        [triage.heartrate, *signs.loc[signs["charttime"].between(visit.intime, decision), "heartrate"]]
    ).dropna()
    discharged = own["edstays"]["hadm_id"].map(own["admissions"].set_index("hadm_id")["dischtime"])
    over = own["edstays"][
        (own["edstays"]["outtime"] < visit.intime)
        & ~(discharged >= visit.intime)
        & (own["edstays"]["hadm_id"] != visit.hadm_id)
    ]
    codes = pd.concat(
        [
            own["diagnoses_icd"].merge(others.loc[others["dischtime"] < visit.intime, ["hadm_id"]]),
            own["diagnosis"].merge(over[["stay_id"]]),
        ]
    )
    in_hospital = own["admissions"].query("hospital_expire_flag == 1")["deathtime"].min()
    death = person.dod if pd.isna(in_hospital) else in_hospital

    def in_past(times, days):
        return times.between(visit.intime - days * DAY, visit.intime, inclusive="left").sum()

    return {
        "age": person.anchor_age + visit.intime.year - person.anchor_year,
        "heart_rate": triage.heartrate,
        "temperature_c": round((triage.temperature - 32) / 1.8, 1) if triage.temperature > 50 else np.nan,
        "visits_90d": in_past(own["edstays"]["intime"], 90),
        "admissions_365d": in_past(others["admittime"], 365),
        "icu_stays_180d": in_past(own["icustays"].query("hadm_id != @visit.hadm_id")["intime"], 180),
        "charlson_index": index_of(codes, raw["lists"], "charlson"),
        "elixhauser_index": index_of(codes, raw["lists"], "elixhauser"),
        "ed_heart_rate_count": len(pulses),
        "ed_heart_rate_last": pulses.iloc[-1] if len(pulses) else np.nan,
        "ed_heart_rate_mean": pulses.mean(),
        "outcome_admitted": visit.disposition == "ADMITTED",
        "outcome_icu": (own["icustays"]["hadm_id"] == visit.hadm_id).any(),
        "outcome_inpatient_death": stay["hospital_expire_flag"].any(),
        "outcome_long_stay": (stay["dischtime"] - stay["admittime"] >= 21 * DAY).any(),
        # One patient's discharge is stamped before this horizon, and the death after it.
        "outcome_death_14d": death <= visit.intime + 14 * DAY,
        "outcome_death_30d": death <= visit.intime + 30 * DAY,
    }


def test_every_admitted_or_discharged_visit_agrees_with_the_raw_files(cohort, raw):
    visits = raw["edstays"].query("disposition in ('ADMITTED', 'HOME')")
    expected = pd.DataFrame(
        {str(visit.stay_id): derive(visit, raw) for visit in visits.itertuples()}
    ).T.astype(float)
    ours = cohort.table("all").set_index("visit_id").loc[expected.index, expected.columns].astype(float)
    assert len(expected) == 210
    assert (expected.nunique() > 1).all()
    pd.testing.assert_frame_equal(ours, expected, check_names=False, atol=0.051, rtol=0)


def test_shifted_dates_are_not_offered_for_splitting(cohort):
    roles = cohort.variables().set_index("variable")["role"]
    assert (roles["arrival"], roles["period"]) == ("shifted date", "period")
    assert not {"department_load", "weekend", "ed_minutes"} & set(roles.index)
    assert any("hosp/labevents" in each.message for each in cohort.findings)
