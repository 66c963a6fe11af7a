from datetime import date

import pytest

from tests.cohort.hospital import cells


def outcome(table, name):
    return [None if value != value else value for value in table[f"outcome_{name}"]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("admitted", [1, 1, 0]),
        ("icu", [1, 1, 0]),
        ("inpatient_death", [0, 1, 0]),
        ("cardiac_arrest", [0, 1, 0]),
        ("long_stay", [1, 0, 0]),  # Exactly 21 days.
        ("death_2d", [0, 0, 0]),
        ("death_7d", [0, 1, 0]),
        ("death_30d", [0, 1, 0]),
        ("revisit_72h", [0, None, 0]),
        ("readmission_30d", [1, None, None]),
        ("icu_or_death_24h", [1, 0, 0]),
    ],
)
def test_the_usual_outcomes(clean, name, expected):
    assert outcome(clean, name) == expected


def test_composites_within_any_number_of_hours(hospital):
    hospital.only("admissions", "moves", "deaths", "events")
    table = hospital.link(
        "triage", outcomes=["icu_or_cardiac_arrest_53h", "icu_54h", "death_60d", "revisit_20d"]
    )
    assert outcome(table, "icu_or_cardiac_arrest_53h") == [1, 0, 0]
    assert outcome(table, "icu_54h") == [1, 1, 0]
    assert outcome(table, "death_60d") == [1, 1, 0]
    assert outcome(table, "revisit_20d") == [1, None, 0]


@pytest.mark.parametrize("name", ["stroke_24h", "soon"])
def test_an_outcome_that_cannot_be_made_is_refused(hospital, name, refused):
    hospital.only()
    with refused():
        hospital.link(outcomes=[name])


def test_too_little_follow_up_is_unknown_and_not_negative(hospital):
    hospital.layout["follow_up_ends"] = date(2020, 3, 3)
    hospital.edit("admissions", "2020-03-05 09:00,Died", ",")
    hospital.tables["deaths"][1] = "7,2020-03-03 20:00"
    hospital.tables["treatments"][-1] = "v1,2020-02-01 08:30,CPR"
    table = hospital.link("triage")
    names = ["icu", "inpatient_death", "cardiac_arrest", "long_stay", "death_2d", "death_7d"]
    assert cells(table.loc["v2"], *(f"outcome_{name}" for name in names)) == [1, None, None, None, 0, None]
    assert cells(table.loc["v3"], "outcome_death_7d", "outcome_inpatient_death", "outcome_revisit_72h") == [
        1,
        0,
        None,
    ]


def test_an_admission_that_is_not_on_file_has_unknown_outcomes(hospital):
    hospital.only("admissions")
    del hospital.tables["admissions"][1]
    row = hospital.link("triage").loc["v1"]
    assert cells(row, "outcome_admitted", "outcome_inpatient_death", "outcome_long_stay") == [1, None, None]
    assert "not on file" in hospital.said


def test_patients_whose_outcome_came_first_are_out_of_the_stage(hospital):
    hospital.only("admissions", "moves", "deaths", "outcomes")
    ward = hospital.link("ward")
    assert ward.index.tolist() == ["v1", "v2"]
    assert outcome(ward, "icu") == [None, 1]
    assert outcome(ward, "icu_or_death_24h") == [None, None]
    assert "outcome_admitted" not in ward
    hospital.edit("admissions", "2020-03-05 09:00", "2020-03-02 05:00")
    assert hospital.link("ward").index.tolist() == ["v1"]


def test_a_death_in_the_department_is_neither_a_discharge_nor_scored_at_the_decision(hospital):
    hospital.only("admissions", "deaths")
    hospital.layout["visits"]["died"] = ["Dead"]
    hospital.edit("visits", "Discharged", "Dead")
    row = hospital.link("triage").loc["v3"]
    assert cells(row, "outcome_admitted", "outcome_inpatient_death", "outcome_death_2d") == [None, 1, 1]
    assert "v3" not in hospital.link("ed").index


def test_a_bare_date_of_death_does_not_put_the_death_before_that_days_visit(hospital):
    hospital.only("admissions", "deaths")
    hospital.tables["deaths"] = ["patient_id,time", "007,2020-03-05", "7,2020-03-01"]
    table = hospital.link("ed")
    assert outcome(table, "death_2d") == [0, 0, 1]
    assert outcome(table, "inpatient_death") == [0, 1, 0]


def test_observation_sets_are_labelled_and_end_at_the_event(hospital):
    hospital.only("admissions", "moves", "measurements")
    sets = hospital.link("observations")
    assert sets["heart_rate"].tolist() == [120, 110, 103, 80, 125, 70]
    # The second patient's sets come 53.9 and exactly 12 hours before she goes to ICU.
    assert outcome(sets, "icu_or_inpatient_death_6h") == [1, 1, 1, 0, 0, 0]
    assert outcome(sets, "icu_or_inpatient_death_12h") == [1, 1, 1, 0, 1, 0]
    assert hospital.removed("Observation sets") == {"At or after the event": 2}


def test_gaps_in_a_set_are_filled_only_from_the_recent_past(hospital):
    hospital.only("admissions", "moves", "measurements")
    hospital.layout["observations"] = {"carry_hours": 0.9, "most_missing": 1}
    sets = hospital.link("observations")
    assert sets.loc["v1", "resp_rate"].tolist() == [24, 24]
    assert hospital.removed("Observation sets")["More than 1 routine vital signs missing"] == 1
