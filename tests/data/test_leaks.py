"""What may come after the decision stays out until it is asked for, and a strong marker stays in."""

from pathlib import Path

import numpy as np
import pytest

from autoscore import check_data, read_table
from tests.data.wards import ROWS, check, draw, fit, spread, ward

FAULTS = Path(__file__).parents[1] / "faults"
X, y = ward()
AMOUNT, Z = spread(60, 12), spread(0, 1, 3)
PLACES = draw(["Home", "Floor", "Nursing home"])
SOME = (y == 1) & (Z > -0.5)


def left_out(name, values, outcome="died"):
    return name in check(X.assign(**{name: values}), y.rename(outcome)).left_out


@pytest.mark.parametrize(
    ("file", "outcome", "leak"),
    [
        ("leak_death_level.csv", "died", "unit_discharge_location"),
        ("leak_grade.csv", "improved", "xray_grade"),
        ("leak_time_to.csv", "Recurrence", "TimeToRecurrence"),
    ],
)
def test_a_leak_is_held_out_and_named_until_it_is_kept(file, outcome, leak, snapshot):
    table = read_table(FAULTS / file)
    model = fit(table.drop(columns=outcome), table[outcome])
    assert leak not in model.card_.variables
    assert [each.message for each in model.findings_ if each.reversed_by == "keep"] == snapshot
    assert leak in fit(table.drop(columns=outcome), table[outcome], keep=[leak]).card_.variables


STAY = ["Length of stay_min", "icu_los", "days_in_hospital", "time_in_ed", "vent_days", "sbp_at_discharge"]
LATER = ["time", "cardiac_death", "final_grade", "mrs_at_90_days", "DaysToDeath", "postop_drain", "fu_weight"]
STAY += [
    "LengthOfStay",
    "DaysInICU",
    "DaysOnVentilator",
    "ICULOS",
    "bed_days",
    "vent_free_days",
    "total_charges",
]
LATER += ["CauseOfDeath", "OS_time"]


@pytest.mark.parametrize("name", STAY + LATER)
def test_a_name_that_says_later_is_enough(name):
    assert left_out(name, AMOUNT)
    assert left_out(name, AMOUNT, outcome=None)
    assert left_out(name, AMOUNT, outcome="readmitted_30d") == (name in LATER)


def test_the_stay_is_known_if_everyone_left_alive_and_the_outcome_has_no_name():
    table = X.assign(discharged_to=PLACES, los=AMOUNT)
    assert not check(table, y.rename(None)).left_out
    assert list(check(table, y.rename("sepsis")).left_out) == ["discharged_to", "los"]


@pytest.mark.parametrize(
    ("name", "outcome"), [("os_months", "os_status"), ("days_until_stroke", "stroke"), ("aki_time", "aki")]
)
def test_a_time_to_the_outcome_is_later(name, outcome):
    assert left_out(name, AMOUNT, outcome)
    assert not left_out(name, AMOUNT, "admitted")


@pytest.mark.parametrize(
    "name",
    [
        "hours_in_hospital_before_icu",
        "hospital_days_last_year",
        "months_since_stroke",
        "vaginal_discharge",
        "icu_stays_30d",
        "symptom_duration",
        "time_to_hospital",
        "previous_los",
        "stroke_risk_factors",
    ],
)
def test_the_past_is_not_later(name):
    assert not left_out(name, AMOUNT, "stroke")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("where", np.where((y == 1) & (Z > 1) | (Z < -2.6), "Expired", PLACES)),
        ("wohin", np.where(SOME, "Verstorben", PLACES)),
        ("x7", np.where(SOME, 20, draw([1, 3, 6, 30, 50]))),
        (
            "creatinine",
            np.sort(np.exp(Z / 2 + X.index / 1e7))[(y + Z / 100).rank(method="first").astype(int) - 1],
        ),
    ],
)
def test_a_level_that_means_the_outcome_and_a_test_that_defines_it_are_held_out(name, values):
    assert left_out(name, values)


@pytest.mark.parametrize("values", [draw([0, 2]), draw([0, 1, 2]), draw(["Complete", "Incomplete"])])
def test_the_status_of_a_form_is_bookkeeping(values):
    assert left_out("baseline_complete", values)
    assert not left_out("vaccination_complete", draw([0, 1]))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("troponin", np.exp(Z + 6 * y)),
        ("lactate", np.exp(Z / 3 + y).round(1)),
        ("gcs", np.where(SOME, 3, draw([13, 14, 15, 15]))),
        ("assay", Z + 2.33 * y),  # An AUROC of 0.95.
        ("flag", np.where(y, Z > 1.2, np.arange(ROWS) % 220 == 0)),
    ],
)
def test_a_strong_marker_reaches_the_card(name, values):
    assert name in fit(X.assign(**{name: values}), y.rename("died")).card_.variables


@pytest.mark.parametrize("name", ["survived", "Alive at 30 days", "censored", "event_free", "not_dead"])
def test_an_outcome_that_may_be_backwards_is_asked_about(name):
    with pytest.raises(ValueError, match="`event`"):
        fit(X, (1 - y).rename(name))
    assert fit(X, (1 - y).rename(name), event=0).card_.items == fit(X, y).card_.items


def test_censoring_is_not_taken_for_the_event(refused):
    table = read_table(FAULTS / "cnsr.csv")
    with refused():
        check_data(table[["age", "pulse"]], table[["AVAL", "CNSR"]])
    check_data(table[["age", "pulse"]], table[["AVAL", "CNSR"]], event=0)
    with refused():
        check_data(X, X.assign(days=np.where(y, AMOUNT, 365), status=1 - y)[["days", "status"]])


def test_a_variable_that_is_vouched_for_is_not_judged_by_its_name():
    table = X.assign(ed_minutes=AMOUNT, nights=SOME * AMOUNT)
    assert list(check(table, y, timely=table.columns).left_out) == ["nights"]
