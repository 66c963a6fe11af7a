from autoscore import build_cohort
from tests.cohort.hospital import cells


def test_triage_describes_the_arrival(clean):
    assert cells(clean.loc["v1"], "age", "arrival_hour", "night", "weekend", "triage_wait") == [
        69,
        10,
        0,
        0,
        10,
    ]
    # The day before her 70th birthday, a Sunday.
    assert cells(clean.loc["v2"], "age", "night", "weekend", "complaint_injury") == [69, 1, 1, 1]
    assert clean["patient_id"].tolist() == ["007", "007", "7"]
    assert clean["department_load"].tolist() == [0, 0, 1]


def test_measurements_are_summarised_by_period(clean):
    row = clean.loc["v1"]
    summaries = ("first", "last", "mean", "count")
    assert cells(row, "heart_rate", "acvpu", "on_oxygen", "ed_acvpu_last") == [120, "A", 0, "V"]
    assert cells(row, *(f"ed_heart_rate_{each}" for each in summaries)) == [
        120,
        103,
        (120 + 110 + 103) / 3,
        3,
    ]
    assert cells(row, *(f"ed_temperature_c_{each}" for each in summaries)) == [38.5, 38.1, 38.3, 2]
    assert cells(row, *(f"ward_heart_rate_{each}" for each in summaries)) == [90, 90, 90, 1]
    assert cells(clean.loc["v2"], "ward_heart_rate_last", "ward_heart_rate_count") == [None, 0]
    assert cells(clean.loc["v3"], "ed_crp_count", "ward_crp_count") == [0, None]


def test_a_result_counts_from_when_it_was_available_and_is_converted(clean):
    assert cells(clean.loc["v1"], "ed_creatinine_last", "ward_creatinine_first", "ed_albumin_last") == [
        150,
        177,
        31,
    ]


def test_waits_and_treatments(clean):
    row = clean.loc["v1"]
    assert cells(row, "ed_wait", "ed_minutes", "ward_boarding") == [30, 120, 120]
    assert cells(row, "ed_antibiotic", "ed_vasopressor", "ward_vasopressor", "ward_icu", "ward_surgery") == [
        1,
        0,
        1,
        1,
        0,
    ]


def test_history_counts_only_earlier_encounters(clean):
    for kind, within_30_days in (("visits", 0), ("admissions", 0), ("icu_stays", 0), ("surgeries", 0)):
        assert clean[f"{kind}_90d"].tolist() == [0, 1, 0]
        assert clean.loc["v2", f"{kind}_30d"] == within_30_days
    assert clean["charlson_index"].tolist() == [0, 1, 0]
    assert clean["charlson_metastatic_solid_tumour"].sum() == 0


def test_a_visits_own_admission_is_not_its_history_when_a_clock_is_wrong(hospital):
    hospital.only("admissions", "moves")
    hospital.edit("admissions", "a1,007,2020-01-20 14:00", "a1,007,2020-01-20 09:00")
    hospital.edit("ward_moves", "a1,2020-01-20 14:00", "a1,2020-01-20 09:00")
    assert cells(hospital.link().loc["v1"], "admissions_30d", "icu_stays_30d", "outcome_icu") == [0, 0, None]


def test_codes_wait_for_the_end_of_the_admission(hospital):
    hospital.only("admissions", "diagnoses")
    hospital.visit("during", "007", "2020-02-01 10:00", "2020-02-01 11:00")
    assert hospital.link().loc["during", "charlson_index"] == 0


def test_a_move_between_intensive_care_units_is_one_stay(hospital):
    hospital.only("admissions", "moves")
    hospital.tables["ward_moves"] += ["a1,2020-01-21 14:00,icu ", "a1,2020-01-28 14:00,ICU"]
    assert hospital.link().loc["v2", "icu_stays_90d"] == 2


def test_the_published_examples_of_both_comorbidity_indexes(hospital):
    hospital.only()
    examples = {
        "C50.9:10 C78.7:10": [6, 12],
        "K70.3:10 k766:10": [3, 11],
        "E11.9:10 E11.2:10": [2, 0],
        "I42.6:10 F32.9:10": [1, 4],
        "I25.2:10 I25.2:10": [1, 0],
        "042:9": [6, 0],
        "428.0:9": [1, 7],
        "F32.9:10 E66.0:10": [0, -7],
        # A pacemaker in ICD-9, but a road accident in ICD-10.
        "V45.0:9": [0, 5],
        "V45.0:10": [0, 0],
    }
    hospital.layout["diagnoses"] = [
        {"file": "diagnoses", "visit": "visit", "code": "code", "version": "version"}
    ]
    hospital.tables["diagnoses"] = ["visit,code,version"]
    for n, codes in enumerate(examples):
        hospital.visit(f"first{n}", f"p{n}", "2020-05-01 10:00", "2020-05-01 11:00")
        hospital.visit(f"next{n}", f"p{n}", "2020-06-01 10:00", "2020-06-01 11:00")
        hospital.tables["diagnoses"] += [f"first{n},{code.replace(':', ',')}" for code in codes.split()]
    table = hospital.link("triage")
    found = [cells(table.loc[f"next{n}"], "charlson_index", "elixhauser_index") for n in range(len(examples))]
    assert found == list(examples.values())


