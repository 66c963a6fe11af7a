"""The data check holds out what it should, and nothing else."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore.card.risk import Outcome
from autoscore.data.check.check import MOST_COLUMNS, check_columns, read_like
from autoscore.data.columns import Declared, LevelColumn, NumericColumn
from autoscore.data.dataset import read_dataset
from autoscore.data.outcomes import read_outcome
from tests.data.wards import ROWS, check, check_with, draw, spread, ward

X, y = ward()
FLAG, SCALE, AMOUNT = draw([0, 1]), draw([1, 2, 3, 4, 5]), spread(60, 12)
Z = spread(0, 1, 3)


def cases(*groups):
    return [pytest.param(name, values, id=name) for names, values in groups for name in names.split()]


@pytest.mark.parametrize(
    ("name", "values"),
    cases(
        ("age_group bmi_category performance_status asa_status Mental risk_group grade stage score", SCALE),
        ("number visit_number admission_no index race_score ph.ecog children_alive mental_status", SCALE),
        (
            "age_at_diagnosis time_to_diagnosis transport_time ward_heart_rate weight index mini_mental",
            AMOUNT,
        ),
        ("dead_space expired_co2 mortality_risk days_since_last_followup meanbp", AMOUNT),
        ("age heart_rate sbp temperature spo2 gcs fio2 creatinine bmi crp V1 x0", Z),
        ("year_of_birth", draw(np.arange(1930, 2000))),
        ("birth_year", draw(np.arange(2005, 2020))),
        ("week", draw(np.arange(24, 42))),
        ("age", np.minimum(np.random.default_rng(4).exponential(40, ROWS).round(), 190)),
        ("age_months age_days", draw(np.arange(216))),
        ("heart_rate", draw(np.arange(90, 260))),
        ("resp_rate", draw(np.arange(25, 110))),
        ("sbp", np.append(spread(52, 9)[1:], 0)),
        ("spo2", np.append(draw(np.arange(85, 101))[1:], 35)),
        ("temperature", np.append(spread(37, 1, 1)[2:], [22.5, 43.1])),
        ("base_excess", draw(np.arange(-9, 10))),
        ("change_in_grade", draw([-1, 0, 1, 2])),
        ("lactate", spread(0.8, 0.6, 2)),
        ("platelets plt_count", spread(263_000, 60_000).clip(20_000)),
        ("charges", np.random.default_rng(5).lognormal(10, 1, ROWS).round()),
        ("alt", np.append(draw(np.arange(10, 600))[1:], 999)),
        ("prior_admissions", FLAG),
    ),
)
def test_a_true_measurement_is_used_whole(name, values):
    column, findings = check_with(name, values)
    assert isinstance(column, NumericColumn)
    assert np.array_equal(column.values, values)
    assert not findings


@pytest.mark.parametrize(
    ("name", "values"),
    cases(
        ("family_history_of_sudden_death deceased_donor cancer_survivor prior_outcome pid test", FLAG),
        ("admitted_last_year previously_admitted has_phone id_consult age_over_65 male", FLAG),
        (
            "tumour_site infection_site primary_site site region",
            draw(["Lung", "Urinary tract", "Skin", "Other"]),
        ),
        ("admission_type_id chest_pain_type mode_of_arrival diagnosis_group marital_status", SCALE),
        ("oxygen age fio2 glucose", draw([0, 1], [0.05, 0.95])),
        ("address", draw(["urban", "rural"])),
        ("tumor-size", draw(["0-4", "5-9", "10-14", "15-19", "20-24"])),
        ("inv-nodes", draw(["0-2", "3-5", "6-8", "9-11", "12-14"])),
        ("age", draw(["[40-50)", "[50-60)", "[60-70)"])),
        ("vessels", draw(["0", "1", "2", "3+"], [0.5, 0.3, 0.17, 0.03])),
        ("pain", draw(["None", "1", "2", "3"])),
        ("diag_1", draw(["250.83", "428", "V45", "038", "786", "414", "410", "486"])),
    ),
)
def test_a_true_category_is_used_whole(name, values):
    column, findings = check_with(name, values)
    assert isinstance(column, LevelColumn)
    assert (len(column.levels), column.codes.min()) == (len(set(values)), 0)
    assert set(findings) <= {"codes", "mixed"}


@pytest.mark.parametrize(
    ("kind", "names", "values"),
    [
        ("identifier", "patient_id MRN subject_id RANDID Record_No index", draw(np.arange(400) * 7)),
        ("identifier", "hospital_number eid", np.random.default_rng(6).permutation(ROWS) + 1000),
        ("identifier", "doctor_id", SCALE),
        (
            "outcome",
            "DEATH_EVENT hospital_expire_flag hospdead mort_30d death30 outcome_icu readmitted",
            FLAG,
        ),
        ("outcome", "futime follow_up_days survival_months time_to_death", AMOUNT),
        ("subgroup", "race_white black payer_medicare Hispanic", FLAG),
        ("subgroup", "region centre", draw(["North", "South", "West"])),
        ("bookkeeping", "fold survey_weight", SCALE),
        ("bookkeeping", "cohort", draw(["train", "test"])),
        ("date", "seen", pd.date_range("2020-01-01", periods=ROWS)),
        ("date", "seen", pd.date_range("2020-01-01", periods=ROWS).strftime("%d/%m/%Y")),
        ("date", "year", draw([2018, 2019, 2020])),
        ("free_text", "note", [f"seen by the team, bed {row}" for row in range(ROWS)]),
        ("unreadable", "bp", [f"{high:.0f}/80" for high in spread(130, 20)]),
    ],
)
def test_what_is_no_predictor_is_left_out_and_named(kind, names, values):
    for name in names.split():
        column, findings = check_with(name, values)
        assert (name, column, list(findings)) == (name, None, [kind])


@pytest.mark.parametrize("name", ["marker", "test_result", "admission_lactate", "mental_status"])
def test_a_strong_marker_is_not_taken_for_a_leak(name):
    column, findings = check_with(name, Z + 3 * y)  # An AUROC of 0.98.
    assert column
    assert not findings


def test_a_laboratory_value_that_settles_the_outcome_is_used_with_a_warning():
    column, findings = check_with("troponin", np.exp(Z + 6 * y))
    assert column
    assert "may give the outcome away" in findings["leak"]


@pytest.mark.parametrize("name", ["admission_type", "admission_status", "smoking_status"])
def test_one_level_without_events_is_no_leak(name):
    assert check_with(name, np.where((y == 0) & (SCALE == 1), "day case", draw(["a", "b", "c"])))[0]


def test_a_clean_break_is_found_in_a_small_table():
    assert "grams" in check(X[:190].assign(grams=(3300 + 200 * Z - 1800 * y)[:190]), y[:190]).left_out


@pytest.mark.parametrize("codes", [[-999], [-9, -8], [999], [998, 999], [9999], [-1]])
def test_codes_for_not_recorded_are_gaps_under_any_name(codes):
    column, findings = check_with("ldh_score", np.append(codes * 10, AMOUNT)[:ROWS])
    assert np.isnan(column.values).sum() == 10 * len(codes)
    assert "impossible" in findings


def test_many_sites_are_a_subgroup_but_patients_never_are():
    sites, patients = draw(np.arange(60)), np.arange(ROWS) // 10
    assert check(X.assign(hospital_id=sites, hospital_number=patients), y).subgroups == ("hospital_id",)


def test_no_identifier_is_printed():
    result = check(X.assign(mrn=np.arange(ROWS) + 7_654_000, code=["ZQ7654321"] * 2 + [*AMOUNT[2:]]), y)
    assert "7654" not in repr(result) + result.table.to_csv()


def test_the_table_accounts_for_every_column():
    table = check(X.assign(pulse=X["pulse"].mask(X.index < 3, -999), k=1), y).table.set_index("variable")
    assert table["used"].tolist() == [True] * 4 + [False]
    assert table.loc["pulse", ["unit", "impossible", "not_recorded"]].tolist() == ["beats/min", 3, 3]


def test_rare_flags_that_differ_in_one_row_are_not_duplicates():
    flags = {f"f{row}": X.index == row for row in (1, 2, 3)}
    assert list(check(X.assign(**flags, again=flags["f2"]), y).left_out) == ["again"]


def test_a_declaration_overrules_the_name():
    declared = {
        "pulse": Declared(vital="none", accepted=(0, 100), label="Count"),
        "g": Declared(level_labels={"1": "walked"}),
        "mode": Declared(kind="numeric"),
    }
    _, pulse, _, _, coded, mode = check(X.assign(g=SCALE, mode=SCALE), y, declared=declared).columns
    assert (pulse.label, pulse.unit, np.nanmax(pulse.values)) == ("Count", "", 100)
    assert coded.level_labels == {"1": "walked"}
    assert isinstance(mode, NumericColumn)


def test_other_rows_are_read_alike():
    columns = check(X[["pulse", "frail"]], y).columns
    pulse, frail = read_like(columns, pd.DataFrame({"Frail": ["Yes", "maybe", 0], "pulse": [80, 999, "x"]}))
    assert np.array_equal(pulse.values, [80, np.nan, np.nan], equal_nan=True)
    assert frail.codes.tolist() == [1, -1, 0]


def test_clean_columns_are_not_copied():
    assert np.shares_memory(check(X, y).columns[1].values, X["pulse"].to_numpy())


@pytest.mark.parametrize("form", ["nullable", "object", "category", "string", "float32"])
def test_the_dtype_makes_no_difference(form):
    table = X.assign(arrival=draw(["walk", "car", None]), awake=FLAG == 1, pulse=X["pulse"].mask(SCALE == 1))
    other = (
        table.convert_dtypes()
        if form == "nullable"
        else table.astype({"temperature": form} if form == "float32" else form)
    )
    for mine, theirs in zip(check(table, y).columns, check(other, y).columns, strict=True):
        np.testing.assert_equal(vars(mine), vars(theirs))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (pd.DataFrame(np.zeros((ROWS, MOST_COLUMNS + 1), bool)), {}),
        (X.set_axis(["a", "a", "b", "c"], axis=1), {}),
        (X[:10], {}),
        (X, {"keep": ["puls"]}),
        (X, {"declared": {"pulse": Declared(vital="heart_rte")}}),
    ],
)
def test_mistakes_are_named(table, options, refused):
    with refused():
        check(table, y, **options)


NAMES = "x age pulse temp spo2 sex site id mode week lactate pain_score n_visits % status esi"
CELLS = (
    st.floats()
    | st.integers(-(10**20), 10**20)
    | st.sampled_from(
        [None, True, 0, 1, 2, -999, 999, "yes", "No", "01", "1,5", "?", pd.NaT, pd.Timestamp(0), (1,)]
    )
    | st.text(max_size=6)
)


@settings(max_examples=200)
@given(
    st.sampled_from(NAMES.split()),
    st.lists(CELLS, min_size=1, max_size=6),
    st.sampled_from([2, 7, 120]),
    st.booleans(),
)
def test_any_column_is_used_or_accounted_for(name, cells, rows, forced):
    table = pd.DataFrame({name: pd.Series((cells * rows)[:rows], dtype=object).infer_objects()})
    result = check(table, np.arange(rows) % 2, keep=[name] * forced)
    assert len(result.columns) + len(result.left_out) == len(result.table) == 1
    for column, again in zip(result.columns, read_like(result.columns, table), strict=True):
        np.testing.assert_equal(vars(column), vars(again))


def test_too_many_levels_are_refused(refused):
    table, event = ward(6000)
    with refused():
        check(table.assign(code=[f"c{row}" for row in range(6000)]), event, keep=["code"])


@pytest.mark.parametrize(
    ("name", "outcome", "kind"),
    [
        *[
            (name, None, None)
            for name in ("ktas", "physionet2012", "sepsis2019", "diabetes130", "nhamcs_2015_2020")
        ],
        *[("nhamcs_2010", outcome, None) for outcome in ("admitted", "critical", "died")],
        ("ist", "death_6m", None),
        ("ist", "death_14d", None),
        ("ist", "status_6m", "ordinal"),
        ("ist", ["follow_up_days", "death"], "survival"),
    ],
)
def test_real_tables_keep_their_predictors_and_nothing_else(real_data, name, outcome, kind):
    entry = json.loads((real_data / "manifest.json").read_text(encoding="utf-8"))[name]
    table = pd.read_csv(real_data / entry["file"], keep_default_na=False, na_values=[""])
    outcome = outcome or entry["outcome"]
    result = check_columns(table.drop(columns=outcome), read_outcome(table[outcome], kind=kind)[0])
    assert {column.name for column in result.columns} - set(result.comparators) == set(entry["predictors"])
    assert ("hospital_id" in result.subgroups) == ("hospital_id" in table)


def test_another_word_for_the_event_is_not_passed_over_in_silence(refused):
    words = pd.Series(np.where(y, draw(["Died", "Deceased"]), "Survived"), name="result")
    with refused():
        read_dataset(X, words, Outcome(events=("Died",)))
    (finding,) = read_dataset(X, words.replace("Deceased", "Arrest"), Outcome(events=("Died",))).findings
    assert finding.concern
    assert "'Arrest', 'Survived' count as no event" in finding.message
