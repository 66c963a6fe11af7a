import pandas as pd
import pytest

from tests.cohort.hospital import cells


def test_each_step_of_cleaning_is_counted(hospital):
    hospital.only("patients", "deaths")
    hospital.tables["patients"].append("child,2010-01-01,male,group A")
    hospital.visit("backwards", "7", "2020-04-01 10:00", "2020-04-01 09:00")
    hospital.visit("ghost", "007", "2020-04-02 10:00")
    hospital.visit("minor", "child", "2020-04-03 10:00")
    hospital.visit("gone", "7", "2020-04-04 10:00", disposition="left UNSEEN")
    hospital.visit("typo", "7", "2020-04-05 10:00", disposition="Admited")
    hospital.visit("later", "7", "2020-04-06 10:00")
    table = hospital.link("triage")
    assert table.index.tolist() == ["v1", "v2", "v3", "later"]
    assert hospital.removed("Cohort") == {
        "Departure before arrival": 1,
        "Arrival after the patient's death": 1,
        "Younger than 18": 1,
        "Left before a decision": 1,
        "Disposition not recorded, or not in the layout": 1,
    }
    assert "'Admited'" in hospital.said
    assert table.loc["later", "visits_30d"] == 3


def test_repeats_and_orphans_change_nothing_and_are_counted(hospital, clean):
    for name, lines in hospital.tables.items():
        lines += [lines[1], "nobody" + lines[1]] if name != "visits" else [lines[1]]
    hospital.edit("admissions", "nobodya1,007", "a9,nobody")
    assert hospital.link().equals(clean)
    orphan = {"No such visit, patient or admission": 1}
    assert hospital.removed("visits.csv") == {"Repeated row": 1}
    assert hospital.removed("admissions.csv") == {"Repeated row": 1, "No such patient among the visits": 1}
    for name in ("patients", "deaths", "vital_signs", "lab_results"):
        assert hospital.removed(f"{name}.csv") == {"Repeated row": 1} | orphan
    assert hospital.removed("ward_moves.csv") == hospital.removed("diagnoses.csv") == orphan


def test_rows_that_share_a_key_and_disagree_are_left_out(hospital):
    hospital.only()
    hospital.visit("v3", "7", "2020-04-01 10:00")
    assert hospital.link("triage").index.tolist() == ["v1", "v2"]
    assert hospital.removed("visits.csv") == {"Same visit as a row that says otherwise": 2}


def test_a_key_that_is_no_key_is_refused(hospital, refused):
    for day in range(10, 25):
        hospital.visit("v3", "7", f"2020-04-{day} 10:00")
    with refused():
        hospital.link()


def test_identifiers_that_match_nothing_are_refused(hospital, refused):
    hospital.tables["vital_signs"] += hospital.tables["vital_signs"][1:]
    hospital.edit("vital_signs", ",2020", "x,2020")
    with refused():
        hospital.link()


def test_another_patients_admission_is_not_linked(hospital):
    hospital.only("admissions")
    hospital.edit("admissions", "a1,007", "a1,7")
    assert hospital.link("ward").index.tolist() == ["v2"]


def test_a_discharge_before_admission_makes_the_outcomes_unknown(hospital):
    hospital.only("admissions")
    hospital.edit("admissions", "2020-02-10 14:00", "2020-01-10 14:00")
    assert hospital.link("triage").loc["v1", ["outcome_long_stay", "outcome_inpatient_death"]].isna().all()
    assert "1 admissions end before they begin" in hospital.said


def test_impossible_and_unreadable_values_are_emptied_and_counted(hospital):
    hospital.only("measurements")
    hospital.edit("vital_signs", "10:10,120,24,95,60,38.5,93,no,A", "10:10,999,24 bpm,NA,-1,38.5,93,no,Z")
    assert hospital.link("triage").loc["v1", ["heart_rate", "resp_rate", "sbp", "dbp", "acvpu"]].isna().all()
    emptied = hospital.flow[hospital.flow["values_emptied"] > 0]
    assert [step.split()[-1] for step in emptied["step"]] == ["heart_rate", "resp_rate", "dbp", "acvpu"]


@pytest.mark.parametrize(
    "absent",
    [
        {
            "lab_results": ("ed_creatinine_last", "'creatinine'"),
            "diagnoses": ("charlson_index", "Charlson"),
            "ward_moves": ("outcome_icu", "ICU transfers"),
            "treatments": ("outcome_cardiac_arrest", "'cardiac_arrest'"),
        },
        {
            "vital_signs": ("heart_rate", "'heart_rate'"),
            "deaths": ("outcome_death_7d", "deaths within"),
            "admissions": ("outcome_icu", "outcomes in hospital"),
            "patients": ("age", "'birth_date'"),
        },
    ],
)
def test_an_absent_table_leaves_out_its_variables_and_says_so(hospital, absent):
    for table in absent:
        del hospital.tables[table]
    found = hospital.link()
    for table, (column, said) in absent.items():
        assert column not in found
        assert f"no table {table!r}" in hospital.said
        assert said in hospital.said


def test_triage_records_that_disagree_give_no_value(hospital):
    hospital.only()
    hospital.tables["triage"] = ["visit,pulse", "v1,80", "v1,180", "v2,70", "v2,70"]
    hospital.layout["measurements"] = [
        {"file": "triage", "visit": "visit", "at_triage": True, "measures": {"heart_rate": "pulse"}}
    ]
    assert cells(hospital.link("triage")["heart_rate"], "v1", "v2") == [None, 70]
    assert hospital.removed("triage.csv") == {"Repeated row": 1, "Same visit as a row that says otherwise": 2}


def test_codes_that_lost_their_leading_zeros_are_pointed_out(hospital):
    hospital.only("diagnoses")
    hospital.layout["diagnoses"][0]["icd"] = 9
    hospital.edit("diagnoses", "I25.2", "42")
    hospital.link("triage")
    assert "lost leading zeros" in hospital.said


def test_visits_alone_are_enough(hospital, refused):
    hospital.layout = {
        "visits": {"file": "visits", "visit": "visit_id", "patient": "patient_id", "arrival": "arrival_time"}
    }
    assert hospital.link()["visits_90d"].tolist() == [0, 1, 0]
    with refused():
        hospital.link("ward")


def test_units_may_be_spelt_as_in_ucum(hospital, clean):
    measures = hospital.layout["measurements"][0]["measures"]
    for name, unit in (("sbp", "mm[Hg]"), ("temperature_c", "Cel"), ("heart_rate", "/min")):
        measures[name] = {"name": name, "unit": unit}
    pd.testing.assert_frame_equal(hospital.link(), clean, check_like=True)