def test_keywords_are_whole_words_that_are_not_denied(hospital):
    hospital.only()
    texts = {
        "CHEST  PAIN x2d": 1,
        "cp/sob": 1,
        "denies chest pain": 0,
        "no fever or chest pain": 0,
        "ERCP": 0,
        "no fever; CP": 1,
    }
    for n, text in enumerate(texts):
        hospital.visit(f"c{n}", "7", f"2020-05-0{n + 1} 10:00", complaint=text)
    assert hospital.link("triage")["complaint_chest_pain"].tolist()[3:] == list(texts.values())


def test_a_complaint_is_named_once_it_has_been_common(hospital):
    hospital.only()
    for n, text in enumerate(["COUGH", "cough; fever", "Cough", "Mr Smith's rash"]):
        hospital.visit(f"c{n}", "7", f"2020-05-0{n + 1} 10:00", complaint=text)
    assert hospital.link("triage")["complaint"].tolist()[2:] == ["other", "other", "other", "cough", "other"]


def test_values_found_only_through_an_admission_do_not_betray_it(hospital):
    hospital.only("admissions", "measurements")
    del hospital.layout["measurements"][1]["visit"]
    hospital.layout["measurements"][1]["admission"] = "visit_id"
    hospital.edit("lab_results", "v1,", "a1,")
    assert cells(hospital.link().loc["v1"], "ed_creatinine_count", "ward_creatinine_count") == [0, 2]


def test_results_are_linked_by_patient_and_time(hospital, clean):
    hospital.layout["measurements"][1]["patient"] = hospital.layout["measurements"][1].pop("visit")
    hospital.edit("lab_results", "v1,", "007,")
    hospital.tables["lab_results"].append("007,2020-02-20 10:30,2020-02-20 11:30,CREA,99,umol/L")
    assert hospital.link().equals(clean)
    assert hospital.removed("lab_results.csv") == {"Not during a visit": 1}


def test_vital_signs_in_a_long_table_give_the_same_result(hospital, clean):
    header, *rows = (line.split(",") for line in hospital.tables["vital_signs"])
    lines = [
        f"{row[0]},{row[1]},{name},{value}"
        for row in rows
        for name, value in zip(header[2:], row[2:], strict=True)
    ]
    hospital.tables["vital_signs"] = ["visit_id,time,sign,reading", *lines]
    hospital.layout["measurements"][0] |= {"name": "sign", "value": "reading"}
    assert hospital.link().equals(clean)


def test_fahrenheit_is_converted_when_stated_and_refused_when_not(hospital, refused):
    hospital.only("measurements")
    hospital.tables["vital_signs"][1:] = [
        f"v1,2020-01-20 10:{n:02},80,16,120,80,100.4,98,no,A" for n in range(11)
    ]
    with refused():
        hospital.link()
    hospital.layout["measurements"][0]["measures"]["temperature_c"]["unit"] = "degF"
    assert hospital.link("triage").loc["v1", "temperature_c"] == 38.0


def test_a_result_in_an_unknown_unit_is_named_and_not_used(hospital):
    hospital.only("measurements")
    hospital.edit("lab_results", "150,umol/L", "150,grains")
    assert hospital.link().loc["v1", "ed_creatinine_count"] == 0
    assert "creatinine: Cannot convert 'grains'" in hospital.said


def test_vital_signs_stamped_just_after_triage_are_pointed_out_and_can_be_allowed(hospital):
    hospital.only("measurements")
    del hospital.layout["visits"]["triage"]
    assert hospital.link("triage")["heart_rate"].isna().all()
    assert "triage_minutes" in hospital.said
    hospital.layout["triage_minutes"] = 20
    assert hospital.link("triage")["heart_rate"].tolist() == [120, 80, 70]


def test_passing_over_later_records_changes_nothing_at_triage(hospital, refused):
    assert hospital.link("triage", triage_only=True).equals(hospital.link("triage"))
    with refused():
        hospital.link("ed", triage_only=True)


def test_a_stage_declares_each_measurement_with_its_unit_and_range(hospital):
    folder, layout = hospital.write()
    with build_cohort(folder, layout) as cohort:
        declared = cohort.stage("ed").declared
    last = declared["ed_creatinine_last"]
    assert (last.measurement, last.unit, last.accepted) == ("creatinine", "µmol/L", (8, 5000))
    assert declared["ed_creatinine_count"].measurement == "none"
